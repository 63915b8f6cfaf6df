#include "fs/mount/workers.h"

#include "fs/mount/reads.h"
#include "fs/mount/reply.h"
#include "fs/mount/slow_reads.h"

#include <linux/fuse.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * One for each core: the kernel hands requests out in turn, so more would only push each other from
 * core to core. The upper bound limits the memory in reply buffers.
 */
#define LEAST_DEFAULT_WORKERS 2
#define MOST_DEFAULT_WORKERS 16

/* Its only effect is to make a worker's read of the device return. */
#define NUDGE_SIGNAL SIGUSR1

#define OPCODE_STATX 52 /* which older kernel headers lack */

struct workers {
    struct fuse_session *session;
    atomic_bool stopping;
    atomic_uint running;
    atomic_int failure; /* an errno */
};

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

void wf_workers_hold_signals(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    sigaction(NUDGE_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

/*
 * A libfuse 3.18 that was built without statx drops that request, whatever our callbacks, and the
 * caller hangs. On ENOSYS the kernel uses getattr from then on.
 */
static bool decline_statx(struct fuse_session *session, const struct fuse_in_header *request)
{
    if (request->opcode != OPCODE_STATX)
        return false;
    struct fuse_out_header reply = {sizeof reply, -ENOSYS, request->unique};
    return write(fuse_session_fd(session), &reply, sizeof reply) >= 0;
}

/* Returns the request's size, 0 once unmounted, or a negative errno. */
static int serve_one(struct fuse_session *session, struct fuse_buf *buffer)
{
    int result = fuse_session_receive_buf(session, buffer);
    if (result <= 0)
        return result;
    const struct fuse_in_header *request = buffer->mem; /* init turns off spliced requests */
    wf_reply_expect(request->unique);
    if (!decline_statx(session, request))
        fuse_session_process_buf(session, buffer);
    return result;
}

bool wf_workers_greet(struct fuse_session *session, struct wf_error *error)
{
    struct fuse_buf buffer = {0};
    int result = serve_one(session, &buffer);
    free(buffer.mem);
    if (result <= 0 || fuse_session_exited(session))
        return wf_fail(error, "the kernel and libfuse could not agree on a session");
    return true;
}

static void *work(void *argument)
{
    struct workers *pool = argument;
    struct fuse_buf buffer = {0};
    while (!pool->stopping) {
        int result = serve_one(pool->session, &buffer);
        if (result > 0 || result == -EINTR || result == -EAGAIN || result == -ENOMEM)
            continue;
        if (result < 0)
            pool->failure = -result;
        if (!atomic_exchange(&pool->stopping, true))
            kill(getpid(), SIGTERM);
    }
    free(buffer.mem);
    wf_reads_end_thread();
    pool->running--;
    return NULL;
}

static void dismiss(struct workers *pool, const pthread_t *workers, unsigned count)
{
    /* A nudge is lost if it comes just before the read, so repeat it. */
    pool->stopping = true;
    while (pool->running > 0) {
        for (unsigned i = 0; i < count; i++)
            pthread_kill(workers[i], NUDGE_SIGNAL);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(workers[i], NULL);
}

bool wf_workers_run(struct fuse_session *session, struct wf_daemon *daemon, unsigned threads,
                    struct wf_error *error)
{
    if (threads == 0)
        threads = (unsigned)wf_min(wf_max(daemon->decoder->threads, LEAST_DEFAULT_WORKERS),
                                   MOST_DEFAULT_WORKERS);
    pthread_t *workers = calloc(threads, sizeof *workers);
    if (!workers)
        return wf_fail_memory(error);

    wf_reply_start(session);
    struct workers pool = {.session = session};
    unsigned started = 0;
    int refusal = 0;
    while (started < threads &&
           (refusal = pthread_create(&workers[started], NULL, work, &pool)) == 0) {
        started++;
        pool.running++;
    }
    if (started > 0) {
        sigset_t signals = stop_signals();
        sigwait(&signals, &(int){0});
        dismiss(&pool, workers, started);
        wf_slow_reads_stop();
    }
    wf_reply_stop();
    free(workers);

    if (started == 0)
        return wf_fail_errno(error, refusal, "cannot start a thread");
    return pool.failure == 0 || wf_fail_errno(error, pool.failure, "cannot read /dev/fuse");
}
