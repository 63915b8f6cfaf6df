/* The directory views/. Each view is a file here that defines a kind, and a row in this list. */
#include "fs/tree/kind.h"

extern const struct wf_kind wf_kind_checksums, wf_kind_heatmap, wf_kind_hf_bf16, wf_kind_hf_f16,
    wf_kind_hf_f32, wf_kind_imports, wf_kind_index, wf_kind_locations, wf_kind_mixes,
    wf_kind_model_bf16, wf_kind_model_f16, wf_kind_model_f32, wf_kind_model_gguf, wf_kind_npy,
    wf_kind_rows, wf_kind_stats, wf_kind_stats_table, wf_kind_text;

const struct wf_kind wf_kind_views = WF_DIRECTORY(
    "views", &wf_kind_checksums, &wf_kind_mixes, &wf_kind_heatmap, &wf_kind_hf_bf16,
    &wf_kind_hf_f16, &wf_kind_hf_f32, &wf_kind_imports, &wf_kind_index, &wf_kind_locations,
    &wf_kind_model_bf16, &wf_kind_model_f16, &wf_kind_model_f32, &wf_kind_model_gguf, &wf_kind_npy,
    &wf_kind_rows, &wf_kind_stats, &wf_kind_stats_table, &wf_kind_text);
