#include "fs/mount/turns.h"

#include "core/base/thread.h"
#include "fs/mount/reader_core.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>

#define MICROSECOND (WF_MILLISECOND / 1000)

/* So many small requests within this time begin a solo. */
#define STREAK 32
#define STREAK_TIME (3 * WF_MILLISECOND)

#define POLL_TIME (100 * MICROSECOND)

/* So many requests in a row that were already waiting, each from another reader, end a solo. */
#define BACKLOG 16

/* A yield that takes this long ran another program, so no core is spare. */
#define SLOW_YIELD (500 * MICROSECOND)

/* From a backlog to the next solo, and from a slow yield to the next poll. */
#define PAUSE (250 * WF_MILLISECOND)

static struct {
    pthread_mutex_t lock; /* is held to change the first three */
    pthread_cond_t changed;
    atomic_uint awake;
    atomic_uint wanted;
    atomic_bool is_solo;
    unsigned usual;
    int device;

    /* Only hints, so races do no harm. */
    _Atomic uint64_t requests;
    _Atomic uint64_t streak_began;
    _Atomic uint64_t paused_until;
    _Atomic uint64_t busy_until;
    _Atomic pid_t reader;
    atomic_uint streak;
    atomic_uint backlog;
} turns = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

void wf_turns_start(int device, unsigned usual)
{
    turns.device = device;
    turns.usual = usual;
    turns.wanted = usual;
    turns.awake = usual + 1;
}

static void want(unsigned count, bool is_solo)
{
    if (count > turns.wanted)
        pthread_cond_broadcast(&turns.changed);
    turns.wanted = count;
    turns.is_solo = is_solo;
    turns.backlog = 0;
}

static void set_solo(bool is_solo)
{
    pthread_mutex_lock(&turns.lock);
    if (turns.is_solo != is_solo && turns.wanted <= turns.usual)
        want(is_solo ? 1 : turns.usual, is_solo);
    pthread_mutex_unlock(&turns.lock);
}

bool wf_turns_is_solo(void)
{
    return turns.is_solo;
}

void wf_turns_want_spare(bool is_wanted)
{
    pthread_mutex_lock(&turns.lock);
    if (is_wanted != (turns.wanted == turns.usual + 1) && turns.wanted != UINT32_MAX)
        want(turns.usual + is_wanted, false);
    pthread_mutex_unlock(&turns.lock);
}

void wf_turns_stop(void)
{
    pthread_mutex_lock(&turns.lock);
    want(UINT32_MAX, false);
    pthread_mutex_unlock(&turns.lock);
}

void wf_turns_note_request(bool is_small, pid_t reader)
{
    turns.requests++;
    /* A reader on the worker's own core has always asked again by the time the worker looks. */
    if (reader != 0 && atomic_exchange(&turns.reader, reader) == reader)
        turns.backlog = 0;
    if (!is_small) {
        turns.streak = 0;
        if (turns.is_solo)
            set_solo(false);
    } else if (!turns.is_solo && ++turns.streak % STREAK == 0) {
        uint64_t now = wf_now();
        if (now - atomic_exchange(&turns.streak_began, now) < STREAK_TIME &&
            now > turns.paused_until)
            set_solo(true);
    }
}

/* Those who sit out a solo end it once it stands still, whether the worker is idle or stuck. */
static void rest(void)
{
    turns.awake--;
    while (turns.awake >= turns.wanted) {
        if (!turns.is_solo) {
            pthread_cond_wait(&turns.changed, &turns.lock);
            continue;
        }
        uint64_t before = turns.requests;
        wf_wait_until(&turns.changed, &turns.lock, wf_now() + WF_TICK);
        if (turns.is_solo && turns.requests == before)
            want(turns.usual, false);
    }
    turns.awake++;
}

static bool has_request(void)
{
    return poll(&(struct pollfd){.fd = turns.device, .events = POLLIN}, 1, 0) != 0;
}

/* With no core to spare, the worker sleeps instead, where its reader can hand over to it at once.
 */
static void poll_device(void)
{
    uint64_t now = wf_now();
    for (uint64_t end = now + POLL_TIME; now > turns.busy_until && now < end && !has_request();) {
        uint64_t before = now;
        sched_yield();
        now = wf_now();
        if (now - before > SLOW_YIELD) {
            turns.busy_until = now + PAUSE;
            wf_move_to_core_of(turns.reader);
        }
    }
}

void wf_turns_wait(void)
{
    if (turns.awake > turns.wanted) {
        pthread_mutex_lock(&turns.lock);
        if (turns.awake > turns.wanted)
            rest();
        pthread_mutex_unlock(&turns.lock);
    }
    if (!turns.is_solo)
        return;
    if (!has_request()) {
        turns.backlog = 0;
        poll_device();
    } else if (++turns.backlog >= BACKLOG) {
        turns.paused_until = wf_now() + PAUSE;
        set_solo(false);
    }
}
