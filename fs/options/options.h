/* What the command line asks for, and the options of -o. flags.h reads the rest of it. */
#ifndef WF_OPTIONS_H
#define WF_OPTIONS_H

#include "core/open/open.h"

/* Flags that only some commands take. */
enum wf_flag {
    WF_FLAG_FOREGROUND = 1 << 0,
    WF_FLAG_LONG = 1 << 1,
    WF_FLAG_TSV = 1 << 2,
    WF_FLAG_TOLERANCE = 1 << 3,
    WF_FLAG_HELP = 1 << 4,
    WF_FLAG_VERSION = 1 << 5,
    WF_FLAG_ALL = 1 << 6,
    WF_FLAG_JSON = 1 << 7,
    WF_FLAG_FORCE = 1 << 8,
};

struct wf_options {
    unsigned flags; /* those that were given */
    double tolerance;

    struct wf_context_options context;
    bool page_cache;
    bool sloppy;
    bool has_merge_method;
    struct wf_open_options open;
    struct wf_arena paths;         /* those in `open` that came from -o */
    struct wf_buffer fuse_options; /* the other -o options, as typed, each ended by NUL */
    bool has_split_secret; /* A comma follows a URL's login or query, and may be part of it. */

    char **operands;
    int operand_count;
};

struct wf_options wf_options_default(void);
void wf_options_free(struct wf_options *options);

/* Takes what follows -o. Here and below, an error is one of usage. */
bool wf_options_apply(struct wf_options *options, const char *list, struct wf_error *error);

/* Once all are given, fails for options that do not go together. */
bool wf_options_check(const struct wf_options *options, struct wf_error *error);

/* For the library: a list of single options with no quoting, or NULL. Unknown ones are refused. */
bool wf_options_apply_each(struct wf_options *options, const char *const *list,
                           struct wf_error *error);

/* Takes one option that exists and has a value. The value is borrowed, and has no quoting. */
bool wf_options_set(struct wf_options *options, const char *name, const char *value,
                    struct wf_error *error);

/* The part of --help that lists them. */
void wf_options_describe(struct wf_buffer *out);

#endif
