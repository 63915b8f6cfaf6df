#include "core/open/derivations.h"

#include "core/combine/difference.h"
#include "core/convert/names.h"
#include "core/model/derived.h"
#include "core/open/open.h"
#include "core/remote/source.h"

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

static bool apply_loras(struct wf_context *context, struct wf_model **model,
                        const struct wf_open_options *options, struct wf_error *error)
{
    struct wf_open_options whole = *options; /* an adapter needs its config and its values */
    whole.single = whole.stored = false;
    whole.as_adapter = true;
    struct wf_lora loras[WF_MAX_ADAPTERS];
    for (size_t i = 0; i < options->lora_count; i++) {
        struct wf_model *adapter = wf_model_open(context, options->loras[i].path, &whole, error);
        if (!adapter)
            return replace(model, NULL);
        wf_model_own(*model, adapter);
        loras[i] = (struct wf_lora){adapter, options->loras[i].scale};
    }
    return options->lora_count == 0 ||
           replace(model, wf_lora_merge(*model, loras, options->lora_count, error));
}

static bool apply_minus(struct wf_context *context, struct wf_model **model,
                        const struct wf_open_options *options, struct wf_error *error)
{
    if (!options->minus)
        return true;
    struct wf_model *base = wf_model_open(context, options->minus, options, error);
    if (!base || !apply_names(&base, options, error))
        return replace(model, NULL);
    wf_model_own(*model, base);
    return replace(model, wf_difference(*model, base, options->names == WF_NAMES_STORED, error));
}

struct wf_model *wf_apply_derivations(struct wf_context *context, struct wf_model *model,
                                      const struct wf_open_options *options, struct wf_error *error)
{
    bool ok = model && apply_names(&model, options, error) &&
              apply_loras(context, &model, options, error) &&
              apply_minus(context, &model, options, error);
    if (ok && !wf_remote_plan(model, error))
        ok = replace(&model, NULL);
    return ok ? model : NULL;
}
