/* The keys of PEFT's alpha_pattern: Python's regular expressions, for the end of a module's name.
 */
#ifndef WF_PATTERN_H
#define WF_PATTERN_H

#include "core/base/error.h"

#include <regex.h>

struct wf_pattern {
    struct wf_str text;
    bool is_plain; /* a module's path, as most are, which needs no regex */
    regex_t regex;
};

/* A NUL follows the text. Refuses what POSIX would read in another way, or take very long over. */
bool wf_pattern_open(struct wf_pattern *pattern, struct wf_str text, struct wf_error *error);
void wf_pattern_close(struct wf_pattern *pattern);

/* Whether it matches all of `name`, or all that follows one of its dots. */
bool wf_pattern_matches(const struct wf_pattern *pattern, const char *name);

#endif
