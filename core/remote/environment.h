/* Reads tokens, keys and folders from environment variables and from small local files. */
#ifndef WF_ENVIRONMENT_H
#define WF_ENVIRONMENT_H

#include "core/base/arena.h"
#include "core/io/store.h"

/* Calls that take this keep their results in `arena`, and record the first failure in `error`. */
struct wf_env {
    struct wf_arena *arena;
    struct wf_error *error;
    bool failed;
};

/* Returns `text`, a fresh allocation. If that is NULL, it records the failure and returns "". */
const char *wf_env_checked(struct wf_env *env, const char *text);

#define wf_env_printf(env, ...) wf_env_checked(env, wf_arena_printf((env)->arena, __VA_ARGS__))

const char *wf_env_copy(struct wf_env *env, struct wf_str text);

/* Returns the trimmed value of the first of these variables that is not blank; else "". */
#define wf_env_variable(env, ...)                                                                  \
    wf_env_first_variable(env, (const char *const[]){__VA_ARGS__, NULL})
const char *wf_env_first_variable(struct wf_env *env, const char *const *names);

/*
 * Returns the path in that variable if it is set, even to nothing, or else `fallback`. As in
 * Python, $NAME, ${NAME}, "~" and "~USER" are expanded.
 */
const char *wf_env_path(struct wf_env *env, const char *variable, const char *fallback);

/* Makes a path absolute, since a daemon changes folder. Links stay, and so does "". */
const char *wf_env_absolute(struct wf_env *env, const char *path);

/* Returns the URL without trailing slashes. Fails if it has a login or a query. */
const char *wf_env_base_url(struct wf_env *env, const char *url);

/* Returns a local file's text without a byte order mark; "" if the file is absent. */
const char *wf_env_file(struct wf_env *env, const char *path);

/* Returns the header for a bearer token, or NULL for a blank one. */
const char *wf_env_bearer(struct wf_env *env, const char *token);

/* Fails, naming `what`, unless the value is safe to put in a header. */
void wf_env_check_header(struct wf_env *env, const char *value, const char *what);

#endif
