/*
 * All of a process's transfers run on one thread and one multi handle of libcurl. They then share
 * its connections and its parsed certificates, which would cost each connection 45 ms and 0.7 MB.
 */
#ifndef WF_TRANSFERS_H
#define WF_TRANSFERS_H

#include "core/base/thread.h"
#include "core/remote/libcurl.h"

/*
 * Waits until the handle is done, and gives its result. Its callbacks and `cancel` are called on
 * that one thread meanwhile. Fails if it is cancelled, or cannot start.
 */
bool wf_transfers_run(CURL *easy, const struct wf_cancel *cancel, CURLcode *result,
                      struct wf_error *error);

/* Further transfers wait while so many are under way. */
void wf_transfers_set_limit(unsigned connections);

/* Closes all connections and ends the thread. No transfer is under way. */
void wf_transfers_stop(void);

#endif
