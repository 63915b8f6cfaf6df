/* GGUF's keys for the tokenizer of a checkpoint. */
#ifndef WF_EXPORT_VOCABULARY_H
#define WF_EXPORT_VOCABULARY_H

#include "core/model/model.h"

/*
 * Adds every tokenizer.* key to `gguf`, which is not finished and owns their bytes. They come from
 * the side files of `checkpoint`. `architecture` is GGUF's name, and `rows` are those of the
 * embeddings, up to which the list of tokens is padded.
 *
 * Fails with the reason if there is no tokenizer, or if llama.cpp would cut a text into other
 * tokens. wf_is_fatal tells such a reason from a failure to read or to allocate.
 */
bool wf_export_vocabulary(struct wf_model *gguf, const struct wf_model *checkpoint,
                          struct wf_str architecture, uint64_t rows, struct wf_error *error);

#endif
