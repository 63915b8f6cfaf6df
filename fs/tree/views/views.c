#include "fs/tree/views/views.h"

#include <stdlib.h>

static const struct wf_kind *const children[] = {
    &wf_kind_checksums,   &wf_kind_heatmap,
    &wf_kind_locations,   &wf_kind_model_bf16,
    &wf_kind_model_f32,   &wf_kind_model_gguf,
    &wf_kind_npy,         &wf_kind_stats,
    &wf_kind_stats_table, NULL,
};

const struct wf_kind wf_kind_views = {.name = "views", .children = children};

bool wf_item_has_f32(const struct wf_tree *tree, uint32_t item)
{
    return tree->model->tensors[item]->has_f32;
}

bool wf_header_size(struct wf_tree *tree, wf_render *render, uint32_t item, _Atomic uint64_t *known,
                    uint64_t *bytes, struct wf_error *error)
{
    *bytes = *known;
    if (*bytes > 0)
        return true;
    if (!wf_text_size(tree, render, item, bytes, error))
        return false;
    *known = *bytes;
    return true;
}

static void warn_absent(struct wf_tree *tree, const char *view, struct wf_error *why)
{
    wf_error_prefix(why, "%s: no views/%s", tree->model->sources[0]->path, view);
    wf_buffer_printf(&tree->warnings, "%s\n", why->text);
}

bool wf_views_open(struct wf_tree *tree, struct wf_error *error)
{
    struct wf_views *views = tree->views = calloc(1, sizeof *views);
    if (!views)
        return wf_fail_memory(error);
    wf_results_init(&views->checksums, tree);
    wf_results_init(&views->statistics, tree);
    wf_results_init(&views->histograms, tree);
    wf_results_init(&views->pictures, tree);
    views->pool = wf_pool_new(tree->decoder, error);
    if (!views->pool)
        return false;

    struct wf_error why;
    views->has_safetensors = wf_fits_safetensors(tree, &why);
    if (!views->has_safetensors)
        warn_absent(tree, "model.*.safetensors", &why);
    if (strcmp(tree->model->format, "gguf") == 0) {
        views->has_gguf = wf_fits_gguf(tree->model, &why);
        if (!views->has_gguf)
            warn_absent(tree, wf_kind_model_gguf.name, &why);
    }
    return !tree->warnings.failed || wf_fail_memory(error);
}

void wf_views_close(struct wf_views *views)
{
    if (!views)
        return;
    wf_results_destroy(&views->checksums);
    wf_results_destroy(&views->statistics);
    wf_results_destroy(&views->histograms);
    wf_results_destroy(&views->pictures);
    wf_pool_free(views->pool);

    wf_parts_free(&views->checksum_rows);
    wf_parts_free(&views->statistics_rows);
    for (size_t i = 0; i < WF_PRECISION_COUNT; i++)
        wf_parts_free(&views->safetensors_data[i]);
    wf_parts_free(&views->gguf_data);
    free(views->gguf_plan);
    free(views);
}
