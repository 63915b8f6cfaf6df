/* What a Hugging Face config adds to a model. */
#ifndef WF_CONFIG_H
#define WF_CONFIG_H

#include "core/open/search.h"

/* Adds the keys `PREFIXconfig.*`, and the architecture if there is none yet. Takes NULL. */
bool wf_config_apply(struct wf_search *search, const struct wf_json *config, const char *prefix);

#endif
