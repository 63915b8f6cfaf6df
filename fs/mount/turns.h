/*
 * How many workers listen to the kernel. It hands out requests in turn, and a small one costs less
 * than waking the core of the worker that gets it.
 *
 *     usually                               one for each core; more would only migrate
 *     while those are all held up           one more, so that names and keys still answer
 *     while one reader asks little things   one alone, which polls and so is never woken; or on a
 *                                           busy machine shares its reader's core
 */
#ifndef WF_TURNS_H
#define WF_TURNS_H

#include <stdbool.h>
#include <sys/types.h>

/* There are `usual` workers and one more, all awake. A process serves one session. */
void wf_turns_start(int device, unsigned usual);

/* For a worker before each request. Returns when it is to read the device, or after the stop. */
void wf_turns_wait(void);

/* For the worker that got one, before it acts on it. `reader` is 0 if the kernel names none. */
void wf_turns_note_request(bool is_small, pid_t reader);

bool wf_turns_is_solo(void);

void wf_turns_want_spare(bool is_wanted);
void wf_turns_stop(void);

#endif
