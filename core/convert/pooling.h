/* How sentence-transformers is to pool the embeddings of a GGUF, by its key pooling_type. */
#ifndef WF_POOLING_H
#define WF_POOLING_H

#include "core/model/model.h"

#define WF_HF_POOLING "1_Pooling/config.json"

bool wf_is_pooled(const struct wf_model *model);

/* Appends modules.json and WF_HF_POOLING, if the model is pooled. */
void wf_pooling_write(const struct wf_model *model, struct wf_buffer *modules,
                      struct wf_buffer *pooling);

/*
 * The other way: the pooling_type for a checkpoint's files, or 0 if it has no modules.json. Fails
 * for a mode or a further module that GGUF cannot hold.
 */
bool wf_pooling_read(const struct wf_model *checkpoint, uint64_t *type, struct wf_error *error);

#endif
