/* How this process's requests are going, for a line of progress. Any thread may call. */
#ifndef WF_TRAFFIC_H
#define WF_TRAFFIC_H

#include "core/base/error.h"

struct wf_traffic {
    uint64_t bytes;                 /* of all bodies so far */
    char awaited[WF_MESSAGE_BYTES]; /* by the latest request; empty before the first */
};

struct wf_traffic wf_traffic_now(void);

void wf_traffic_add(size_t bytes);
void wf_traffic_await(const char *format, ...) WF_PRINTF(1, 2);

#endif
