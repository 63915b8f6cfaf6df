/* Where the thread that sent a request runs. */
#ifndef WF_READER_CORE_H
#define WF_READER_CORE_H

#include <sys/types.h>

/* Moves the calling thread to the core of that one, if it may, and leaves it free to move on. */
void wf_move_to_core_of(pid_t thread);

#endif
