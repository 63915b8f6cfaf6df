#include "core/json/file.h"

#include "core/io/member.h"

#include "core/io/bounds.h"

#include <limits.h>
#include <stdlib.h>

/* Parses a file's text into `arena`. If the text is at fault, the error's code is EBADMSG. */
typedef const void *parser(struct wf_str text, struct wf_arena *arena, struct wf_error *error);

static const void *parse_object(struct wf_str text, struct wf_arena *arena, struct wf_error *error)
{
    const struct wf_json *root = wf_json_parse(text, arena, error);
    if (wf_json_is_object(root))
        return root;
    if (root)
        wf_error_set(error, "the JSON is not an object");
    if (error->code != ENOMEM)
        error->code = EBADMSG;
    return NULL;
}

static const void *parse_text(struct wf_str text, struct wf_arena *arena, struct wf_error *error)
{
    struct wf_str *clean = wf_arena_alloc(arena, 1, sizeof *clean);
    char *kept = wf_arena_alloc(arena, text.bytes + 1, 1);
    if (!clean || !kept) {
        wf_error_set_memory(error);
        return NULL;
    }
    clean->data = kept;
    for (size_t i = wf_str_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0; i < text.bytes; i++)
        if (!wf_str_starts_with((struct wf_str){text.data + i, text.bytes - i}, "\r\n"))
            kept[clean->bytes++] = text.data[i];
    return clean;
}

static const void *parse_source(struct wf_source *file, parser *parse, struct wf_arena *arena,
                                struct wf_error *error)
{
    if (!wf_json_check_size(file->bytes, error)) {
        error->code = EBADMSG;
        return NULL;
    }
    char *text = wf_range_read((struct wf_range){file, 0, file->bytes}, error);
    const void *parsed =
        text ? parse((struct wf_str){text, (size_t)file->bytes}, arena, error) : NULL;
    free(text);
    return parsed;
}

static const void *parse_file(struct wf_store *store, const char *path, parser *parse,
                              struct wf_access *access, struct wf_arena *arena,
                              struct wf_error *error)
{
    struct wf_source *file = wf_store_open_file(store, path, error);
    if (!file)
        return NULL;
    const void *parsed = parse_source(file, parse, arena, error);
    if (parsed)
        wf_access_add(access, &file->access);
    else
        wf_error_prefix(error, "%s", path);
    wf_source_close(file);
    return parsed;
}

const struct wf_json *wf_json_parse_file(struct wf_store *store, const char *path,
                                         struct wf_access *access, struct wf_arena *arena,
                                         struct wf_error *error)
{
    return parse_file(store, path, parse_object, access, arena, error);
}

static bool load_side_file(const struct wf_side_files *files, const char *name, parser *parse,
                           const void **parsed, struct wf_error *error)
{
    *parsed = NULL;
    if (!files->folder)
        return true;
    const char *path = wf_arena_printf(files->arena, "%s/%s", files->folder, name);
    if (!path)
        return wf_fail_memory(error);
    enum wf_path_kind kind;
    char target[PATH_MAX];
    if (!files->store->ops->stat(files->store, path, &kind, error))
        return false;
    /* A dangling link is an unfinished download, so it gets a warning below. */
    if (kind == WF_PATH_MISSING && !wf_store_read_link(files->store, path, target))
        return true;

    if (wf_store_check_bounds(files->store, files->folder, files->weights, path, error))
        *parsed = parse_file(files->store, path, parse, &files->notes->access, files->arena, error);
    if (!*parsed && !wf_error_is_permanent(error))
        return false;
    if (!*parsed)
        wf_model_warn(files->notes, error->text, "the file is ignored");
    return true;
}

bool wf_side_file_load(const struct wf_side_files *files, const char *name,
                       const struct wf_json **object, struct wf_error *error)
{
    const void *parsed;
    bool ok = load_side_file(files, name, parse_object, &parsed, error);
    *object = parsed;
    return ok;
}

bool wf_side_file_load_text(const struct wf_side_files *files, const char *name,
                            const struct wf_str **text, struct wf_error *error)
{
    const void *parsed;
    bool ok = load_side_file(files, name, parse_text, &parsed, error);
    *text = parsed;
    return ok;
}
