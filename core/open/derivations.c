#include "core/open/derivations.h"

#include "core/derive/difference.h"
#include "core/derive/names/names.h"
#include "core/model/derived.h"
#include "core/open/open.h"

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

static bool apply_minus(struct wf_model **model, const struct wf_open_options *options,
                        struct wf_error *error)
{
    if (!options->minus)
        return true;
    struct wf_model *base = wf_model_open(options->minus, options, error);
    if (!base || !apply_names(&base, options, error))
        return replace(model, NULL);
    wf_model_own(*model, base);
    return replace(model, wf_difference(*model, base, options->names == WF_NAMES_STORED, error));
}

struct wf_model *wf_apply_derivations(struct wf_model *model, const struct wf_open_options *options,
                                      struct wf_error *error)
{
    bool ok = model && apply_names(&model, options, error) && apply_minus(&model, options, error);
    return ok ? model : NULL;
}
