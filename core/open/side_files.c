#include "core/open/side_files.h"

#include "core/json/keys.h"

void wf_side_files_expect(struct wf_search *search, const char *folder)
{
    const char *names[WF_MAX_SIDE_FILE_KINDS + 1] = {0};
    const struct wf_side_file_kind *kind;
    for (size_t i = 0, count = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (kind->reading != WF_SIDE_UNREAD)
            names[count++] = kind->name;
    wf_search_expect(search, folder, names);
}

struct wf_str wf_config_architecture(const struct wf_json *config)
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
        struct wf_str name = wf_config_architecture(config);
        name.data = wf_search_checked(search, wf_arena_copy(&model->arena, name.data, name.bytes));
        if (!name.data)
            return false;
        model->architecture = name;
    }
    const char *root = wf_search_printf(search, "%sconfig", prefix);
    return root && wf_json_add_keys(model, wf_str_of(root), config, search->error);
}

/* Objects stay whole: a tokenizer's added tokens would be thousands of keys. */
bool wf_side_file_add_members(struct wf_model *model, const struct wf_side_file_kind *kind,
                              const struct wf_json *object, const char *prefix,
                              struct wf_error *error)
{
    struct wf_buffer name = {0};
    bool ok = true;
    for (const struct wf_json *member = wf_json_first(object); member && ok;
         member = wf_json_next(member)) {
        name.bytes = 0;
        wf_buffer_printf(&name, "%s%s", prefix, kind->key);
        wf_buffer_add(&name, wf_json_name(member).data, wf_json_name(member).bytes);
        ok = name.failed
                 ? wf_fail_memory(error)
                 : wf_json_add_key(model, (struct wf_str){name.data, name.bytes}, member, error);
    }
    wf_buffer_free(&name);
    return ok;
}

static bool add_members(struct wf_search *search, const struct wf_side_files *files,
                        const struct wf_side_file_kind *kind, const char *prefix)
{
    const struct wf_json *object;
    return wf_side_file_load(files, kind->name, &object, search->error) &&
           wf_side_file_add_members(search->model, kind, object, prefix, search->error);
}

static bool add_text(struct wf_search *search, const struct wf_side_files *files,
                     const struct wf_side_file_kind *kind, const char *prefix)
{
    const struct wf_str *text;
    if (!wf_side_file_load_text(files, kind->name, &text, search->error))
        return false;
    if (!text)
        return true;
    struct wf_model *model = search->model;
    const char *name = wf_model_printf(model, search->error, "%s%s", prefix, kind->key);
    struct wf_str copy = {wf_model_copy(model, text->data, text->bytes, search->error),
                          text->bytes};
    return name && copy.data &&
           wf_model_add_key(model, wf_str_of(name), (struct wf_value){WF_STRING, .string = copy},
                            search->error);
}

bool wf_side_files_add_keys(struct wf_search *search, const struct wf_file_set *set,
                            const char *prefix)
{
    struct wf_side_files files = {search->store, set->folder, &search->scratch, search->model,
                                  set->paths[0]};
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if ((kind->reading == WF_SIDE_MEMBERS && !add_members(search, &files, kind, prefix)) ||
            (kind->reading == WF_SIDE_TEXT && !add_text(search, &files, kind, prefix)))
            return false;
    return true;
}
