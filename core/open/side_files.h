/* Reading the side files of core/model/side_file.h into the search's model. */
#ifndef WF_OPEN_SIDE_FILES_H
#define WF_OPEN_SIDE_FILES_H

#include "core/open/search.h"

/* Lets a remote store ask at once for all that are read at opening, or else for all that are kept.
 */
void wf_side_files_expect(struct wf_search *search, const char *folder, bool those_kept);

/* Adds the keys `PREFIXconfig.*`, and the architecture if there is none yet. Takes NULL. */
bool wf_config_apply(struct wf_search *search, const struct wf_json *config, const char *prefix);

/* Adds the keys of the other side files, such as `PREFIXadapter_config.*`. `folder` may be NULL. */
bool wf_side_files_add_keys(struct wf_search *search, const char *folder, const char *prefix);

/* Opens those that views/hf.* hand on. None is read, but their sizes and access are then known. */
bool wf_side_files_keep(struct wf_search *search, const char *folder);

#endif
