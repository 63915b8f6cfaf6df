/*
 * The ops that cut, join and reorder whole runs of elements. All of them are one layout of boxes:
 * the result is an array, and each box is a range along each of its axes that comes from one input.
 *
 * The result keeps the dtype if the inputs share one and no quantized block is cut. Otherwise it is
 * F32, and the inputs need `has_f32`. Each function returns an unlisted tensor with the name of the
 * first input. No input is empty, and `shape` has as many elements as the result.
 */
#ifndef WF_BOXES_H
#define WF_BOXES_H

#include "core/model/model.h"
#include "core/ops/read.h"
#include "core/ops/tiling.h"

/* Sees each input as a matrix of `rows` rows, and puts them side by side. */
struct wf_tensor *wf_concat(struct wf_model *model, const struct wf_tensor *const *inputs,
                            size_t count, uint64_t rows, const uint64_t *shape, uint32_t rank,
                            struct wf_error *error);

/* Sees the input as a matrix of `rows` rows, and takes `width` columns from `first` on. */
struct wf_tensor *wf_slice(struct wf_model *model, const struct wf_tensor *input, uint64_t rows,
                           uint64_t first, uint64_t width, const uint64_t *shape, uint32_t rank,
                           struct wf_error *error);

/* Sees the input as [a][b][c][rest], and gives [a][c][b][rest] in the input's shape. */
struct wf_tensor *wf_regroup(struct wf_model *model, const struct wf_tensor *input, uint64_t a,
                             uint64_t b, uint64_t c, struct wf_error *error);

/*
 * Puts each tile in its place, or fails as wf_tiling_check does. There is at least one tile. Unlike
 * the others it takes empty inputs, and never changes the dtype.
 */
struct wf_tensor *wf_join(struct wf_model *model, const struct wf_tiling *tiling,
                          struct wf_error *error);

#endif
