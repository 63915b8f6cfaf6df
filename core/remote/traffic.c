#include "core/remote/traffic.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct wf_traffic traffic;

struct wf_traffic wf_traffic_now(void)
{
    pthread_mutex_lock(&lock);
    struct wf_traffic copy = traffic;
    pthread_mutex_unlock(&lock);
    return copy;
}

void wf_traffic_add(size_t bytes)
{
    pthread_mutex_lock(&lock);
    traffic.bytes += bytes;
    pthread_mutex_unlock(&lock);
}

void wf_traffic_await(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    wf_message_format(traffic.awaited, format, arguments);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
}
