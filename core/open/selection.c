#include "core/open/selection.h"

#include "core/base/text.h"
#include "core/model/derived.h"

static bool matches(const struct wf_open_options *options, enum wf_step_kind kind,
                    const char *const *names, size_t count)
{
    WF_EACH_STEP(step, options, kind)
        for (size_t i = 0; i < count; i++)
            if (wf_glob_matches(step->value, names[i], 0))
                return true;
    return false;
}

bool wf_is_selected(const struct wf_open_options *options, const char *const *names, size_t count)
{
    return (!wf_step_next(options, WF_STEP_ONLY, NULL) ||
            matches(options, WF_STEP_ONLY, names, count)) &&
           !matches(options, WF_STEP_EXCLUDE, names, count);
}

/* The pieces of a quantized weight go by its name too. */
static bool is_kept(const struct wf_open_options *options, const struct wf_tensor *tensor)
{
    const struct wf_tensor *weight = tensor->part_of;
    const char *names[] = {tensor->name.shown, weight ? weight->name.shown : NULL};
    return wf_is_selected(options, names, weight ? 2 : 1);
}

/* Lists the chosen tensors in the order of the files. */
static bool list_kept(struct wf_model *model, const struct wf_open_options *options,
                      struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_tensor **kept = wf_model_alloc(model, base->tensor_count, sizeof *kept, error);
    if (!kept)
        return false;
    for (uint32_t i = 0; i < base->tensor_count; i++)
        if (is_kept(options, base->tensors[i]))
            kept[base->tensors[i]->sequence] = base->tensors[i];
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        if (!kept[i])
            continue;
        struct wf_tensor *tensor = wf_model_inherit(model, kept[i], error);
        if (!tensor)
            return false;
        /* Finishing would drop a piece that was asked for without its weight. */
        const struct wf_tensor *weight = kept[i]->part_of;
        if (weight && !kept[weight->sequence])
            tensor->part_of = weight;
    }
    return true;
}

struct wf_model *wf_apply_selection(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    if (!wf_has_selection(pipeline->options))
        return wf_model_retain(model);
    uint32_t count = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        count += is_kept(pipeline->options, model->tensors[i]);
    if (count == 0) {
        wf_error_set(error, "%s: --only and --exclude leave no tensor", model->sources[0]->path);
        return NULL;
    }
    if (count == model->tensor_count)
        return wf_model_retain(model);

    struct wf_model *part = wf_model_derive(model, error);
    if (part && list_kept(part, pipeline->options, error) && wf_model_finish(part, error)) {
        wf_model_forbid_conversion(part, "--only or --exclude has left tensors out");
        return part;
    }
    wf_model_close(part);
    return NULL;
}
