/*
 * All transfers of a context run on one thread, through one multi handle of libcurl. That way they
 * share connections, and the parsed certificates, which would cost each connection 45 ms and 0.7
 * MB.
 */
#ifndef WF_TRANSFERS_H
#define WF_TRANSFERS_H

#include "core/base/thread.h"
#include "core/remote/libcurl.h"

struct wf_transfers;

/* At most `connections` transfers run at once, and further ones wait. */
struct wf_transfers *wf_transfers_new(unsigned connections, struct wf_error *error);

/* Closes all connections and ends the thread. No transfer is under way; the next restarts it. */
void wf_transfers_stop(struct wf_transfers *transfers);

/* Takes NULL. */
void wf_transfers_free(struct wf_transfers *transfers);

/*
 * Runs an easy handle to its end, and gives its result. The handle's callbacks and `cancel` are
 * called on the transfer thread. It fails only if the transfer is cancelled or cannot start.
 */
bool wf_transfers_run(struct wf_transfers *transfers, CURL *easy, const struct wf_cancel *cancel,
                      CURLcode *result, struct wf_error *error);

#endif
