/* What other programs leave in the environment and in small files: tokens, keys, folders. */
#ifndef WF_REMOTE_SETTINGS_H
#define WF_REMOTE_SETTINGS_H

#include "core/base/arena.h"
#include "core/io/store.h"

/* Without white space at either end. */
struct wf_str wf_text_trim(struct wf_str text);

/* Calls that take one keep their results in `arena`, and leave the first failure in `error`. */
struct wf_settings {
    struct wf_arena *arena;
    struct wf_error *error;
    bool failed;
};

/* Passes on a fresh allocation. In place of NULL it notes the failure, and gives "". */
const char *wf_settings_checked(struct wf_settings *settings, const char *text);

#define wf_settings_printf(settings, ...)                                                          \
    wf_settings_checked(settings, wf_arena_printf((settings)->arena, __VA_ARGS__))

const char *wf_settings_copy(struct wf_settings *settings, struct wf_str text);

/* The first of these variables that holds more than white space, trimmed; else "". */
#define wf_settings_variable(settings, ...)                                                        \
    wf_settings_first_variable(settings, (const char *const[]){__VA_ARGS__, NULL})
const char *wf_settings_first_variable(struct wf_settings *settings, const char *const *names);

/* The path in that variable, or else `fallback`. "~/" stands for the user's home. */
const char *wf_settings_path(struct wf_settings *settings, const char *variable,
                             const char *fallback);

/* The path in that variable with no link in it, since a daemon leaves its folder; NULL if it is not
 * set. */
const char *wf_settings_real_path(struct wf_settings *settings, const char *variable);

/* Without slashes at its end. Fails for one with a login or a query. */
const char *wf_settings_base_url(struct wf_settings *settings, const char *url);

/* A local file's text, trimmed and without a byte order mark; "" if there is no such file. */
const char *wf_settings_file(struct wf_settings *settings, const char *path);

/* Fails, naming `what`, unless the value is safe to put in a header. */
void wf_settings_check_header(struct wf_settings *settings, const char *value, const char *what);

#endif
