#include "fs/mount/slow_reads.h"

#include "core/analysis/pass.h"
#include "fs/mount/reader_signals.h"

#include <sys/mman.h>

struct parked {
    fuse_req_t request;
    struct wf_node node;
    struct fuse_file_info file;
    bool is_open;
    bool fills_pages; /* for the page cache or a mapping, not a reader's own buffer */
    uint64_t offset;
    size_t bytes;
    char data[];
};

/* A process serves one session. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t none_parked = PTHREAD_COND_INITIALIZER;
static size_t parked_count;
static atomic_bool stopping;

/* The kernel reports only the first signal, so after Ctrl-Z we keep looking for a later Ctrl-C. */
static bool is_wanted(void *context)
{
    const struct parked *parked = context;
    if (stopping)
        return false;
    if (!fuse_req_interrupted(parked->request))
        return true;
    enum wf_reader_fate fate = wf_reader_fate(fuse_req_ctx(parked->request)->pid);
    /* A failed page would turn a signal that the reader handles into SIGBUS. */
    return fate == WF_READER_GOES_ON || (fate == WF_READER_ASKED_TO_END && parked->fills_pages);
}

/* Pages need the whole range: the kernel would take a reply that ends early for the file's end. */
static bool is_cancelled(void *context)
{
    return !is_wanted(context);
}

static bool gather(struct parked *parked, size_t *done, struct wf_error *error)
{
    const struct wf_daemon *daemon = fuse_req_userdata(parked->request);
    struct wf_cancel cancel = {is_cancelled, parked};
    struct wf_read read;
    do {
        read = (struct wf_read){parked->offset + *done, parked->bytes - *done, parked->data + *done,
                                &cancel};
        if (!wf_tree_read(daemon->tree, parked->node, &read, error))
            return false;
        *done += read.bytes;
    } while (parked->fills_pages && read.bytes > 0 && *done < parked->bytes);

    /* Python's read() looks for signals only after EINTR, and would go on through all the rows. */
    return is_wanted(parked) || wf_fail_errno(error, EINTR, "the reader was interrupted");
}

static void count_parked(int change)
{
    pthread_mutex_lock(&lock);
    parked_count += (size_t)change;
    if (parked_count == 0)
        pthread_cond_broadcast(&none_parked);
    pthread_mutex_unlock(&lock);
}

static void unpark(struct parked *parked)
{
    munmap(parked, sizeof *parked + parked->bytes);
    count_parked(-1);
}

static void *answer(void *argument)
{
    struct parked *parked = argument;
    struct wf_error error;
    size_t bytes = 0;
    bool ok = gather(parked, &bytes, &error);
    if (ok && parked->is_open)
        fuse_reply_open(parked->request, &parked->file);
    else if (ok)
        fuse_reply_buf(parked->request, parked->data, bytes);
    else if (error.code == EINTR)
        fuse_reply_err(parked->request, stopping ? ENOTCONN : EINTR);
    else
        wf_daemon_fail(parked->request, &error);
    unpark(parked);
    return NULL;
}

static void park(const struct parked *wanted)
{
    struct wf_error error;
    /* Fresh pages cost nothing while they wait; recycled ones from malloc are resident already. */
    struct parked *parked = mmap(NULL, sizeof *parked + wanted->bytes, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (parked == MAP_FAILED) {
        wf_error_set_memory(&error);
        wf_daemon_fail(wanted->request, &error);
        return;
    }
    *parked = *wanted;
    count_parked(+1);

    if (wf_thread_start(NULL, answer, parked, &error))
        return;
    wf_daemon_fail(wanted->request, &error);
    unpark(parked);
}

void wf_slow_read(fuse_req_t request, struct wf_node node, uint64_t offset, size_t bytes,
                  const struct fuse_file_info *file)
{
    /* The kernel names a lock owner only when it reads straight into a caller's buffer. */
    park(&(struct parked){.request = request,
                          .node = node,
                          .fills_pages = file->lock_owner == 0,
                          .offset = offset,
                          .bytes = bytes});
}

void wf_slow_open(fuse_req_t request, struct wf_node node, const struct fuse_file_info *file)
{
    park(&(struct parked){
        .request = request, .node = node, .file = *file, .is_open = true, .bytes = 1});
}

void wf_slow_reads_stop(void)
{
    stopping = true;
    pthread_mutex_lock(&lock);
    while (parked_count > 0)
        pthread_cond_wait(&none_parked, &lock);
    pthread_mutex_unlock(&lock);
}
