/* The keys of a checkpoint's GGUF, but for those of its tokenizer. */
#ifndef WF_EXPORT_KEYS_H
#define WF_EXPORT_KEYS_H

#include "core/convert/export/terms.h"

/* Adds general.* and the keys of the architecture. Fails if a member does not fit its key. */
bool wf_export_keys(struct wf_model *gguf, const struct wf_terms *terms, struct wf_error *error);

#endif
