#include "core/open/config.h"

#include "core/json/keys.h"

static struct wf_str architecture_in(const struct wf_json *config)
{
    struct wf_str name = wf_json_string(wf_json_get(config, "model_type"));
    if (name.bytes == 0)
        name = wf_json_string(wf_json_at(wf_json_get(config, "architectures"), 0));
    if (name.bytes == 0)
        name = wf_json_string(wf_json_get(config, "_class_name"));
    return name;
}

bool wf_config_apply(struct wf_search *search, const struct wf_json *config, const char *prefix)
{
    struct wf_model *model = search->model;
    if (!config || !wf_json_first(config))
        return true;
    if (model->architecture.bytes == 0) {
        struct wf_str name = architecture_in(config);
        name.data = wf_search_checked(search, wf_arena_copy(&model->arena, name.data, name.bytes));
        if (!name.data)
            return false;
        model->architecture = name;
    }
    const char *root = wf_search_printf(search, "%sconfig", prefix);
    return root && wf_json_add_keys(model, wf_str_of(root), config, search->error);
}
