#include "core/remote/traffic.h"

void wf_traffic_set_status(struct wf_traffic *traffic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&traffic->lock);
    wf_message_format(traffic->status, format, arguments);
    pthread_mutex_unlock(&traffic->lock);
    va_end(arguments);
}

void wf_traffic_get_status(struct wf_traffic *traffic, char status[WF_MESSAGE_BYTES])
{
    pthread_mutex_lock(&traffic->lock);
    memcpy(status, traffic->status, WF_MESSAGE_BYTES);
    pthread_mutex_unlock(&traffic->lock);
}
