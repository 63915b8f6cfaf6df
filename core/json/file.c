/* JSON files beside a model: indexes, configs and manifests. */
#include "core/json/json.h"

#include <stdlib.h>

/* Sets the code EBADMSG where the content is at fault. */
static const struct wf_json *parse_source(const struct wf_source *file, struct wf_arena *arena,
                                          struct wf_error *error)
{
    if (!wf_json_check_size(file->bytes, error)) {
        error->code = EBADMSG;
        return NULL;
    }
    char *text = malloc((size_t)file->bytes + 1);
    if (!text) {
        wf_error_set_memory(error);
        return NULL;
    }
    bool is_read = wf_source_read(file, 0, (size_t)file->bytes, text, error);
    const struct wf_json *root =
        is_read ? wf_json_parse((struct wf_str){text, (size_t)file->bytes}, arena, error) : NULL;
    free(text);
    if (wf_json_is_object(root))
        return root;
    if (root)
        wf_error_set(error, "the JSON is not an object");
    if (is_read && error->code != ENOMEM)
        error->code = EBADMSG;
    return NULL;
}

const struct wf_json *wf_json_parse_file(const char *path, struct wf_access *access,
                                         struct wf_arena *arena, struct wf_error *error)
{
    struct wf_source file = {.path = path};
    if (!wf_source_open(&file, error)) {
        if (file.status.st_mode != 0 && !S_ISREG(file.status.st_mode))
            error->code = EBADMSG;
        return NULL;
    }
    const struct wf_json *root = parse_source(&file, arena, error);
    if (root)
        wf_access_add(access, &file);
    else
        wf_error_prefix(error, "%s", path);
    wf_source_close(&file);
    return root;
}

bool wf_json_is_unusable(const struct wf_error *error)
{
    int code = error->code;
    return code == EBADMSG || code == EACCES || code == EPERM || code == ENOENT || code == ELOOP;
}

bool wf_json_load_config(struct wf_model *model, const char *folder, const char *name,
                         struct wf_arena *arena, const struct wf_json **config,
                         struct wf_error *error)
{
    *config = NULL;
    if (!folder)
        return true;
    const char *path = wf_arena_printf(arena, "%s/%s", folder, name);
    if (!path)
        return wf_fail_memory(error);
    struct stat status;
    if (lstat(path, &status) != 0 && errno == ENOENT)
        return true;

    *config = wf_json_parse_file(path, &model->access, arena, error);
    if (!*config && !wf_json_is_unusable(error))
        return false;
    if (!*config)
        wf_model_warn(model, error->text, "the file is ignored");
    return true;
}
