/*
 * The results of one kind of pass, for each tensor of a model. Readers of a tensor share one pass,
 * which is cancelled if they all give up. Threads may share the struct.
 */
#ifndef WF_RESULTS_H
#define WF_RESULTS_H

#include "core/analysis/pass.h"
#include "core/model/model.h"

#define WF_RESULT_BUCKETS 256

/* How to come by a result.  */
struct wf_analysis {
    /* `earlier` is the tensor's result in `wf_results.earlier`. NULL when memory runs out. */
    struct wf_pass *(*plan)(const struct wf_tensor *tensor, const void *earlier);
    void (*conclude)(const struct wf_pass *pass, struct wf_buffer *result);

    size_t remembered_bytes; /* if not 0, every result has this size and is kept for good */
    unsigned most_spare;     /* how many that no one is reading are kept, ready or under way */
    unsigned most_busy;      /* if not 0, readers of further tensors wait for their turn */
};

struct wf_results {
    const struct wf_model *model;
    struct wf_pass_group *passes;
    const struct wf_results *earlier; /* NULL, or remembered results that are read before these */
    const struct wf_analysis *analysis;
    pthread_mutex_t lock;
    pthread_cond_t released;
    LIST_HEAD(, wf_result_job) buckets[WF_RESULT_BUCKETS];
    TAILQ_HEAD(, wf_result_job) spare; /* oldest first */
    unsigned spare_count;
    unsigned busy_count;
    char *remembered;    /* a result for each tensor */
    bool *is_remembered; /* in the same allocation */
};

void wf_results_init(struct wf_results *results, const struct wf_model *model,
                     struct wf_pass_group *passes, const struct wf_analysis *analysis);
void wf_results_destroy(struct wf_results *results);

/* Waits for a result unless the wait is cancelled, and copies `bytes` from `offset` to `out`. */
bool wf_results_read(struct wf_results *results, uint32_t item, uint64_t offset, size_t bytes,
                     void *out, const struct wf_cancel *cancel, struct wf_error *error);

/*
 * Starts a pass that will be wanted soon, unless there is one. Returns whether a read would need no
 * wait. Failures are left for that read to report.
 */
bool wf_results_prepare(struct wf_results *results, uint32_t item);

/* Drops what was prepared and not read, unless a reader is waiting, who may be about to want it. */
void wf_results_cancel_prepared(struct wf_results *results);

/* A remembered result that has been read before. */
const void *wf_results_recall(const struct wf_results *results, uint32_t item);

#endif
