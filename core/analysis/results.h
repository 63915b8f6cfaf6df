/*
 * Runs one kind of pass on demand for each tensor of a model, and caches the results. The readers
 * of a tensor share one pass, which is cancelled if they all give up. Any thread may call.
 */
#ifndef WF_RESULTS_H
#define WF_RESULTS_H

#include "core/analysis/pass.h"
#include "core/model/model.h"

#define WF_RESULT_BUCKETS 256

/* One kind of result: `plan` makes the pass, and `conclude` turns the ended pass into bytes. */
struct wf_analysis {
    /* `earlier` is the tensor's result in `wf_results.earlier`. Returns NULL without memory. */
    struct wf_pass *(*plan)(const struct wf_tensor *tensor, const void *earlier);
    void (*conclude)(const struct wf_pass *pass, struct wf_buffer *result);

    size_t remembered_bytes; /* If not 0, every result has this size and is never dropped. */
    unsigned most_spare;     /* how many results or passes without a reader are kept */
    /* If not 0, at most this many tensors have readers, and others wait. */
    unsigned most_busy;
};

struct wf_results {
    const struct wf_model *model;
    struct wf_pass_group *passes;
    const struct wf_results *earlier; /* NULL, or the results that `plan` builds on */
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

/* Drops prepared passes that were not read. It does nothing while a reader may yet want them. */
void wf_results_cancel_prepared(struct wf_results *results);

/* Returns a result that has been read before, if the analysis has `remembered_bytes`. */
const void *wf_results_recall(const struct wf_results *results, uint32_t item);

#endif
