#include "core/model/expansion.h"

#define FREE_BYTES (256 * WF_MIB)
#define MAX_RATIO 256 /* room for a layer that a deep model repeats */
#define LIMIT "the limit on expansion, 256 MiB and 256 times the size of the file"

/* What a member unpacks to counts as it is, and once more for a view of it. */
static double allowed_bytes(const struct wf_model *model)
{
    double bytes = FREE_BYTES;
    for (uint32_t i = 0; i < model->source_count; i++)
        for (const struct wf_source *each = model->sources[i]; each; each = each->next)
            bytes += (double)each->bytes * (each->file ? 2 : MAX_RATIO);
    return bytes;
}

void wf_model_limit_expansion(struct wf_model *model)
{
    double left = allowed_bytes(model);
    struct wf_name_list names = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (tensor->unreadable)
            continue;
        tensor->oversized = (double)tensor->raw_bytes > left;
        if (tensor->oversized)
            wf_name_list_add(&names, WF_ESCAPED(tensor->name.stored));
        else
            left -= (double)tensor->raw_bytes;
    }
    if (names.count > 0)
        wf_model_warn(model, model->sources[0]->path,
                      "by their strides or by sharing bytes, tensors pass " LIMIT
                      "; these have no statistics or checksums, and cannot be compared: %s",
                      names.text);
}

bool wf_tensor_check_expansion(const struct wf_tensor *tensor, struct wf_error *error)
{
    return !tensor || !tensor->oversized ||
           wf_fail(error, "tensor %s passes " LIMIT, WF_ESCAPED(tensor->name.stored));
}
