#include "core/remote/settings.h"

#include "core/json/json.h"

#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_FILE_BYTES WF_MIB

struct wf_str wf_text_trim(struct wf_str text)
{
    while (text.bytes > 0 && isspace((unsigned char)text.data[0]))
        text = (struct wf_str){text.data + 1, text.bytes - 1};
    while (text.bytes > 0 && isspace((unsigned char)text.data[text.bytes - 1]))
        text.bytes--;
    return text;
}

const char *wf_settings_checked(struct wf_settings *settings, const char *text)
{
    if (!text && !settings->failed)
        settings->failed = !wf_fail_memory(settings->error);
    return text ? text : "";
}

const char *wf_settings_copy(struct wf_settings *settings, struct wf_str text)
{
    return wf_settings_checked(settings, wf_arena_copy(settings->arena, text.data, text.bytes));
}

const char *wf_settings_first_variable(struct wf_settings *settings, const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        struct wf_str trimmed = wf_text_trim(wf_str_of(value ? value : ""));
        if (trimmed.bytes > 0)
            return wf_settings_copy(settings, trimmed);
    }
    return "";
}

const char *wf_settings_path(struct wf_settings *settings, const char *variable,
                             const char *fallback)
{
    const char *path = wf_settings_variable(settings, variable);
    path = *path ? path : fallback;
    if (!wf_str_starts_with(wf_str_of(path), "~/"))
        return path;
    /* systemd gives a mount no HOME. */
    const char *home = wf_settings_variable(settings, "HOME");
    const struct passwd *user = *home ? NULL : getpwuid(geteuid());
    return wf_settings_printf(settings, "%s%s", user ? user->pw_dir : home, path + 1);
}

const char *wf_settings_real_path(struct wf_settings *settings, const char *variable)
{
    const char *path = wf_settings_path(settings, variable, "");
    if (!*path)
        return NULL;
    char real[PATH_MAX];
    struct wf_error left_for_its_use;
    struct wf_store *local = wf_local_store_open(path, NULL, &left_for_its_use);
    bool is_found = local && local->ops->resolve(path, real, &left_for_its_use);
    wf_store_close(local);
    return is_found ? wf_settings_copy(settings, wf_str_of(real)) : path;
}

const char *wf_settings_base_url(struct wf_settings *settings, const char *url)
{
    if (strpbrk(url, "@?#") && !settings->failed)
        settings->failed = !wf_fail(settings->error, "an endpoint may have no login or query");
    struct wf_str base = wf_str_of(url);
    while (wf_str_strip_suffix(&base, "/"))
        continue;
    return wf_settings_copy(settings, base);
}

static const char *read_text(struct wf_settings *settings, const struct wf_source *file)
{
    if (file->bytes > MAX_FILE_BYTES) {
        wf_error_set(settings->error, "%s: over the limit of %zu bytes", file->path,
                     MAX_FILE_BYTES);
        return NULL;
    }
    size_t bytes = (size_t)file->bytes;
    char *text = wf_arena_alloc(settings->arena, bytes + 1, 1);
    if (!text)
        return wf_settings_checked(settings, NULL);
    if (wf_source_read(file, 0, bytes, text, NULL, settings->error))
        return wf_settings_copy(settings, wf_text_trim(wf_json_skip_lead(wf_str_of(text))));
    wf_error_prefix(settings->error, "%s", file->path);
    return NULL;
}

const char *wf_settings_file(struct wf_settings *settings, const char *path)
{
    if (settings->failed)
        return "";
    struct wf_store *local = wf_local_store_open(path, NULL, settings->error);
    struct wf_source *file = local ? wf_store_open_file(local, path, settings->error) : NULL;
    int code = file ? 0 : settings->error->code;
    /* People set such a path to /dev/null to do without the file. */
    bool is_absent = code == ENOENT || code == ENOTDIR || code == EBADMSG;
    const char *text = file ? read_text(settings, file) : NULL;
    wf_source_close(file);
    wf_store_close(local);
    settings->failed |= !text && !is_absent;
    return text ? text : "";
}

void wf_settings_check_header(struct wf_settings *settings, const char *value, const char *what)
{
    for (; *value && !settings->failed; value++)
        if (!isgraph((unsigned char)*value))
            settings->failed = !wf_fail(
                settings->error, "%s holds a space, a line break or another odd character", what);
}
