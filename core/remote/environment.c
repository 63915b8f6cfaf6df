#include "core/remote/environment.h"

#include "core/base/text.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_FILE_BYTES WF_MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *wf_env_checked(struct wf_env *env, const char *text)
{
    if (!text && !env->failed)
        env->failed = !wf_fail_memory(env->error);
    return text ? text : "";
}

const char *wf_env_copy(struct wf_env *env, struct wf_str text)
{
    return wf_env_checked(env, wf_arena_copy(env->arena, text.data, text.bytes));
}

const char *wf_env_first_variable(struct wf_env *env, const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        struct wf_str trimmed = wf_str_trim(wf_str_of(value ? value : ""));
        if (trimmed.bytes > 0)
            return wf_env_copy(env, trimmed);
    }
    return "";
}

/* A variable that is not set stays as it is written. */
static const char *expand_variables(struct wf_env *env, const char *path)
{
    const char *done = "";
    for (const char *dollar; (dollar = strchr(path, '$'));) {
        bool has_braces = dollar[1] == '{' && strchr(dollar, '}');
        struct wf_str name = {dollar + 1 + has_braces, 0};
        while (has_braces
                   ? name.data[name.bytes] != '}'
                   : wf_is_letter_or_digit(name.data[name.bytes]) || name.data[name.bytes] == '_')
            name.bytes++;
        const char *end = name.data + name.bytes + has_braces;
        const char *value = getenv(wf_env_copy(env, name));
        done = wf_env_printf(env, "%s%.*s%s", done, (int)((value ? dollar : end) - path), path,
                             value ? value : "");
        path = end;
    }
    return wf_env_printf(env, "%s%s", done, path);
}

static const char *expand_home(struct wf_env *env, const char *path)
{
    if (*path != '~')
        return path;
    const char *rest = path + strcspn(path, "/");
    const char *name = wf_env_copy(env, (struct wf_str){path + 1, (size_t)(rest - path - 1)});
    const char *home = *name ? "" : wf_env_variable(env, "HOME");
    struct passwd entry;
    struct passwd *user = NULL;
    char strings[16 * WF_KIB];
    if (*name)
        getpwnam_r(name, &entry, strings, sizeof strings, &user);
    else if (!*home) /* systemd gives a mount no HOME. */
        getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user);
    return user || *home ? wf_env_printf(env, "%s%s", user ? user->pw_dir : home, rest) : path;
}

const char *wf_env_path(struct wf_env *env, const char *variable, const char *fallback)
{
    const char *path = getenv(variable) ? wf_env_variable(env, variable) : fallback;
    return expand_home(env, expand_variables(env, path));
}

const char *wf_env_absolute(struct wf_env *env, const char *path)
{
    path = expand_home(env, path);
    if (!*path || *path == '/')
        return path;
    char folder[PATH_MAX];
    struct wf_error ignored;
    struct wf_store *local = wf_local_store_open(".", NULL, &ignored);
    bool is_found = local && local->ops->resolve(".", folder, &ignored);
    wf_store_close(local);
    return is_found ? wf_env_printf(env, "%s/%s", folder, path) : path;
}

const char *wf_env_base_url(struct wf_env *env, const char *url)
{
    if (strpbrk(url, "@?#") && !env->failed)
        env->failed = !wf_fail(env->error, "an endpoint may have no login or query");
    struct wf_str base = wf_str_of(url);
    while (wf_str_strip_suffix(&base, "/"))
        continue;
    return wf_env_copy(env, base);
}

static const char *read_text(struct wf_env *env, const struct wf_source *file)
{
    if (file->bytes > MAX_FILE_BYTES) {
        wf_error_set(env->error, "%s: over the limit of %zu bytes", file->path, MAX_FILE_BYTES);
        return NULL;
    }
    size_t bytes = (size_t)file->bytes;
    char *text = wf_arena_alloc(env->arena, bytes + 1, 1);
    if (!text)
        return wf_env_checked(env, NULL);
    if (wf_source_read(file, 0, bytes, text, NULL, env->error))
        return wf_str_starts_with(wf_str_of(text), BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK)
                                                                    : text;
    wf_error_prefix(env->error, "%s", file->path);
    return NULL;
}

const char *wf_env_file(struct wf_env *env, const char *path)
{
    if (env->failed || !*path)
        return "";
    struct wf_store *local = wf_local_store_open(path, NULL, env->error);
    struct wf_source *file = local ? wf_store_open_file(local, path, env->error) : NULL;
    int code = file ? 0 : env->error->code;
    /* People set such a path to /dev/null to disable the file. */
    bool is_absent = code == ENOENT || code == ENOTDIR || code == EBADMSG;
    const char *text = file ? read_text(env, file) : NULL;
    wf_source_close(file);
    wf_store_close(local);
    env->failed |= !text && !is_absent;
    return text ? text : "";
}

const char *wf_env_bearer(struct wf_env *env, const char *token)
{
    token = wf_env_copy(env, wf_str_trim(wf_str_of(token)));
    wf_env_check_header(env, token, "the Hugging Face token");
    return *token && !env->failed ? wf_env_printf(env, "Authorization: Bearer %s", token) : NULL;
}

void wf_env_check_header(struct wf_env *env, const char *value, const char *what)
{
    for (; *value && !env->failed; value++)
        if (*value <= ' ' || *value > '~')
            env->failed = !wf_fail(env->error,
                                   "%s holds a space, a line break or another odd character", what);
}
