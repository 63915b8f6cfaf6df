/* What transformers makes of the members of a config: which matter, and what an absent one is. */
#ifndef WF_CONVERT_DEFAULTS_H
#define WF_CONVERT_DEFAULTS_H

#include "core/model/value.h"

/* Whether a member changes no output at inference, like a dropout. The name may have a path. */
bool wf_is_without_effect(struct wf_str name);

/* Whether the tensors tell a member too, so that one config may leave it out. */
bool wf_is_shown_by_tensors(struct wf_str name);

/* Whether the defaults of a model_type are known. */
bool wf_has_defaults(struct wf_str model_type);

/* Returns false if the member has no default but null. `model_type` may be empty. */
bool wf_default_of(struct wf_str model_type, struct wf_str name, struct wf_value *value);

/* The same for a size, such as the number of heads. It is right for the type of a family. */
bool wf_default_size_of(struct wf_str model_type, struct wf_str name, struct wf_value *value);

#endif
