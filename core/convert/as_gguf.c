/* The way from any model to one with GGUF's names and keys. */
#include "core/base/text.h"
#include "core/convert/export/export.h"
#include "core/convert/family.h"
#include "core/convert/quantize.h"
#include "core/model/derived.h"

/* An adapter can untie a head, for which llama.cpp has no tensor in these architectures. */
static bool has_gained_unreadable_head(const struct wf_model *model)
{
    uint32_t index;
    return wf_is_among(model->architecture, WF_ALWAYS_TIED) && model->base &&
           wf_model_find_tensor(model, "output.weight", &index) &&
           !wf_model_find_tensor(model->base, "output.weight", &index);
}

struct wf_model *wf_as_gguf(const struct wf_model *model, struct wf_error *error)
{
    if (model->naming == WF_NAMING_HF && model->base && model->base->naming == WF_NAMING_GGUF)
        model = model->base; /* it was only renamed */
    if (model->warnings.why_no_conversion)
        wf_error_set(error, "%s", model->warnings.why_no_conversion);
    else if (model->config && !wf_model_is_gguf(model))
        return wf_export(model, error);
    else if (model->naming != WF_NAMING_GGUF)
        wf_error_set(error, "it needs a GGUF, or the folder of a checkpoint with a config.json");
    else if (has_gained_unreadable_head(model))
        wf_error_set(error,
                     "its head is no longer its embeddings, and llama.cpp always ties them in %s",
                     WF_ESCAPED(model->architecture));
    else
        return wf_model_retain(model);
    return NULL;
}
