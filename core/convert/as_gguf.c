/* The way from any model to one with GGUF's names and keys. */
#include "core/convert/quantize.h"
#include "core/model/derived.h"

struct wf_model *wf_as_gguf(const struct wf_model *model, struct wf_error *error)
{
    if (model->naming == WF_NAMING_HF && model->base && model->base->naming == WF_NAMING_GGUF)
        model = model->base; /* it was only renamed */
    if (model->warnings.why_no_conversion)
        wf_error_set(error, "%s", model->warnings.why_no_conversion);
    else if (model->naming != WF_NAMING_GGUF)
        wf_error_set(error, "it needs a GGUF");
    else
        return wf_model_retain(model);
    return NULL;
}
