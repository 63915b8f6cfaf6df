/* The directory views/. Each view is a file here that defines a kind, and a row in views.c. */
#ifndef WF_VIEWS_H
#define WF_VIEWS_H

#include "fs/tree/kind.h"
#include "fs/tree/parts.h"
#include "fs/tree/results.h"

enum wf_precision {
    WF_AS_F32,
    WF_AS_BF16,
    WF_PRECISION_COUNT,
};

/* What the views keep between reads. All that is costly is made on first use. */
struct wf_views {
    struct wf_pool *pool;
    struct wf_results checksums;
    struct wf_results statistics;
    struct wf_results histograms;
    struct wf_results pictures;

    struct wf_parts checksum_rows;
    struct wf_parts statistics_rows;

    bool has_safetensors;
    _Atomic uint64_t safetensors_json_bytes[WF_PRECISION_COUNT];
    struct wf_parts safetensors_data[WF_PRECISION_COUNT];

    bool has_gguf;
    _Atomic uint64_t gguf_header_bytes;
    struct wf_parts gguf_data;
    struct wf_gguf_plan *_Atomic gguf_plan;
};

/* Sets `tree->views`, and adds to `tree->warnings`. Reads no tensor data, and starts no thread. */
bool wf_views_open(struct wf_tree *tree, struct wf_error *error);

/* Takes NULL. Cancels what is still being computed. No read is under way. */
void wf_views_close(struct wf_views *views);

extern const struct wf_kind wf_kind_views;
extern const struct wf_kind wf_kind_checksums;
extern const struct wf_kind wf_kind_heatmap;
extern const struct wf_kind wf_kind_locations;
extern const struct wf_kind wf_kind_model_bf16;
extern const struct wf_kind wf_kind_model_f32;
extern const struct wf_kind wf_kind_model_gguf;
extern const struct wf_kind wf_kind_npy;
extern const struct wf_kind wf_kind_stats;
extern const struct wf_kind wf_kind_stats_table;

/* The `exists` of a view of one tensor's values. */
bool wf_item_has_f32(const struct wf_tree *tree, uint32_t item);

/* wf_text_size, kept in `known`: a short header would be rendered anew for each read of data. */
bool wf_header_size(struct wf_tree *tree, wf_render *render, uint32_t item, _Atomic uint64_t *known,
                    uint64_t *bytes, struct wf_error *error);

/* Whether the whole model can go into that format. If not, `why` says what stands in the way. */
bool wf_fits_safetensors(struct wf_tree *tree, struct wf_error *why);
bool wf_fits_gguf(const struct wf_model *model, struct wf_error *why);

#endif
