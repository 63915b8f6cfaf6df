#include "fs/mount/workers.h"

#include "fs/mount/request.h"

#include <linux/fuse.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The default is a worker for each core. The upper bound limits the memory of reply buffers. */
#define MIN_DEFAULT_WORKERS 2
#define MAX_DEFAULT_WORKERS 16

/* The only effect of this signal is to make a worker's read of the device return. */
#define WAKE_SIGNAL SIGUSR1

/* A larger read gains more from a second worker, which decodes ahead, than from polling. */
#define MAX_SMALL_BYTES (64 * WF_KIB)

/* The kernel insists on room for the largest write, which is wf_reply_max_bytes, and its header. */
#define REQUEST_BYTES WF_MIB

#define OPCODE_STATX 52 /* older kernel headers lack it */

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);
    return signals;
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

void wf_workers_block_signals(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

bool wf_workers_handshake(struct fuse_session *session, struct wf_error *error)
{
    struct fuse_buf buffer = {0};
    int result = fuse_session_receive_buf(session, &buffer);
    if (result > 0)
        fuse_session_process_buf(session, &buffer);
    free(buffer.mem);
    if (result <= 0 || fuse_session_exited(session))
        return wf_fail(error, "the kernel and libfuse could not agree on a session");
    return true;
}

/*
 * A libfuse 3.18 that was built without statx drops that request, whatever our callbacks are, and
 * the caller hangs. After ENOSYS the kernel uses getattr instead.
 */
static bool decline_statx(struct fuse_session *session, const struct fuse_in_header *request)
{
    if (request->opcode != OPCODE_STATX)
        return false;
    struct fuse_out_header reply = {sizeof reply, -ENOSYS, request->unique};
    return write(fuse_session_fd(session), &reply, sizeof reply) >= 0;
}

static void process(struct wf_daemon *daemon, struct fuse_in_header *request, size_t bytes)
{
    bool is_interrupt = request->opcode == FUSE_INTERRUPT;
    bool is_small = request->opcode != FUSE_READ ||
                    ((const struct fuse_read_in *)(request + 1))->size <= MAX_SMALL_BYTES;
    wf_listeners_note_request(&daemon->listeners, is_small, (pid_t)request->pid);
    wf_request_set_unique(request->unique);
    if (!decline_statx(daemon->session, request))
        fuse_session_process_buf(daemon->session, &(struct fuse_buf){bytes, .mem = request});
    if (is_interrupt)
        wf_jobs_notice_interrupt(daemon->jobs);
}

/* The worker reads the device itself, because libfuse would allocate its buffer only then. */
static void serve_one(struct wf_workers *workers, struct fuse_in_header *request)
{
    ssize_t bytes = read(fuse_session_fd(workers->daemon->session), request, REQUEST_BYTES);
    if (bytes >= (ssize_t)sizeof *request) {
        process(workers->daemon, request, (size_t)bytes);
        return;
    }
    /* ENOENT means that the request was interrupted, and ENODEV that the tree is unmounted. */
    int code = bytes < 0 ? errno : EIO;
    if (code == EINTR || code == EAGAIN || code == ENOMEM || code == ENOENT)
        return;
    if (code != ENODEV)
        workers->failure = code;
    if (!atomic_exchange(&workers->is_stopping, true))
        kill(getpid(), SIGTERM);
}

static void *work(void *argument)
{
    struct wf_workers *workers = argument;
    struct wf_listeners *listeners = &workers->daemon->listeners;
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &wake, NULL);

    struct fuse_in_header *request = malloc(REQUEST_BYTES);
    if (!request || !wf_reply_buffer(0, 0))
        workers->failure = ENOMEM;
    sem_post(&workers->ready);
    for (wf_listeners_wait(listeners); request && !workers->is_stopping;) {
        serve_one(workers, request);
        wf_listeners_wait(listeners);
    }
    free(request);
    workers->running--;
    return NULL;
}

bool wf_workers_start(struct wf_workers *workers, unsigned threads, struct wf_error *error)
{
    struct wf_daemon *daemon = workers->daemon;
    if (threads == 0)
        threads = (unsigned)wf_min(wf_max(daemon->decoder->threads, MIN_DEFAULT_WORKERS),
                                   MAX_DEFAULT_WORKERS);
    workers->threads = calloc(threads + 1, sizeof *workers->threads);
    if (!workers->threads)
        return wf_fail_memory(error);
    wf_listeners_init(&daemon->listeners, fuse_session_fd(daemon->session), threads);
    if (!wf_request_start_queue(daemon, threads, error))
        return false;
    wf_first_open_init(&daemon->first_opens, daemon->session, wf_tree_last_inode(daemon->tree));
    wf_open_files_init(&daemon->open_files, daemon->decoder->cache);
    wf_reply_open_pipes(&daemon->pipes, fuse_session_fd(daemon->session));

    sem_init(&workers->ready, 0, 0);
    for (; workers->count < threads + 1; workers->count++, workers->running++)
        if (!wf_thread_start(&workers->threads[workers->count], work, workers, error))
            return false;
    for (unsigned i = 0; i < workers->count; i++)
        while (sem_wait(&workers->ready) != 0)
            continue;
    return workers->failure == 0 || wf_fail_memory(error);
}

bool wf_workers_serve(struct wf_workers *workers, struct wf_error *error)
{
    wf_listeners_open(&workers->daemon->listeners);
    sigset_t signals = stop_signals();
    sigwait(&signals, &(int){0});
    return workers->failure == 0 || wf_fail_errno(error, workers->failure, "cannot read /dev/fuse");
}

void wf_workers_stop(struct wf_workers *workers)
{
    struct wf_daemon *daemon = workers->daemon;
    if (!daemon->jobs)
        return;
    workers->is_stopping = true;
    wf_listeners_stop(&daemon->listeners);
    wf_jobs_stop(daemon->jobs);
    /* The signal is lost if it comes just before the read, so it is repeated. */
    while (workers->running > wf_jobs_busy_workers(daemon->jobs)) {
        for (unsigned i = 0; i < workers->count; i++)
            pthread_kill(workers->threads[i], WAKE_SIGNAL);
        wf_pause();
    }
    wf_reply_close_pipes(&daemon->pipes);
}

void wf_workers_free(struct wf_workers *workers)
{
    for (unsigned i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers->threads);
    wf_jobs_free(workers->daemon->jobs);
    wf_open_files_free(&workers->daemon->open_files);
    free(workers->daemon->first_opens.was_opened);
}
