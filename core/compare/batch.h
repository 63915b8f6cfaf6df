/* Runs many passes, enough at once that even small tensors keep every thread busy. */
#ifndef WF_BATCH_H
#define WF_BATCH_H

#include "core/compare/result.h"

struct wf_batch {
    size_t count;
    uint64_t elements; /* of all its passes; 0 to report no progress */
    void *context;

    /* Returns NULL when memory runs out. */
    struct wf_pass *(*plan)(void *context, size_t index);

    /* These two are called in order. A cancellation or a changed file fails the batch. */
    void (*conclude)(void *context, size_t index, const struct wf_pass *pass);
    void (*fail)(void *context, size_t index, const struct wf_error *why);
};

bool wf_batch_run(const struct wf_diff *diff, const struct wf_batch *batch, struct wf_error *error);

#endif
