/* GGUF's naming: each tensor goes through the rules of its family. */
#ifndef WF_NAMES_GGUF_H
#define WF_NAMES_GGUF_H

#include "core/model/model.h"

/* A naming's `rename`, or with `like` that of wf_names_hf_like. */
bool wf_rename_gguf(struct wf_model *model, const struct wf_model *like, struct wf_error *error);

#endif
