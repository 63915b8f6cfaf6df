/*
 * One pass over a tensor, on a pool of threads. A pass is cut into lanes, by its size alone. One
 * thread at a time advances a lane, in order, and an analysis keeps one partial result for each. So
 * it needs no lock, and its result does not depend on the number of threads or on their timing.
 *
 * Threads change passes after each short step. Passes that someone waits for take turns, so a small
 * one is not stuck behind a large one; the others run when a thread is left over, oldest first.
 *
 * A step through strided tensors is as long as a band, and holds that band (see strided.h). Only as
 * many such steps run at once as the cache has room for, so no thread evicts what another needs.
 */
#ifndef WF_PASS_H
#define WF_PASS_H

#include "core/ops/read.h"

#include <sys/queue.h>

#define WF_MAX_LANES 64

/* Two pieces of this many floats, and the bytes they came from, fit a core's own cache. */
#define WF_PIECE_ELEMENTS ((size_t)32768)
#define WF_PIECE_BYTES (WF_PIECE_ELEMENTS * sizeof(float))

/* A range of a lane, in the units of its pass, and room to read it into. */
struct wf_piece {
    const struct wf_decoder *decoder;
    unsigned lane;
    uint64_t first;
    size_t count;
    void *scratch[2]; /* WF_PIECE_BYTES each */
};

/* A piece of elements, decoded into one of its two scratch areas. NULL on failure. */
static inline float *wf_piece_read_f32(const struct wf_piece *piece, const struct wf_tensor *tensor,
                                       unsigned area, struct wf_error *error)
{
    float *values = piece->scratch[area];
    bool ok = wf_tensor_read_f32(piece->decoder, tensor, piece->first, piece->count, values, error);
    return ok ? values : NULL;
}

struct wf_pass;
struct wf_pool;

/*
 * The passes of one user of a pool, such as a tree. A freed pass may still be in a step that reads
 * its tensors, so the user calls wf_pass_group_wait before it closes their model.
 */
struct wf_pass_group {
    struct wf_pool *pool;
    size_t pass_count; /* under the pool's lock; 0 at first */
};

typedef bool wf_visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error);

struct wf_pass_plan {
    const struct wf_tensor *tensor; /* the one that is read from end to end, or NULL if none is */
    const struct wf_tensor *other;  /* one that is read beside it, or NULL */
    bool reads_raw;
    wf_visit *visit;
    uint64_t units;     /* elements or bytes */
    size_t piece_units; /* the most that one visit takes */
    uint64_t grain;     /* lanes begin at multiples of this; 0 for piece_units */

    size_t state_bytes; /* of the analysis' struct, which begins with its wf_pass */
    size_t lane_bytes;  /* of each element of the flexible array that ends it */
};

struct wf_pass {
    struct wf_pass_plan plan;
    unsigned lanes;
    uint64_t lane_units;

    /* The rest is the pool's, under its lock. */
    struct wf_pass_group *group;
    uint64_t step_units;
    size_t step_bytes; /* of the cache that a step holds */
    TAILQ_ENTRY(wf_pass) in_queue;
    pthread_cond_t ended;
    uint64_t idle_lanes; /* a bit for each that is unfinished and has no thread */
    unsigned running;
    unsigned waiters;
    atomic_bool stopped; /* by a failure, or to be freed */
    bool abandoned;      /* to the last of its steps, which frees it */
    struct wf_error error;
    uint64_t visited[WF_MAX_LANES];
};

/* Borrows the decoder. Its threads start with the first pass, so the process may still fork. */
struct wf_pool *wf_pool_new(const struct wf_decoder *decoder, struct wf_error *error);

/* Ends the threads, so that the process can fork. They start again when a pass needs them. */
void wf_pool_stop(struct wf_pool *pool);

/* Takes NULL. No group has a pass left. */
void wf_pool_free(struct wf_pool *pool);

/* Waits for the steps that are still running, after all passes of the group have been freed. */
void wf_pass_group_wait(struct wf_pass_group *group);

/* For analyses: their zeroed struct, or NULL when memory runs out. */
void *wf_pass_new(const struct wf_pass_plan *plan);

/* Takes NULL for a pass that could not be made, and reports that. Free the pass either way. */
bool wf_pass_start(struct wf_pass_group *group, struct wf_pass *pass, struct wf_error *error);

/* For any number of threads. Fails if the pass did. If the wait is cancelled, the pass goes on. */
bool wf_pass_wait(struct wf_pass *pass, const struct wf_cancel *cancel, struct wf_error *error);

/* How much of a started pass is done, from 0 to 1. */
double wf_pass_progress(const struct wf_pass *pass);

/* Whether waiting would return at once. */
bool wf_pass_has_ended(const struct wf_pass *pass);

/* Cancels what is left of it. Takes NULL, and never waits. No one is waiting for it. */
void wf_pass_free(struct wf_pass *pass);

#endif
