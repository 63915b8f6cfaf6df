#include "core/derive/names/names.h"

#include "core/derive/names/naming.h"

static bool rename_gguf(struct wf_model *model, struct wf_error *error)
{
    for (uint32_t i = 0; i < model->base->tensor_count; i++)
        if (!wf_model_carry(model, model->base->tensors[i], error))
            return false;
    struct wf_error why;
    wf_error_set(&why, "no Hugging Face names are known for this architecture");
    return wf_naming_give_up(model, &why, error);
}

static const struct wf_naming wf_naming_gguf = {"gguf", rename_gguf};

static const struct wf_naming *const namings[] = {
    &wf_naming_gguf,
};

static const struct wf_naming *naming_of(const struct wf_model *model)
{
    for (size_t i = 0; i < WF_COUNT(namings); i++)
        if (strcmp(model->format, namings[i]->format) == 0)
            return namings[i];
    return NULL;
}

bool wf_names_differ(const struct wf_model *model)
{
    return !model->is_renamed && naming_of(model);
}

struct wf_model *wf_names_hf(const struct wf_model *model, struct wf_error *error)
{
    struct wf_model *renamed = wf_model_derive(model, error);
    if (renamed && naming_of(model)->rename(renamed, error) && wf_model_finish(renamed, error)) {
        renamed->is_renamed = true;
        return renamed;
    }
    wf_model_close(renamed);
    return NULL;
}
