/* What a context's requests have done so far, for a progress line. Any thread may call. */
#ifndef WF_TRAFFIC_H
#define WF_TRAFFIC_H

#include "core/base/thread.h"

#include <stdatomic.h>

struct wf_traffic {
    _Atomic uint64_t bytes;        /* of all replies' bodies */
    pthread_mutex_t lock;          /* guards `status` */
    char status[WF_MESSAGE_BYTES]; /* what the latest request waits for; empty before the first */
};

void wf_traffic_set_status(struct wf_traffic *traffic, const char *format, ...) WF_PRINTF(2, 3);
void wf_traffic_get_status(struct wf_traffic *traffic, char status[WF_MESSAGE_BYTES]);

#endif
