#include "core/assemble/placeholders.h"

#include "core/dtypes/dtype.h"

#define CAUSE "since it was saved under DeepSpeed ZeRO-3 without gathering the parameters"

static bool is_placeholder(const struct wf_tensor *tensor)
{
    return tensor->elements == 0 && tensor->rank == 1 && tensor->dtype &&
           tensor->dtype->number == WF_NUMBER_FLOAT;
}

/* Ordinary models have empty buffers too, but no empty weight. */
bool wf_placeholders_are_in(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (is_placeholder(model->tensors[i]) &&
            wf_str_ends_with(model->tensors[i]->name.stored, ".weight"))
            return true;
    return false;
}

void wf_placeholders_mark(struct wf_model *model, bool stored)
{
    if (!wf_placeholders_are_in(model))
        return;

    struct wf_name_list names = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (is_placeholder(tensor)) {
            wf_name_list_add(&names, WF_ESCAPED(tensor->name.stored));
            tensor->has_f32 &= stored;
            wf_warnings_add_obstacle(&model->warnings, WF_INCOMPLETE, tensor->name.stored, NULL);
            wf_warnings_add_obstacle(&model->warnings, WF_NO_CONVERSION, tensor->name.stored,
                                     "it holds no weights, only tensors of shape [0], " CAUSE);
        }
    }
    wf_model_warn(model, model->sources[0]->path,
                  "it holds no weights for these tensors, whose shape is [0], " CAUSE ": %s",
                  names.text);
}
