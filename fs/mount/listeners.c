#include "fs/mount/listeners.h"

#include "fs/mount/reader.h"

#include <poll.h>
#include <sched.h>

#define MICROSECOND (WF_MILLISECOND / 1000)

/* Polling mode begins when this many small requests arrive within this time. */
#define BURST 32
#define BURST_TIME (3 * WF_MILLISECOND)

/* The polling worker spins for this long before it sleeps in a read of the device. */
#define SPIN_TIME (100 * MICROSECOND)

/* Polling mode ends when this many requests in a row, from changing readers, had to wait. */
#define MAX_BACKLOG 16

/* A yield that takes this long let another program run, so the machine has no idle core. */
#define SLOW_YIELD (500 * MICROSECOND)

/* A backlog suspends polling mode for this long, and a slow yield suspends spinning. */
#define BACKOFF (250 * WF_MILLISECOND)

#define ALL_WORKERS UINT32_MAX

void wf_listeners_init(struct wf_listeners *listeners, int device, unsigned usual)
{
    *listeners = (struct wf_listeners){device, usual, PTHREAD_MUTEX_INITIALIZER, .awake = usual + 1,
                                       .more_wanted = PTHREAD_COND_INITIALIZER};
}

static void want(struct wf_listeners *listeners, unsigned count, bool is_polling)
{
    if (count > listeners->wanted)
        pthread_cond_broadcast(&listeners->more_wanted);
    listeners->wanted = count;
    listeners->is_polling = is_polling;
    listeners->backlog = 0;
}

static void set_polling(struct wf_listeners *listeners, bool is_polling)
{
    pthread_mutex_lock(&listeners->lock);
    if (listeners->is_polling != is_polling && listeners->wanted <= listeners->usual)
        want(listeners, is_polling ? 1 : listeners->usual, is_polling);
    pthread_mutex_unlock(&listeners->lock);
}

void wf_listeners_want_spare(struct wf_listeners *listeners, bool is_wanted)
{
    pthread_mutex_lock(&listeners->lock);
    bool has_spare = listeners->wanted > listeners->usual;
    if (is_wanted != has_spare && listeners->wanted != ALL_WORKERS)
        want(listeners, listeners->usual + is_wanted, false);
    pthread_mutex_unlock(&listeners->lock);
}

void wf_listeners_open(struct wf_listeners *listeners)
{
    pthread_mutex_lock(&listeners->lock);
    want(listeners, listeners->usual, false);
    pthread_mutex_unlock(&listeners->lock);
}

void wf_listeners_stop(struct wf_listeners *listeners)
{
    pthread_mutex_lock(&listeners->lock);
    want(listeners, ALL_WORKERS, false);
    pthread_mutex_unlock(&listeners->lock);
}

void wf_listeners_note_request(struct wf_listeners *listeners, bool is_small, pid_t reader)
{
    listeners->requests++;
    /* One reader is no backlog: if it shares the worker's core, its next request always waits. */
    if (reader != 0 && atomic_exchange(&listeners->last_reader, reader) == reader)
        listeners->backlog = 0;
    if (!is_small) {
        listeners->burst = 0;
        if (listeners->is_polling)
            set_polling(listeners, false);
    } else if (!listeners->is_polling && ++listeners->burst % BURST == 0) {
        uint64_t now = wf_now();
        if (now - atomic_exchange(&listeners->burst_began, now) < BURST_TIME &&
            now > listeners->no_polling_until)
            set_polling(listeners, true);
    }
}

/* Parked workers end polling mode after a tick with no request, as the poller may be stuck. */
static void park(struct wf_listeners *listeners)
{
    pthread_mutex_lock(&listeners->lock);
    listeners->awake--;
    while (listeners->awake >= listeners->wanted) {
        if (!listeners->is_polling) {
            pthread_cond_wait(&listeners->more_wanted, &listeners->lock);
            continue;
        }
        uint64_t before = listeners->requests;
        wf_wait_until(&listeners->more_wanted, &listeners->lock, wf_now() + WF_TICK);
        if (listeners->is_polling && listeners->requests == before)
            want(listeners, listeners->usual, false);
    }
    listeners->awake++;
    pthread_mutex_unlock(&listeners->lock);
}

static bool has_request(const struct wf_listeners *listeners)
{
    return poll(&(struct pollfd){.fd = listeners->device, .events = POLLIN}, 1, 0) != 0;
}

/* With no idle core, the worker moves to its reader's core, where waking it is cheapest. */
static void spin(struct wf_listeners *listeners)
{
    uint64_t now = wf_now();
    uint64_t end = now + SPIN_TIME;
    while (now > listeners->no_spinning_until && now < end && !has_request(listeners)) {
        uint64_t before = now;
        sched_yield();
        now = wf_now();
        if (now - before > SLOW_YIELD) {
            listeners->no_spinning_until = now + BACKOFF;
            wf_reader_share_core(listeners->last_reader);
        }
    }
}

void wf_listeners_wait(struct wf_listeners *listeners)
{
    if (listeners->awake > listeners->wanted)
        park(listeners);
    if (!listeners->is_polling)
        return;
    if (!has_request(listeners)) {
        listeners->backlog = 0;
        spin(listeners);
    } else if (++listeners->backlog >= MAX_BACKLOG) {
        listeners->no_polling_until = wf_now() + BACKOFF;
        set_polling(listeners, false);
    }
}
