#include "core/analysis/pass.h"

#include "core/model/expansion.h"
#include "core/ops/strided.h"

#include <stdlib.h>

#define STEP_PIECES 32     /* A step of this many pieces takes about half a millisecond. */
#define MIN_LANE_PIECES 16 /* A shorter lane is not worth waking a thread for. */
TAILQ_HEAD(queue, wf_pass);

struct wf_pool {
    const struct wf_decoder *decoder;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t group_emptied;
    /* A pass with idle lanes is in `awaited` if someone waits for it, and else in `ahead`. */
    struct queue awaited;
    struct queue ahead;
    size_t held_bytes; /* how much of the cache the running steps hold */
    bool is_stopping;
    unsigned thread_count;
    pthread_t threads[];
};

static struct queue *queue_of(const struct wf_pass *pass)
{
    return pass->waiters > 0 ? &pass->group->pool->awaited : &pass->group->pool->ahead;
}

/* Sets a pass's idle lanes and waiters, and moves the pass to the queue that these call for. */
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

static uint64_t lane_start(const struct wf_pass *pass, unsigned lane)
{
    return wf_min(lane * pass->lane_units, pass->plan.units);
}

/* The work that a thread does at one go: part of one lane, or a few short adjacent lanes. */
struct step {
    unsigned first_lane;
    unsigned end_lane;
    uint64_t first;
    uint64_t end;
};

static struct step next_step(const struct wf_pass *pass)
{
    unsigned lane = (unsigned)__builtin_ctzll(pass->idle_lanes);
    struct step step = {lane, lane + 1, .first = lane_start(pass, lane) + pass->visited[lane]};
    while (pass->step_bytes > 0 && step.end_lane < pass->lanes &&
           (pass->idle_lanes >> step.end_lane & 1) && pass->visited[step.end_lane] == 0 &&
           lane_start(pass, step.end_lane + 1) - step.first <= pass->step_units)
        step.end_lane++;
    step.end = wf_min(step.first + pass->step_units, lane_start(pass, step.end_lane));
    return step;
}

static bool is_stopped(void *pass)
{
    return ((struct wf_pass *)pass)->stopped;
}

static bool visit_step(struct wf_pass *pass, struct step step, struct wf_error *error)
{
    _Alignas(64) float scratch[3][WF_PIECE_ELEMENTS];
    double units = (double)pass->plan.units;
    struct wf_scan scan = {.from = (double)step.first / units, .to = (double)step.end / units};
    struct wf_decoder decoder = *pass->group->pool->decoder;
    decoder.cancel = &(struct wf_cancel){is_stopped, pass};
    decoder.scan = pass->step_bytes > 0 ? &scan : NULL;

    bool ok = true;
    struct wf_piece piece = {&decoder, .first = step.first,
                             .scratch = {scratch[0], scratch[1], scratch[2]}};
    for (; ok && piece.first < step.end; piece.first += piece.count) {
        piece.lane = (unsigned)(piece.first / pass->lane_units);
        uint64_t end = wf_min(step.end, lane_start(pass, piece.lane + 1));
        piece.count = (size_t)wf_min(end - piece.first, pass->plan.piece_units);
        ok = pass->plan.visit(pass, &piece, error);
    }
    wf_scan_end(&scan, decoder.cache);
    return ok;
}

/* The caller holds the pool's lock, if the pass was started. */
static void destroy(struct wf_pass *pass)
{
    if (pass->group && --pass->group->pass_count == 0)
        pthread_cond_broadcast(&pass->group->pool->group_emptied);
    pthread_cond_destroy(&pass->ended);
    free(pass);
}

/* Returns the first pass that can run. Later ones may not take cache that an earlier one lacks. */
static struct wf_pass *next_pass(struct wf_pool *pool)
{
    size_t budget = wf_cache_budget(pool->decoder->cache);
    bool is_full = false;
    struct queue *queues[] = {&pool->awaited, &pool->ahead};
    for (size_t i = 0; i < WF_COUNT(queues); i++) {
        for (struct wf_pass *pass = TAILQ_FIRST(queues[i]); pass;
             pass = TAILQ_NEXT(pass, in_queue)) {
            is_full |= pool->held_bytes > 0 && pool->held_bytes + pass->step_bytes > budget;
            if (pass->step_bytes == 0 || !is_full)
                return pass;
        }
    }
    return NULL;
}

/* The caller holds the pool's lock, which is released during the step. */
static void take_step(struct wf_pool *pool, struct wf_pass *pass)
{
    struct step step = next_step(pass);
    uint64_t lanes = UINT64_MAX >> (WF_MAX_LANES - (step.end_lane - step.first_lane))
                                       << step.first_lane;
    reschedule(pass, pass->idle_lanes & ~lanes, pass->waiters);
    pass->running++;
    pool->held_bytes += pass->step_bytes;
    if (next_pass(pool)) /* Each thread wakes the next, for as long as there is work. */
        pthread_cond_signal(&pool->has_work);

    struct wf_error error;
    pthread_mutex_unlock(&pool->lock);
    bool ok = visit_step(pass, step, &error);
    pthread_mutex_lock(&pool->lock);

    if (!ok && !atomic_exchange(&pass->stopped, true))
        pass->error = error;
    pool->held_bytes -= pass->step_bytes;
    pass->running--;
    for (unsigned lane = step.first_lane; lane < step.end_lane; lane++)
        pass->visited[lane] = wf_min(step.end, lane_start(pass, lane + 1)) - lane_start(pass, lane);
    bool has_more = step.end < lane_start(pass, step.end_lane);
    reschedule(pass, pass->idle_lanes | (has_more ? lanes : 0), pass->waiters);
    if (has_ended(pass) && pass->abandoned)
        destroy(pass);
    else if (has_ended(pass))
        pthread_cond_broadcast(&pass->ended);
}

