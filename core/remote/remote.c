#include "core/remote/remote.h"

#include "core/remote/prefetch.h"
#include "core/remote/transfers.h"

void wf_remote_init(struct wf_remote *remote, size_t cache_bytes, unsigned connections,
                    uint64_t timeout)
{
    *remote = (struct wf_remote){cache_bytes, connections, .timeout = timeout};
    pthread_mutex_init(&remote->traffic.lock, NULL);
    pthread_mutex_init(&remote->start_lock, NULL);
}

void wf_remote_destroy(struct wf_remote *remote)
{
    wf_prefetcher_free(remote->prefetcher);
    wf_transfers_free(remote->transfers);
    pthread_mutex_destroy(&remote->start_lock);
    pthread_mutex_destroy(&remote->traffic.lock);
}

bool wf_remote_start(struct wf_remote *remote, struct wf_error *error)
{
    if (!wf_libcurl_load(error))
        return false;
    pthread_mutex_lock(&remote->start_lock);
    if (!remote->transfers)
        remote->transfers = wf_transfers_new(remote->connections, error);
    if (remote->transfers && !remote->prefetcher)
        remote->prefetcher = wf_prefetcher_new(remote->cache_bytes, remote->connections, error);
    bool ok = remote->prefetcher != NULL;
    pthread_mutex_unlock(&remote->start_lock);
    return ok;
}

void wf_remote_stop_threads(struct wf_remote *remote)
{
    if (!remote->prefetcher)
        return;
    wf_prefetcher_stop(remote->prefetcher);
    wf_transfers_stop(remote->transfers);
}
