/* From a set of files to the model that one merged file would give. */
#ifndef WF_LOAD_H
#define WF_LOAD_H

#include "core/open/file_set.h"

/* Merges the files and their config into the search's model. `prefix` goes before each name. */
bool wf_file_set_load(struct wf_search *search, const struct wf_file_set *set, const char *prefix);

#endif
