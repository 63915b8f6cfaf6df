#include "core/remote/transfers.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/queue.h>

struct transfer {
    CURL *easy;
    const struct wf_cancel *cancel;
    struct wf_error *error;
    CURLcode result;
    bool is_cancelled;
    bool is_done;
    pthread_cond_t done;
    LIST_ENTRY(transfer) in_list;
};

struct wf_transfers {
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    pthread_t thread;
    CURLM *multi; /* NULL unless the thread runs */
    LIST_HEAD(, transfer) submitted;
    LIST_HEAD(, transfer) running; /* Only the thread uses this list, so it needs no lock. */
    unsigned count;                /* of both lists */
    unsigned connections;
    bool is_stopping;
};

static void finish(struct wf_transfers *transfers, struct transfer *transfer, CURLcode result)
{
    wf_curl.multi_remove_handle(transfers->multi, transfer->easy);
    LIST_REMOVE(transfer, in_list);
    pthread_mutex_lock(&transfers->lock);
    transfer->result = result;
    transfer->is_done = true;
    pthread_cond_signal(&transfer->done);
    pthread_mutex_unlock(&transfers->lock);
}

/* Returns false once the thread is to end. */
static bool start_submitted(struct wf_transfers *transfers)
{
    for (;;) {
        pthread_mutex_lock(&transfers->lock);
        bool is_stopping = transfers->is_stopping;
        struct transfer *transfer = LIST_FIRST(&transfers->submitted);
        if (transfer)
            LIST_REMOVE(transfer, in_list);
        pthread_mutex_unlock(&transfers->lock);
        if (!transfer)
            return !is_stopping;
        LIST_INSERT_HEAD(&transfers->running, transfer, in_list);
        if (wf_curl.multi_add_handle(transfers->multi, transfer->easy) != CURLM_OK)
            finish(transfers, transfer, CURLE_OUT_OF_MEMORY);
    }
}

static void finish_ended(struct wf_transfers *transfers)
{
    int left;
    for (const CURLMsg *message; (message = wf_curl.multi_info_read(transfers->multi, &left));) {
        struct transfer *transfer = LIST_FIRST(&transfers->running);
        while (transfer && transfer->easy != message->easy_handle)
            transfer = LIST_NEXT(transfer, in_list);
        if (transfer)
            finish(transfers, transfer, message->data.result);
    }
    for (struct transfer *each = LIST_FIRST(&transfers->running), *next; each; each = next) {
        next = LIST_NEXT(each, in_list);
        each->is_cancelled = !wf_cancel_check(each->cancel, each->error);
        if (each->is_cancelled)
            finish(transfers, each, CURLE_ABORTED_BY_CALLBACK);
    }
}

/* All writes to sockets happen here, where signals are blocked, so the process gets no SIGPIPE. */
static void *drive(void *argument)
{
    struct wf_transfers *transfers = argument;
    while (start_submitted(transfers)) {
        /* If this call fails, the transfers run into their timeout. */
        wf_curl.multi_perform(transfers->multi, &(int){0});
        finish_ended(transfers);
        int timeout = LIST_EMPTY(&transfers->running) ? INT_MAX : (int)(WF_TICK / WF_MILLISECOND);
        if (wf_curl.multi_poll(transfers->multi, NULL, 0, timeout, NULL) != CURLM_OK)
            wf_pause();
    }
    wf_curl.multi_cleanup(transfers->multi);
    return NULL;
}

/* The caller holds the lock. */
static bool start_thread(struct wf_transfers *transfers, struct wf_error *error)
{
    transfers->multi = wf_curl.multi_init();
    if (!transfers->multi)
        return wf_fail_memory(error);
    wf_curl.multi_setopt(transfers->multi, CURLMOPT_MAXCONNECTS, (long)transfers->connections);
    if (wf_thread_start(&transfers->thread, drive, transfers, error))
        return true;
    wf_curl.multi_cleanup(transfers->multi);
    transfers->multi = NULL;
    return false;
}

bool wf_transfers_run(struct wf_transfers *transfers, CURL *easy, const struct wf_cancel *cancel,
                      CURLcode *result, struct wf_error *error)
{
    struct transfer transfer = {easy, cancel, error, .done = PTHREAD_COND_INITIALIZER};
    bool ok = true;
    pthread_mutex_lock(&transfers->lock);
    while (ok && transfers->count >= transfers->connections)
        ok = wf_cancel_wait(cancel, &transfers->has_room, &transfers->lock, error);
    ok = ok && (transfers->multi || start_thread(transfers, error));
    if (ok) {
        transfers->count++;
        LIST_INSERT_HEAD(&transfers->submitted, &transfer, in_list);
        wf_curl.multi_wakeup(transfers->multi);
        while (!transfer.is_done)
            pthread_cond_wait(&transfer.done, &transfers->lock);
        transfers->count--;
        pthread_cond_signal(&transfers->has_room);
    }
    pthread_mutex_unlock(&transfers->lock);
    pthread_cond_destroy(&transfer.done);
    *result = transfer.result;
    return ok && !transfer.is_cancelled; /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

struct wf_transfers *wf_transfers_new(unsigned connections, struct wf_error *error)
{
    struct wf_transfers *transfers = wf_alloc(sizeof *transfers, error);
    if (!transfers)
        return NULL;
    transfers->connections = connections;
    pthread_mutex_init(&transfers->lock, NULL);
    pthread_cond_init(&transfers->has_room, NULL);
    return transfers;
}

void wf_transfers_stop(struct wf_transfers *transfers)
{
    if (!transfers->multi)
        return;
    pthread_mutex_lock(&transfers->lock);
    transfers->is_stopping = true;
    wf_curl.multi_wakeup(transfers->multi);
    pthread_mutex_unlock(&transfers->lock);
    pthread_join(transfers->thread, NULL);
    transfers->multi = NULL;
    transfers->is_stopping = false;
}

void wf_transfers_free(struct wf_transfers *transfers)
{
    if (!transfers)
        return;
    wf_transfers_stop(transfers);
    pthread_cond_destroy(&transfers->has_room);
    pthread_mutex_destroy(&transfers->lock);
    free(transfers);
}
