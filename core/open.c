#include "core/open.h"

#include "core/formats/format.h"

static bool load(struct wf_model *model, const char *path, const struct wf_open_options *options,
                 struct wf_error *error)
{
    struct wf_source *source = wf_model_add_source(model, path, error);
    if (!source)
        return false;
    const struct wf_format *format = wf_format_of(source, error);
    if (!format || !format->load(model, source, options, error) || !wf_model_finish(model, error))
        return wf_fail_in(error, "%s", path);
    return true;
}

struct wf_model *wf_model_open(const char *path, const struct wf_open_options *options,
                               struct wf_error *error)
{
    struct wf_model *model = wf_model_new(error);
    if (model && load(model, path, options, error))
        return model;
    wf_model_close(model);
    return NULL;
}
