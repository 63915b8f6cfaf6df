/* Chooses which files of a folder are its model. docs/reference/formats.md has the rules. */
#ifndef WF_FOLDER_H
#define WF_FOLDER_H

#include "core/open/file_set.h"

/*
 * Leaves `set->count` 0 if the folder holds no weights. Fails if it holds several models. Files of
 * fallback formats (see format.h) count only `with_fallbacks`.
 */
bool wf_folder_choose(struct wf_search *search, const char *folder, bool with_fallbacks,
                      struct wf_file_set *set);

#endif
