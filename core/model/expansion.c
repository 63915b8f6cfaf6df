#include "core/model/expansion.h"

#include "core/base/map.h"

#define FREE_BYTES (256 * WF_MIB)
#define MAX_RATIO 256 /* room for a layer that a deep model repeats */
#define LIMIT "the limit on expansion, 256 MiB and 256 times the size of the file"

/*
 * What a member unpacks to counts as it is, and once more for a view of it. A file counts once,
 * however many links and spellings lead to it.
 */
static bool find_allowance(const struct wf_model *model, double *bytes, struct wf_error *error)
{
    struct wf_map counted = {0};
    bool ok = true;
    *bytes = FREE_BYTES;
    for (uint32_t i = 0; ok && i < model->source_count; i++) {
        struct wf_source *file = model->sources[i];
        struct wf_str identity = {(const char *)file->identity, sizeof file->identity};
        if (file->identity[1] != 0 && wf_map_get(&counted, identity))
            continue;
        ok = model->source_count == 1 || wf_map_put(&counted, identity, file) ||
             wf_fail_memory(error);
        for (const struct wf_source *each = file; each; each = each->next)
            *bytes += (double)each->bytes * (each->file ? 2 : MAX_RATIO);
    }
    wf_map_free(&counted);
    return ok;
}

static bool is_deflated(const struct wf_tensor *tensor)
{
    return tensor->source && tensor->source->seek_bytes > 0;
}

/* How much is inflated to reach the tensor, from an access point or the end of the last one. */
static uint64_t seek_cost(const struct wf_tensor *tensor, const struct wf_tensor *last)
{
    if (!is_deflated(tensor))
        return 0;
    uint64_t cost = tensor->offset % tensor->source->seek_bytes;
    if (!last || last->source != tensor->source || tensor->offset < last->offset + last->raw_bytes)
        return cost;
    return wf_min(cost, tensor->offset - last->offset - last->raw_bytes);
}

static double cost_of(const struct wf_tensor *tensor, const struct wf_tensor *last)
{
    /* A step that turns codes into floats does not make a model count for more. */
    uint64_t bytes = tensor->raw_bytes;
    for (const struct wf_tensor *origin = tensor->origin; origin; origin = origin->origin)
        bytes = wf_min(bytes, origin->raw_bytes);
    return (double)bytes + (double)tensor->wasted_bytes + (double)seek_cost(tensor, last);
}

bool wf_model_limit_expansion(struct wf_model *model, struct wf_error *error)
{
    double left;
    if (!find_allowance(model, &left, error))
        return false;
    struct wf_name_list names = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (tensor->unreadable || tensor->oversized)
            continue;
        double cost = cost_of(tensor, i > 0 ? model->tensors[i - 1] : NULL);
        tensor->oversized = cost > left;
        if (tensor->oversized)
            wf_name_list_add(&names, WF_ESCAPED(tensor->name.stored));
        else
            left -= cost;
        if (wf_tensor_is_too_scattered(tensor))
            wf_model_forbid_conversion(model, "its tensors pass " LIMIT);
    }
    if (names.count > 0)
        wf_model_warn(model, model->sources[0]->path,
                      "by their strides or by sharing bytes, tensors pass " LIMIT
                      "; these have no statistics or checksums, and cannot be compared: %s",
                      names.text);
    return true;
}

bool wf_tensor_is_too_scattered(const struct wf_tensor *tensor)
{
    return tensor->oversized && (is_deflated(tensor) || tensor->wasted_bytes > 0);
}

bool wf_tensor_check_expansion(const struct wf_tensor *tensor, struct wf_error *error)
{
    return !tensor || !tensor->oversized ||
           wf_fail(error, "tensor %s passes " LIMIT, WF_ESCAPED(tensor->name.stored));
}
