/* What other programs leave in the environment and in small files: tokens, keys, folders. */
#ifndef WF_ENVIRONMENT_H
#define WF_ENVIRONMENT_H

#include "core/base/arena.h"
#include "core/io/store.h"

/* Calls that take one keep their results in `arena`, and leave the first failure in `error`. */
struct wf_env {
    struct wf_arena *arena;
    struct wf_error *error;
    bool failed;
};

/* Passes on a fresh allocation. In place of NULL it notes the failure, and gives "". */
const char *wf_env_checked(struct wf_env *env, const char *text);

#define wf_env_printf(env, ...) wf_env_checked(env, wf_arena_printf((env)->arena, __VA_ARGS__))

const char *wf_env_copy(struct wf_env *env, struct wf_str text);

/* The first of these variables that holds more than white space, trimmed; else "". */
#define wf_env_variable(env, ...)                                                                  \
    wf_env_first_variable(env, (const char *const[]){__VA_ARGS__, NULL})
const char *wf_env_first_variable(struct wf_env *env, const char *const *names);

/* The path in that variable, or else `fallback`. "~/" stands for the user's home. */
const char *wf_env_path(struct wf_env *env, const char *variable, const char *fallback);

/* The path in that variable with no link in it, since a daemon leaves its folder; NULL if it is not
 * set. */
const char *wf_env_real_path(struct wf_env *env, const char *variable);

/* Without slashes at its end. Fails for one with a login or a query. */
const char *wf_env_base_url(struct wf_env *env, const char *url);

/* A local file's text, trimmed and without a byte order mark; "" if there is no such file. */
const char *wf_env_file(struct wf_env *env, const char *path);

/* Fails, naming `what`, unless the value is safe to put in a header. */
void wf_env_check_header(struct wf_env *env, const char *value, const char *what);

#endif
