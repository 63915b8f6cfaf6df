#include "fs/mount/workers.h"

#include "fs/mount/first_open.h"
#include "fs/mount/jobs.h"
#include "fs/mount/reply.h"
#include "fs/mount/turns.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* One for each core, and a spare (see turns.h). The upper bound limits the memory in replies. */
#define LEAST_DEFAULT_WORKERS 2
#define MOST_DEFAULT_WORKERS 16

/* Its only effect is to make a worker's read of the device return. */
#define NUDGE_SIGNAL SIGUSR1

/* A larger read gains more from a second worker, which decodes ahead, than from polling. */
#define MOST_SMALL_BYTES (64 * WF_KIB)

#define OPCODE_STATX 52 /* which older kernel headers lack */

/* A process serves one session. */
static struct {
    struct fuse_session *session;
    pthread_t *threads;
    unsigned count;
    bool has_jobs;
    sem_t ready;
    sem_t go;
    atomic_bool stopping;
    atomic_uint running;
    atomic_int failure; /* an errno */
} workers;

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

static bool is_small(const struct fuse_in_header *request)
{
    return request->opcode != FUSE_READ ||
           ((const struct fuse_read_in *)(request + 1))->size <= MOST_SMALL_BYTES;
}

/* Returns the request's size, 0 once unmounted, or a negative errno. */
static int serve_one(struct fuse_session *session, struct fuse_buf *buffer)
{
    int result = fuse_session_receive_buf(session, buffer);
    if (result <= 0)
        return result;
    const struct fuse_in_header *request = buffer->mem; /* init turns off spliced requests */
    bool is_interrupt = request->opcode == FUSE_INTERRUPT;
    wf_turns_note_request(is_small(request), (pid_t)request->pid);
    wf_jobs_expect(request->unique);
    if (!decline_statx(session, request))
        fuse_session_process_buf(session, buffer);
    if (is_interrupt)
        wf_jobs_notice_interrupt();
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

/* libfuse allocates its buffer in the first read, which here returns at once. */
static void prepare(struct fuse_buf *buffer)
{
    sigset_t nudge;
    sigemptyset(&nudge);
    sigaddset(&nudge, NUDGE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &nudge, NULL);
    if (!wf_reply_room(0, 0) || serve_one(workers.session, buffer) == -ENOMEM)
        workers.failure = ENOMEM;
    sem_post(&workers.ready);
    while (sem_wait(&workers.go) != 0)
        continue;
}

static void *work(void *argument)
{
    struct fuse_buf buffer = {0};
    prepare(&buffer);
    for (wf_turns_wait(); !workers.stopping; wf_turns_wait()) {
        int result = serve_one(workers.session, &buffer);
        if (result > 0 || result == -EINTR || result == -EAGAIN || result == -ENOMEM)
            continue;
        if (result < 0)
            workers.failure = -result;
        if (!atomic_exchange(&workers.stopping, true))
            kill(getpid(), SIGTERM);
    }
    free(buffer.mem);
    wf_reply_end_thread();
    workers.running--;
    return argument;
}

static bool start_threads(unsigned count, struct wf_error *error)
{
    int device = fuse_session_fd(workers.session);
    int flags = fcntl(device, F_GETFL);
    sem_init(&workers.ready, 0, 0);
    sem_init(&workers.go, 0, 0);
    fcntl(device, F_SETFL, flags | O_NONBLOCK);
    while (workers.count < count &&
           wf_thread_start(&workers.threads[workers.count], work, NULL, error)) {
        workers.count++;
        workers.running++;
    }
    for (unsigned i = 0; i < workers.count; i++)
        while (sem_wait(&workers.ready) != 0)
            continue;
    fcntl(device, F_SETFL, flags);

    bool ok = workers.count == count && (workers.failure == 0 || wf_fail_memory(error));
    workers.stopping = !ok;
    for (unsigned i = 0; i < workers.count; i++)
        sem_post(&workers.go);
    return ok;
}

bool wf_workers_start(struct fuse_session *session, const struct wf_daemon *daemon,
                      unsigned threads, struct wf_error *error)
{
    if (threads == 0)
        threads = (unsigned)wf_min(wf_max(daemon->decoder->threads, LEAST_DEFAULT_WORKERS),
                                   MOST_DEFAULT_WORKERS);
    workers.session = session;
    workers.threads = calloc(threads + 1, sizeof *workers.threads);
    if (!workers.threads)
        return wf_fail_memory(error);
    wf_first_open_start(session, daemon->tree);
    wf_reply_start(session);
    wf_turns_start(fuse_session_fd(session), threads);
    workers.has_jobs = wf_jobs_start(threads, error);
    return workers.has_jobs && start_threads(threads + 1, error);
}

bool wf_workers_wait(struct wf_error *error)
{
    sigset_t signals = stop_signals();
    sigwait(&signals, &(int){0});
    return workers.failure == 0 || wf_fail_errno(error, workers.failure, "cannot read /dev/fuse");
}

void wf_workers_stop(void)
{
    workers.stopping = true;
    wf_turns_stop();
    if (workers.has_jobs)
        wf_jobs_stop();
    /* A nudge is lost if it comes just before the read, so repeat it. */
    while (workers.running > wf_jobs_busy_workers()) {
        for (unsigned i = 0; i < workers.count; i++)
            pthread_kill(workers.threads[i], NUDGE_SIGNAL);
        wf_pause();
    }
    wf_reply_stop();
}

void wf_workers_join(void)
{
    for (unsigned i = 0; i < workers.count; i++)
        pthread_join(workers.threads[i], NULL);
    free(workers.threads);
    wf_jobs_join();
    wf_first_open_stop();
}
