/*
 * A *pass* reads a tensor from end to end on a pool of threads, for an analysis such as statistics.
 *
 * A pass is cut into *lanes*, whose bounds depend only on its size. One thread at a time advances a
 * lane, in order, and hands the analysis one cache-sized *piece* after another. The analysis keeps
 * a partial result for each lane. So it needs no lock, and its result does not depend on the number
 * of threads or on their timing.
 *
 * After each *step* of a few pieces, a thread may switch to another pass. Passes that someone waits
 * for take turns, so a small one is not stuck behind a large one. The others run when a thread is
 * free, oldest first.
 *
 * For strided tensors, a step covers one band and keeps it in the cache (see strided.h). Only as
 * many such steps run at once as the cache has room for, so no thread evicts what another needs.
 */
#ifndef WF_PASS_H
#define WF_PASS_H

#include "core/ops/read.h"

#include <sys/queue.h>

#define WF_MAX_LANES 64

/* Two pieces of this many floats, and the bytes they were decoded from, fit a core's own cache. */
#define WF_PIECE_ELEMENTS ((size_t)32768)
#define WF_PIECE_BYTES (WF_PIECE_ELEMENTS * sizeof(float))

/* The range that one visit covers, in the units of its pass, and room to read it into. */
struct wf_piece {
    const struct wf_decoder *decoder;
    unsigned lane;
    uint64_t first;
    size_t count;
    void *scratch[3]; /* WF_PIECE_BYTES each */
};

/* Decodes a piece into one of its scratch areas, and returns that; or NULL on failure. */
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
    size_t pass_count; /* how many exist; the pool's lock guards it */
};

typedef bool wf_visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error);

struct wf_pass_plan {
    const struct wf_tensor *tensor; /* the one that is read from end to end, or NULL if none is */
    const struct wf_tensor *const *others; /* those that are read along with it */
    size_t other_count;
    bool reads_raw;
    wf_visit *visit;
    uint64_t units;     /* the length of the pass, in elements, bytes or rows */
    size_t piece_units; /* the most units that one visit covers */
    uint64_t grain;     /* Lanes begin at multiples of this; 0 means piece_units. */

    size_t state_bytes; /* the size of the analysis's struct, which begins with a wf_pass */
    size_t lane_bytes;  /* the size of one element of the per-lane array that ends that struct */
};

struct wf_pass {
    struct wf_pass_plan plan;
    unsigned lanes;
    uint64_t lane_units;

    /* The remaining fields belong to the pool, and its lock guards them. */
    struct wf_pass_group *group;
    uint64_t step_units;
    size_t step_bytes; /* how much of the cache a step holds */
    TAILQ_ENTRY(wf_pass) in_queue;
    pthread_cond_t ended;
    uint64_t idle_lanes; /* a bit for each lane that is unfinished and has no thread */
    unsigned running;
    unsigned waiters;
    atomic_bool stopped; /* A step has failed, or the pass is being freed. */
    bool abandoned;      /* It was freed during a step, so the last step destroys it. */
    struct wf_error error;
    uint64_t visited[WF_MAX_LANES];
};

/* The pool borrows the decoder. Its threads start with the first pass. */
struct wf_pool *wf_pool_new(const struct wf_decoder *decoder, struct wf_error *error);

/* Ends the threads, so that the process can fork. They start again when a pass needs them. */
void wf_pool_stop(struct wf_pool *pool);

/* Takes NULL. No group may have a pass left. */
void wf_pool_free(struct wf_pool *pool);

/* Waits for the steps that are still running, after all passes of the group have been freed. */
void wf_pass_group_wait(struct wf_pass_group *group);

/* Allocates an analysis's struct, zeroed. Returns NULL when memory runs out. */
void *wf_pass_new(const struct wf_pass_plan *plan);

/* A NULL pass is reported as a lack of memory. The caller frees the pass even on failure. */
bool wf_pass_start(struct wf_pass_group *group, struct wf_pass *pass, struct wf_error *error);

/* Waits for the end, and fails if the pass failed. A cancelled wait leaves the pass running. */
bool wf_pass_wait(struct wf_pass *pass, const struct wf_cancel *cancel, struct wf_error *error);

/* Returns how much of a started pass is done, from 0 to 1. */
double wf_pass_progress(const struct wf_pass *pass);

/* Returns whether wf_pass_wait would return at once. */
bool wf_pass_has_ended(const struct wf_pass *pass);

/* Cancels the pass and frees it, without waiting. Takes NULL. No thread may be waiting for it. */
void wf_pass_free(struct wf_pass *pass);

#endif
