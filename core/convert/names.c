#include "core/convert/names.h"

#include "core/convert/gguf.h"
#include "core/convert/naming.h"

static bool rename_gguf(struct wf_model *model, struct wf_error *error)
{
    return wf_rename_gguf(model, NULL, error);
}

static const struct wf_naming wf_naming_gguf = {"gguf", rename_gguf};

extern const struct wf_naming wf_naming_onnx;

static const struct wf_naming *const namings[] = {
    &wf_naming_gguf,
    &wf_naming_onnx,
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

static struct wf_model *finish(struct wf_model *renamed, bool ok, struct wf_error *error)
{
    if (ok && wf_model_finish(renamed, error)) {
        renamed->is_renamed = true;
        return renamed;
    }
    wf_model_close(renamed);
    return NULL;
}

struct wf_model *wf_names_hf(const struct wf_model *model, struct wf_error *error)
{
    struct wf_model *renamed = wf_model_derive(model, error);
    return finish(renamed, renamed && naming_of(model)->rename(renamed, error), error);
}

struct wf_model *wf_names_hf_like(const struct wf_model *model, const struct wf_model *like,
                                  struct wf_error *error)
{
    struct wf_model *renamed = wf_model_derive(model, error);
    return finish(renamed, renamed && wf_rename_gguf(renamed, like, error), error);
}
