/* Ops that compute new values. Their results are F32, so that `raw` and `f32` are the same bytes.
 */
#ifndef WF_COMPUTED_H
#define WF_COMPUTED_H

#include "core/model/model.h"
#include "core/ops/read.h"

/* The `read_raw` of every such op. */
bool wf_computed_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t offset, size_t bytes, void *out, struct wf_error *error);

/*
 * For their constructors: an unlisted tensor with the name and shape of `like`, and a copy of the
 * op's data. The inputs have `has_f32`.
 */
struct wf_tensor *wf_computed_new(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_op *op, const void *data, size_t bytes,
                                  const struct wf_tensor *const *inputs, size_t count,
                                  struct wf_error *error);

enum wf_function {
    WF_IDENTITY, /* a cast to F32 */
    WF_X_PLUS_1,
    WF_X_MINUS_1,
    WF_MINUS_EXP_X,
    WF_LOG_MINUS_X,
};

/* An unlisted tensor like `input`, with the function applied to each value. */
struct wf_tensor *wf_map_values(struct wf_model *model, const struct wf_tensor *input,
                                enum wf_function function, struct wf_error *error);

/* `input` itself if it has one plain number for each element, and otherwise its cast to F32. */
const struct wf_tensor *wf_as_plain(struct wf_model *model, const struct wf_tensor *input,
                                    struct wf_error *error);

/*
 * An unlisted tensor like `like`: the sum of weights[i] * inputs[i], added in that order, with each
 * step rounded to f32. An input may be longer than the result, and then its start is used.
 */
struct wf_tensor *wf_weighted_sum(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_tensor *const *inputs, const float *weights,
                                  size_t count, struct wf_error *error);

#endif
