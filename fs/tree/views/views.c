#include "fs/tree/views/views.h"

#include <stdlib.h>

static const struct wf_kind *const views[] = {
    &wf_kind_checksums,   &wf_kind_heatmap,
    &wf_kind_locations,   &wf_kind_model_bf16,
    &wf_kind_model_f32,   &wf_kind_model_gguf,
    &wf_kind_npy,         &wf_kind_stats,
    &wf_kind_stats_table, NULL,
};

const struct wf_kind wf_kind_views = {.name = "views", .children = views};

bool wf_item_has_f32(const struct wf_tree *tree, uint32_t item)
{
    return tree->model->tensors[item]->has_f32;
}

static void warn_absent(struct wf_tree *tree, const char *view, struct wf_error *why)
{
    wf_error_prefix(why, "%s: no views/%s", tree->model->sources[0]->path, view);
    wf_buffer_printf(&tree->warnings, "%s\n", why->text);
}

bool wf_views_open(struct wf_tree *tree, struct wf_error *error)
{
    struct wf_views *state = tree->views = calloc(1, sizeof *state);
    if (!state)
        return wf_fail_memory(error);
    wf_results_init(&state->checksums, tree);
    wf_results_init(&state->statistics, tree);
    wf_results_init(&state->histograms, tree);
    wf_results_init(&state->pictures, tree);
    state->pool = wf_pool_new(tree->decoder, error);
    if (!state->pool)
        return false;

    struct wf_error why;
    state->has_safetensors = wf_fits_safetensors(tree, &why);
    if (!state->has_safetensors)
        warn_absent(tree, "model.*.safetensors", &why);
    if (strcmp(tree->model->format, "gguf") == 0) {
        state->has_gguf = wf_fits_gguf(tree->model, &why);
        if (!state->has_gguf)
            warn_absent(tree, wf_kind_model_gguf.name, &why);
    }
    return !tree->warnings.failed || wf_fail_memory(error);
}

void wf_views_close(struct wf_views *state)
{
    if (!state)
        return;
    wf_results_destroy(&state->checksums);
    wf_results_destroy(&state->statistics);
    wf_results_destroy(&state->histograms);
    wf_results_destroy(&state->pictures);
    wf_pool_free(state->pool);

    wf_parts_free(&state->checksum_rows);
    wf_parts_free(&state->statistics_rows);
    for (size_t i = 0; i < WF_PRECISION_COUNT; i++)
        wf_parts_free(&state->safetensors_data[i]);
    wf_parts_free(&state->gguf_data);
    free(state->gguf_plan);
    free(state);
}
