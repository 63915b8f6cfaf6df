/* What a Hugging Face config, and the other files of settings beside it, add to a model. */
#ifndef WF_CONFIG_H
#define WF_CONFIG_H

#include "core/open/search.h"

/* Adds the keys `PREFIXconfig.*`, and the architecture if there is none yet. Takes NULL. */
bool wf_config_apply(struct wf_search *search, const struct wf_json *config, const char *prefix);

/* Adds the keys of the folder's other settings, such as `PREFIXadapter_config.*`. */
bool wf_config_add_side_files(struct wf_search *search, const char *folder, const char *prefix);

#endif
