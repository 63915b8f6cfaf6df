#include "core/json/file.h"

#include <limits.h>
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
    bool is_read = wf_source_read(file, 0, (size_t)file->bytes, text, NULL, error);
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

const struct wf_json *wf_json_parse_file(struct wf_store *store, const char *path,
                                         struct wf_access *access, struct wf_arena *arena,
                                         struct wf_error *error)
{
    struct wf_source *file = wf_store_open_file(store, path, error);
    if (!file)
        return NULL;
    const struct wf_json *root = parse_source(file, arena, error);
    if (root)
        wf_access_add(access, &file->access);
    else
        wf_error_prefix(error, "%s", path);
    wf_source_close(file);
    return root;
}

bool wf_side_file_load(const struct wf_side_files *files, const char *name,
                       const struct wf_json **object, struct wf_error *error)
{
    *object = NULL;
    if (!files->folder)
        return true;
    const char *path = wf_arena_printf(files->arena, "%s/%s", files->folder, name);
    if (!path)
        return wf_fail_memory(error);
    enum wf_path_kind kind;
    char target[PATH_MAX];
    if (!files->store->ops->stat(files->store, path, &kind, error))
        return false;
    /* A link to nothing is a download that has not finished, and worth a warning. */
    if (kind == WF_PATH_MISSING && !wf_store_read_link(files->store, path, target))
        return true;

    *object = wf_json_parse_file(files->store, path, &files->notes->access, files->arena, error);
    if (!*object && !wf_error_is_lasting(error))
        return false;
    if (!*object)
        wf_model_warn(files->notes, error->text, "the file is ignored");
    return true;
}
