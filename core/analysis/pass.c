#include "core/analysis/pass.h"

#include <stdlib.h>

#define STEP_PIECES 32     /* between two turns at the lock: about half a millisecond */
#define MIN_LANE_PIECES 16 /* less is not worth waking a thread for */
TAILQ_HEAD(queue, wf_pass);

struct wf_pool {
    const struct wf_decoder *decoder;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    /* A pass is in one of these for as long as it has idle lanes. */
    struct queue awaited;
    struct queue ahead;
    bool closing;
    unsigned thread_count;
    pthread_t threads[];
};

static struct queue *queue_of(const struct wf_pass *pass)
{
    return pass->waiters > 0 ? &pass->pool->awaited : &pass->pool->ahead;
}

/* Changes what decides the queue of a pass, and moves it there. */
static void reschedule(struct wf_pass *pass, uint64_t idle_lanes, unsigned waiters)
{
    if (pass->idle_lanes)
        TAILQ_REMOVE(queue_of(pass), pass, in_queue);
    pass->idle_lanes = pass->stopped ? 0 : idle_lanes;
    pass->waiters = waiters;
    if (pass->idle_lanes && waiters > 0)
        TAILQ_INSERT_TAIL(queue_of(pass), pass, in_queue);
    else if (pass->idle_lanes)
        TAILQ_INSERT_HEAD(queue_of(pass), pass, in_queue);
}

static bool has_ended(const struct wf_pass *pass)
{
    return pass->idle_lanes == 0 && pass->running == 0;
}

static bool visit_until(struct wf_pass *pass, struct wf_piece *piece, uint64_t end,
                        struct wf_error *error)
{
    for (; piece->first < end; piece->first += piece->count) {
        piece->count = (size_t)wf_min(end - piece->first, pass->plan.piece_units);
        if (!pass->plan.visit(pass, piece, error))
            return false;
    }
    return true;
}

/* Advances the first idle lane of a pass, with the lock released meanwhile. */
static void take_step(struct wf_pass *pass, struct wf_piece *piece)
{
    unsigned lane = (unsigned)__builtin_ctzll(pass->idle_lanes);
    uint64_t lane_bit = UINT64_C(1) << lane;
    uint64_t lane_start = lane * pass->lane_units;
    uint64_t lane_end = wf_min(lane_start + pass->lane_units, pass->plan.units);
    piece->lane = lane;
    piece->first = lane_start + pass->visited[lane];
    uint64_t end = wf_min(piece->first + STEP_PIECES * pass->plan.piece_units, lane_end);
    reschedule(pass, pass->idle_lanes & ~lane_bit, pass->waiters);
    pass->running++;

    struct wf_error error;
    pthread_mutex_unlock(&pass->pool->lock);
    bool ok = visit_until(pass, piece, end, &error);
    pthread_mutex_lock(&pass->pool->lock);

    if (!ok && !pass->stopped) {
        pass->stopped = true;
        pass->error = error;
    }
    pass->running--;
    pass->visited[lane] = end - lane_start;
    reschedule(pass, pass->idle_lanes | (end < lane_end ? lane_bit : 0), pass->waiters);
    if (has_ended(pass))
        pthread_cond_broadcast(&pass->ended);
}

