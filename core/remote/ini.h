/* Parses the files of the AWS tools, by the rules of Python's configparser. */
#ifndef WF_INI_H
#define WF_INI_H

#include "core/base/map.h"
#include "core/remote/environment.h"

struct wf_ini_section {
    const char *name;
    const struct wf_ini_section *previous;
    const struct wf_ini *ini;
    struct wf_map values; /* by keys in lower case */
};

struct wf_ini {
    const struct wf_ini_section *last;
    const struct wf_ini_section *defaults; /* [DEFAULT], whose keys every section inherits */
};

/* A file that is absent has no sections. Errors name the line, and never quote it. */
const struct wf_ini *wf_ini_read(struct wf_env *env, const char *path);

/* Returns NULL if the key is absent, or `section` is NULL. */
const char *wf_ini_get(struct wf_env *env, const struct wf_ini_section *section, const char *key);

/* Returns a value from among the indented lines below `outer =`; else NULL. */
const char *wf_ini_get_nested(struct wf_env *env, const struct wf_ini_section *section,
                              const char *outer, const char *key);

#endif
