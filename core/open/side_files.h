/* Reading the side files of core/model/side_file.h into the search's model. */
#ifndef WF_OPEN_SIDE_FILES_H
#define WF_OPEN_SIDE_FILES_H

#include "core/open/file_set.h"

/* Lets a remote store ask at once for all that are read at opening. */
void wf_side_files_expect(struct wf_search *search, const char *folder);

/* Empty if the config, which may be NULL, names none. */
struct wf_str wf_config_architecture(const struct wf_json *config);

/* Adds the keys `PREFIXconfig.*`, and the architecture if there is none yet. Takes NULL. */
bool wf_config_apply(struct wf_search *search, const struct wf_json *config, const char *prefix);

/* Adds a key for each member of such a file. Takes NULL. */
bool wf_side_file_add_members(struct wf_model *model, const struct wf_side_file_kind *kind,
                              const struct wf_json *object, const char *prefix,
                              struct wf_error *error);

/* Adds the keys of the other side files of the set's folder, such as `PREFIXadapter_config.*`. */
bool wf_side_files_add_keys(struct wf_search *search, const struct wf_file_set *set,
                            const char *prefix);

#endif
