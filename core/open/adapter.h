/* The files that belong with an adapter: its config and tokenizer, and further trained tensors. */
#ifndef WF_OPEN_ADAPTER_H
#define WF_OPEN_ADAPTER_H

#include "core/open/file_set.h"

/* Whether the file `other` is a part or an earlier step of the adapter in the file `name`. */
bool wf_adapter_includes(const char *name, const char *other);

/* wf_file_set_load for the whole model. If the set is an adapter, those files are loaded too. */
bool wf_adapter_or_model_load(struct wf_search *search, const struct wf_file_set *set);

#endif
