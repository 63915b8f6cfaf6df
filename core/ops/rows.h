/*
 * Tensors whose rows are those of others, in another order. They keep the dtype where their inputs
 * share one and no block is cut, and are computed otherwise. The inputs have `has_f32`.
 */
#ifndef WF_DECODE_ROWS_H
#define WF_DECODE_ROWS_H

#include "core/model/model.h"
#include "core/ops/read.h"

#define WF_PICK_AXES 3
#define WF_MAX_JOINED 4

/* Runs of elements at regular steps, all within the input. No run or extent is 0. */
struct wf_pick {
    uint64_t first;
    uint64_t run;
    struct {
        uint64_t extent;
        uint64_t step;
    } axes[WF_PICK_AXES]; /* the slowest first */
};

/* An unlisted tensor of those runs. The shape has as many elements. */
struct wf_tensor *wf_rows_pick(struct wf_model *model, const struct wf_tensor *input,
                               struct wf_pick pick, const uint64_t *shape, uint32_t rank,
                               struct wf_error *error);

/* An unlisted tensor that takes an equal share from each input in turn, `rounds` times over. */
struct wf_tensor *wf_rows_join(struct wf_model *model, const struct wf_tensor *const *inputs,
                               size_t count, uint64_t rounds, const uint64_t *shape, uint32_t rank,
                               struct wf_error *error);

/* Elements that follow each other in a tensor. */
struct wf_run {
    const struct wf_tensor *tensor;
    uint64_t first;
    uint64_t count;
};

/* Where an element lies, with the rest of its run. False for a tensor of another layout. */
bool wf_rows_locate(const struct wf_tensor *tensor, uint64_t element, struct wf_run *run);

#endif
