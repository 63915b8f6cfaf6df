#include "core/open/derivations.h"

#include "core/derive/names/names.h"
#include "core/model/derived.h"

/* Puts `derived` in the place of its base. NULL stands for a failure. */
static bool replace(struct wf_model **model, struct wf_model *derived)
{
    if (derived)
        wf_model_own(derived, *model);
    else
        wf_model_close(*model);
    *model = derived;
    return derived != NULL;
}

static bool apply_names(struct wf_model **model, const struct wf_open_options *options,
                        struct wf_error *error)
{
    return options->names != WF_NAMES_HF || !wf_names_differ(*model) ||
           replace(model, wf_names_hf(*model, error));
}

struct wf_model *wf_apply_derivations(struct wf_model *model, const struct wf_open_options *options,
                                      struct wf_error *error)
{
    return apply_names(&model, options, error) ? model : NULL;
}
