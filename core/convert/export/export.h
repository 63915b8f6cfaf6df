/* A checkpoint as the GGUF that llama.cpp's converter makes of it. See docs/reference/gguf.md. */
#ifndef WF_EXPORT_H
#define WF_EXPORT_H

#include "core/model/model.h"

/*
 * Returns a finished model with GGUF's names and keys, for a model with a config. Its matrices keep
 * their dtypes, which a mix then chooses anew. Fails with the reason if llama.cpp would not compute
 * what transformers does. This reads the tokenizer's files.
 */
struct wf_model *wf_export(const struct wf_model *model, struct wf_error *error);

#endif
