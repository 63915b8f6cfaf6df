/* Pieces that are stored padded or shuffled, in the order that a GPU kernel wants. */
#ifndef WF_QUANT_REORDER_H
#define WF_QUANT_REORDER_H

#include "core/assemble/quant/scheme.h"
#include "core/ops/gather.h"

/* The axes that lead through a piece in the weight's order. Their steps count items, not bytes. */
struct wf_item_order {
    uint32_t rank;
    struct wf_axis axes[8];
};

/*
 * Each of these returns an unlisted matrix, or NULL with the reason. Each takes NULL for the piece,
 * after an earlier failure. This one takes the piece's elements in that order, in `rows` rows.
 */
const struct wf_tensor *wf_reorder(struct wf_model *model, const struct wf_tensor *piece,
                                   struct wf_item_order order, uint64_t rows,
                                   struct wf_error *error);

/* The same with the piece's bytes. The result is U8. */
const struct wf_tensor *wf_reorder_bytes(struct wf_model *model, const struct wf_tensor *piece,
                                         struct wf_item_order order, uint64_t rows,
                                         struct wf_error *error);

/* The top left corner of a padded matrix. */
const struct wf_tensor *wf_crop(struct wf_model *model, const struct wf_tensor *piece,
                                uint64_t rows, uint64_t columns, struct wf_error *error);

/* A plane of 4-bit codes whose bytes each hold the codes of columns c and c + 8. */
struct wf_plane wf_plane_span_8(const struct wf_tensor *bytes);

/* The weight's scales are bytes of that type, in cuBLAS's tiles. This puts them in rows. */
bool wf_module_untile_scales(struct wf_module *module, const char *type, struct wf_error *error);

/* Whether a matrix of that shape is whole tiles, so that its shape is the same in either order. */
bool wf_fills_tiles(struct wf_extents extents);

#endif
