/* Tensors whose values are worked out from those of others. They are F32, and `raw` is `f32`. */
#ifndef WF_COMPUTED_H
#define WF_COMPUTED_H

#include "core/model/model.h"
#include "core/ops/read.h"

/* The `read_raw` of their layouts. */
bool wf_computed_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t offset, size_t bytes, void *out, struct wf_error *error);

/* Makes one of a tensor from wf_model_new_tensor. Its inputs have `has_f32`. */
bool wf_computed_init(struct wf_model *model, struct wf_tensor *tensor,
                      const struct wf_layout *layout, const struct wf_tensor *const *inputs,
                      size_t count, struct wf_error *error);

/* An unlisted one with the name and shape of its first input, and a copy of its layout's data. */
struct wf_tensor *wf_computed_new(struct wf_model *model, const struct wf_layout *layout,
                                  const void *data, size_t bytes,
                                  const struct wf_tensor *const *inputs, size_t count,
                                  struct wf_error *error);

/* Changes `count` values in place. */
typedef void wf_value_map(float *values, size_t count);

/* An unlisted tensor with the name, shape and values of `input`, after `map` unless it is NULL. */
struct wf_tensor *wf_computed_map(struct wf_model *model, const struct wf_tensor *input,
                                  wf_value_map *map, struct wf_error *error);

#endif
