#include "core/remote/transfers.h"

#include <limits.h>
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

LIST_HEAD(transfer_list, transfer);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER;
static pthread_t thread;
static CURLM *multi; /* NULL unless the thread runs */
static struct transfer_list submitted;
static unsigned busy;
static unsigned limit = 1;
static bool is_stopping;

static void finish(struct transfer *transfer, CURLcode result)
{
    wf_curl.multi_remove_handle(multi, transfer->easy);
    LIST_REMOVE(transfer, in_list);
    pthread_mutex_lock(&lock);
    transfer->result = result;
    transfer->is_done = true;
    pthread_cond_signal(&transfer->done);
    pthread_mutex_unlock(&lock);
}

/* False once the thread is to end. */
static bool start_submitted(struct transfer_list *running)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        bool goes_on = !is_stopping;
        struct transfer *transfer = LIST_FIRST(&submitted);
        if (transfer)
            LIST_REMOVE(transfer, in_list);
        pthread_mutex_unlock(&lock);
        if (!transfer)
            return goes_on;
        LIST_INSERT_HEAD(running, transfer, in_list);
        if (wf_curl.multi_add_handle(multi, transfer->easy) != CURLM_OK)
            finish(transfer, CURLE_OUT_OF_MEMORY);
    }
}

static void finish_ended(const struct transfer_list *running)
{
    int left;
    for (const CURLMsg *message; (message = wf_curl.multi_info_read(multi, &left));) {
        struct transfer *transfer = LIST_FIRST(running);
        while (transfer && transfer->easy != message->easy_handle)
            transfer = LIST_NEXT(transfer, in_list);
        if (transfer)
            finish(transfer, message->data.result);
    }
    for (struct transfer *transfer = LIST_FIRST(running), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, in_list);
        transfer->is_cancelled = !wf_cancel_check(transfer->cancel, transfer->error);
        if (transfer->is_cancelled)
            finish(transfer, CURLE_ABORTED_BY_CALLBACK);
    }
}

static void *drive(void *argument)
{
    struct transfer_list running = {0};
    while (start_submitted(&running)) {
        int count;
        wf_curl.multi_perform(multi,
                              &count); /* if it fails, the transfers run into their timeout */
        finish_ended(&running);
        int milliseconds = LIST_EMPTY(&running) ? INT_MAX : (int)(WF_TICK / WF_MILLISECOND);
        if (wf_curl.multi_poll(multi, NULL, 0, milliseconds, NULL) != CURLM_OK)
            wf_pause();
    }
    return argument;
}

/* With the lock held. */
static bool start_thread(struct wf_error *error)
{
    multi = wf_curl.multi_init();
    if (!multi)
        return wf_fail_memory(error);
    wf_curl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)limit);
    if (wf_thread_start(&thread, drive, NULL, error))
        return true;
    wf_curl.multi_cleanup(multi);
    multi = NULL;
    return false;
}

bool wf_transfers_run(CURL *easy, const struct wf_cancel *cancel, CURLcode *result,
                      struct wf_error *error)
{
    struct transfer transfer = {easy, cancel, error, .done = PTHREAD_COND_INITIALIZER};
    bool ok = true;
    pthread_mutex_lock(&lock);
    while (ok && busy >= limit)
        ok = wf_cancel_wait(cancel, &has_room, &lock, error);
    ok = ok && (multi || start_thread(error));
    if (ok) {
        busy++;
        LIST_INSERT_HEAD(&submitted, &transfer, in_list);
        wf_curl.multi_wakeup(multi);
        while (!transfer.is_done)
            pthread_cond_wait(&transfer.done, &lock);
        busy--;
        pthread_cond_signal(&has_room);
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&transfer.done);
    *result = transfer.result;
    return ok && !transfer.is_cancelled; /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

void wf_transfers_set_limit(unsigned connections)
{
    limit = connections;
}

void wf_transfers_stop(void)
{
    if (!multi)
        return;
    pthread_mutex_lock(&lock);
    is_stopping = true;
    wf_curl.multi_wakeup(multi);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    wf_curl.multi_cleanup(multi);
    multi = NULL;
    is_stopping = false;
}
