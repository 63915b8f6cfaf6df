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

/* Objects stay whole: a tokenizer's added tokens would be thousands of keys. */
static bool add_members(struct wf_search *search, const struct wf_side_files *files,
                        const char *prefix, const char *stem)
{
    const struct wf_json *object;
    const char *file = wf_search_printf(search, "%s.json", stem);
    if (!file || !wf_side_file_load(files, file, &object, search->error))
        return false;

    struct wf_buffer name = {0};
    bool ok = true;
    for (const struct wf_json *member = wf_json_first(object); member && ok;
         member = wf_json_next(member)) {
        name.bytes = 0;
        wf_buffer_printf(&name, "%s%s.", prefix, stem);
        wf_buffer_add(&name, wf_json_name(member).data, wf_json_name(member).bytes);
        ok = name.failed ? wf_fail_memory(search->error)
                         : wf_json_add_key(search->model, (struct wf_str){name.data, name.bytes},
                                           member, search->error);
    }
    wf_buffer_free(&name);
    return ok;
}

static bool add_chat_template(struct wf_search *search, const struct wf_side_files *files,
                              const char *prefix)
{
    const struct wf_str *text;
    if (!wf_side_file_load_text(files, "chat_template.jinja", &text, search->error))
        return false;
    if (!text)
        return true;
    struct wf_arena *arena = &search->model->arena;
    const char *name = wf_arena_printf(arena, "%schat_template", prefix);
    struct wf_value value = {
        .type = WF_STRING, .string = {wf_arena_copy(arena, text->data, text->bytes), text->bytes}};
    if (!name || !value.string.data)
        return wf_fail_memory(search->error);
    return wf_model_add_key(search->model, wf_str_of(name), value, search->error);
}

bool wf_config_add_side_files(struct wf_search *search, const char *folder, const char *prefix)
{
    static const char *const stems[] = {"generation_config", "tokenizer_config", "adapter_config",
                                        "params"};
    struct wf_side_files files = {.store = search->store,
                                  .folder = folder,
                                  .arena = &search->scratch,
                                  .notes = search->model};
    for (size_t i = 0; i < WF_COUNT(stems); i++)
        if (!add_members(search, &files, prefix, stems[i]))
            return false;
    return add_chat_template(search, &files, prefix);
}