static void *work(void *argument)
{
    struct wf_pool *pool = argument;
    _Alignas(64) float scratch[2][WF_PIECE_ELEMENTS];
    struct wf_piece piece = {.decoder = pool->decoder, .scratch = {scratch[0], scratch[1]}};

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct queue *queue = TAILQ_EMPTY(&pool->awaited) ? &pool->ahead : &pool->awaited;
        if (TAILQ_EMPTY(queue))
            pthread_cond_wait(&pool->has_work, &pool->lock);
        else
            take_step(TAILQ_FIRST(queue), &piece);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct wf_pool *wf_pool_new(const struct wf_decoder *decoder, struct wf_error *error)
{
    struct wf_pool *pool = calloc(1, sizeof *pool + decoder->threads * sizeof pool->threads[0]);
    if (!pool) {
        wf_error_set_memory(error);
        return NULL;
    }
    pool->decoder = decoder;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    TAILQ_INIT(&pool->awaited);
    TAILQ_INIT(&pool->ahead);
    return pool;
}

void wf_pool_free(struct wf_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* Fewer threads than were asked for give the same results, so only having none is a failure. */
static bool start_threads(struct wf_pool *pool, struct wf_error *error)
{
    if (pool->thread_count > 0)
        return true;
    while (pool->thread_count < pool->decoder->threads &&
           wf_thread_start(&pool->threads[pool->thread_count], work, pool, error))
        pool->thread_count++;
    return pool->thread_count > 0;
}

void *wf_pass_new(const struct wf_pass_plan *plan)
{
    uint64_t grain = plan->grain ? plan->grain : plan->piece_units;
    uint64_t share =
        wf_max(wf_divide_up(plan->units, WF_MAX_LANES), MIN_LANE_PIECES * plan->piece_units);
    uint64_t lane_units = wf_round_up(share, grain);
    unsigned lanes = (unsigned)wf_divide_up(plan->units, lane_units);

    struct wf_pass *pass = calloc(1, plan->state_bytes + lanes * plan->lane_bytes);
    if (!pass)
        return NULL;
    pass->plan = *plan;
    pass->lanes = lanes;
    pass->lane_units = lane_units;
    pthread_cond_init(&pass->ended, NULL);
    return pass;
}

bool wf_pass_start(struct wf_pool *pool, struct wf_pass *pass, struct wf_error *error)
{
    if (!pass)
        return wf_fail_memory(error);
    pthread_mutex_lock(&pool->lock);
    pass->pool = pool;
    bool ok = start_threads(pool, error);
    if (ok && pass->lanes > 0) {
        pass->idle_lanes = UINT64_MAX >> (WF_MAX_LANES - pass->lanes);
        TAILQ_INSERT_TAIL(&pool->ahead, pass, in_queue);
        for (unsigned i = 0; i < wf_min(pass->lanes, pool->thread_count); i++)
            pthread_cond_signal(&pool->has_work);
    }
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

bool wf_pass_wait(struct wf_pass *pass, const struct wf_cancel *cancel, struct wf_error *error)
{
    bool ok = true;
    pthread_mutex_lock(&pass->pool->lock);
    reschedule(pass, pass->idle_lanes, pass->waiters + 1);
    while (ok && !has_ended(pass))
        ok = wf_cancel_wait(cancel, &pass->ended, &pass->pool->lock, error);
    reschedule(pass, pass->idle_lanes, pass->waiters - 1);
    if (ok && pass->stopped) {
        *error = pass->error;
        ok = false;
    }
    pthread_mutex_unlock(&pass->pool->lock);
    return ok;
}

double wf_pass_progress(const struct wf_pass *pass)
{
    uint64_t visited = 0;
    pthread_mutex_lock(&pass->pool->lock);
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        visited += pass->visited[lane];
    pthread_mutex_unlock(&pass->pool->lock);
    return pass->lanes > 0 ? (double)visited / (double)pass->plan.units : 1;
}

bool wf_pass_has_ended(const struct wf_pass *pass)
{
    pthread_mutex_lock(&pass->pool->lock);
    bool ended = has_ended(pass);
    pthread_mutex_unlock(&pass->pool->lock);
    return ended;
}

void wf_pass_free(struct wf_pass *pass)
{
    if (!pass)
        return;
    if (pass->pool) {
        pthread_mutex_lock(&pass->pool->lock);
        pass->stopped = true;
        reschedule(pass, 0, 0);
        while (!has_ended(pass))
            pthread_cond_wait(&pass->ended, &pass->pool->lock);
        pthread_mutex_unlock(&pass->pool->lock);
    }
    pthread_cond_destroy(&pass->ended);
    free(pass);
}
