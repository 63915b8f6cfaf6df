/*
 * The kernel tells us that a waiting reader got a signal, but not which. Failing the read is right
 * for Ctrl-C, and wrong for Ctrl-Z or a resized window: few programs try again after EINTR.
 */
#ifndef WF_READER_SIGNALS_H
#define WF_READER_SIGNALS_H

#include <stdbool.h>
#include <sys/types.h>

enum wf_reader_fate {
    WF_READER_GOES_ON,
    WF_READER_ASKED_TO_END, /* it has a handler for a signal such as SIGINT, as Python does */
    WF_READER_DIES,
};

/* From the signals that are pending for a thread. One that cannot be seen counts as asked. */
enum wf_reader_fate wf_reader_fate(pid_t thread);

#endif
