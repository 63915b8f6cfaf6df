/*
 * Chooses among the files of fallback formats in a folder. docs/reference/formats.md has the rules.
 */
#ifndef WF_FALLBACK_H
#define WF_FALLBACK_H

#include "core/open/file_set.h"

/* Leaves the set as it is if there is no such file. Fails if there are several models. */
bool wf_fallback_choose(struct wf_search *search, const struct wf_listing *listing,
                        struct wf_file_set *set);

#endif
