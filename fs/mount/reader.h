/* What /proc says about a reader: the thread that sent a request. */
#ifndef WF_READER_H
#define WF_READER_H

#include <sys/types.h>

enum wf_reader_state {
    WF_READER_CONTINUING,
    WF_READER_ASKED_TO_END, /* it will handle a signal such as SIGINT, as Python does */
    WF_READER_DYING,
};

/*
 * The kernel reports that a waiting reader got a signal, but not which. Failing the read is right
 * for Ctrl-C, and wrong for Ctrl-Z or a resized window, because few programs retry after EINTR.
 * A reader that /proc does not show counts as asked to end.
 */
enum wf_reader_state wf_reader_state(pid_t reader);

/* Moves the calling thread to the reader's core, if it may run there. It is not pinned there. */
void wf_reader_share_core(pid_t reader);

#endif