static void *work(void *argument)
{
    struct wf_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping) {
        struct wf_pass *pass = next_pass(pool);
        if (pass)
            take_step(pool, pass);
        else
            pthread_cond_wait(&pool->has_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct wf_pool *wf_pool_new(const struct wf_decoder *decoder, struct wf_error *error)
{
    struct wf_pool *pool =
        wf_alloc(sizeof *pool + decoder->threads * sizeof pool->threads[0], error);
    if (!pool)
        return NULL;
    pool->decoder = decoder;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->group_emptied, NULL);
    TAILQ_INIT(&pool->awaited);
    TAILQ_INIT(&pool->ahead);
    return pool;
}

void wf_pool_stop(struct wf_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    while (pool->thread_count > 0)
        pthread_join(pool->threads[--pool->thread_count], NULL);
    pool->is_stopping = false;
}

void wf_pool_free(struct wf_pool *pool)
{
    if (!pool)
        return;
    wf_pool_stop(pool);
    pthread_cond_destroy(&pool->group_emptied);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void wf_pass_group_wait(struct wf_pass_group *group)
{
    pthread_mutex_lock(&group->pool->lock);
    while (group->pass_count > 0)
        pthread_cond_wait(&group->pool->group_emptied, &group->pool->lock);
    pthread_mutex_unlock(&group->pool->lock);
}

/* Any number of threads gives the same results, so this fails only if none can be started. */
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

static void size_steps(struct wf_pass *pass, const struct wf_cache *cache)
{
    const struct wf_pass_plan *plan = &pass->plan;
    struct wf_scan_plan scan =
        wf_scan_plan(cache, plan->tensor, plan->others, plan->other_count, plan->reads_raw);
    uint64_t units = (uint64_t)(scan.share * (double)plan->units);
    pass->step_units = STEP_PIECES * plan->piece_units;
    if (units < wf_min(plan->piece_units, plan->units) || units == 0)
        return;
    /* A step is a whole number of pieces, so that rounding in sums does not depend on its size. */
    if (units < wf_min(pass->lane_units, plan->units))
        units = wf_round_up(pass->lane_units / wf_divide_up(pass->lane_units, units),
                            plan->piece_units);
    pass->step_units = units;
    pass->step_bytes = scan.bytes;
}

bool wf_pass_start(struct wf_pass_group *group, struct wf_pass *pass, struct wf_error *error)
{
    struct wf_pool *pool = group->pool;
    if (!pass)
        return wf_fail_memory(error);
    if (!wf_tensor_check_expansion(pass->plan.tensor, error))
        return false;
    for (size_t i = 0; i < pass->plan.other_count; i++)
        if (!wf_tensor_check_expansion(pass->plan.others[i], error))
            return false;
    size_steps(pass, pool->decoder->cache);
    if (pass->plan.tensor)
        wf_tensor_expect(pass->plan.tensor, pass->plan.reads_raw);
    for (size_t i = 0; i < pass->plan.other_count; i++)
        wf_tensor_expect(pass->plan.others[i], pass->plan.reads_raw);
    pthread_mutex_lock(&pool->lock);
    pass->group = group;
    group->pass_count++;
    bool ok = start_threads(pool, error);
    if (ok && pass->lanes > 0) {
        pass->idle_lanes = UINT64_MAX >> (WF_MAX_LANES - pass->lanes);
        TAILQ_INSERT_TAIL(&pool->ahead, pass, in_queue);
        pthread_cond_signal(&pool->has_work);
    }
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

bool wf_pass_wait(struct wf_pass *pass, const struct wf_cancel *cancel, struct wf_error *error)
{
    pthread_mutex_lock(&pass->group->pool->lock);
    bool ok = start_threads(pass->group->pool, error); /* in case of wf_pool_stop */
    reschedule(pass, pass->idle_lanes, pass->waiters + 1);
    while (ok && !has_ended(pass))
        ok = wf_cancel_wait(cancel, &pass->ended, &pass->group->pool->lock, error);
    reschedule(pass, pass->idle_lanes, pass->waiters - 1);
    if (ok && pass->stopped) {
        *error = pass->error;
        ok = false;
    }
    pthread_mutex_unlock(&pass->group->pool->lock);
    return ok;
}

double wf_pass_progress(const struct wf_pass *pass)
{
    uint64_t visited = 0;
    pthread_mutex_lock(&pass->group->pool->lock);
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        visited += pass->visited[lane];
    pthread_mutex_unlock(&pass->group->pool->lock);
    return pass->lanes > 0 ? (double)visited / (double)pass->plan.units : 1;
}

bool wf_pass_has_ended(const struct wf_pass *pass)
{
    pthread_mutex_lock(&pass->group->pool->lock);
    bool ended = has_ended(pass);
    pthread_mutex_unlock(&pass->group->pool->lock);
    return ended;
}

void wf_pass_free(struct wf_pass *pass)
{
    if (!pass)
        return;
    if (!pass->group) {
        destroy(pass);
        return;
    }
    struct wf_pool *pool = pass->group->pool;
    pthread_mutex_lock(&pool->lock);
    pass->stopped = true;
    pass->abandoned = true;
    reschedule(pass, 0, 0);
    if (has_ended(pass))
        destroy(pass);
    pthread_mutex_unlock(&pool->lock);
}
