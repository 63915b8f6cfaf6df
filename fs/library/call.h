/*
 * How the library's calls run inside a host program: they report errors through errno, let the host
 * interrupt them, and step aside for fork.
 *
 * A child of fork has one thread, so whatever another thread had locked or half done would stay so.
 * Before a fork, calls are therefore cancelled and each context's threads are ended. The calls then
 * resume. The host's interrupt callback may wait for the very thread that forks, as it does for
 * Python's GIL, so it runs only while the work is on another thread.
 */
#ifndef WF_CALL_H
#define WF_CALL_H

#include "core/open/context.h"

#include <sys/queue.h>

/* If it fails after `cancel` has asked it to, it may be called again to do the rest. */
typedef bool wf_work(void *argument, const struct wf_cancel *cancel, struct wf_error *error);

/* Runs work on an open model. A failure has been reported. */
bool wf_call(wf_work *work, void *argument);

/* The same for work that no child can see, because it has a context of its own. It runs once. */
bool wf_call_alone(wf_work *work, void *argument);

/* Hands an error to the host, and returns NULL. */
void *wf_call_report(const struct wf_error *error);

/* A context whose threads are ended before each fork. */
struct wf_forkable {
    struct wf_context *context;
    LIST_ENTRY(wf_forkable) in_list;
};

void wf_forkable_add(struct wf_forkable *forkable);
void wf_forkable_remove(struct wf_forkable *forkable);

/* A fork waits for what runs between these two, which must be brief. They do not nest. */
void wf_fork_defer(void);
void wf_fork_allow(void);

#endif
