/* How sentence-transformers is to pool the embeddings of a GGUF, by its key pooling_type. */
#ifndef WF_POOLING_H
#define WF_POOLING_H

#include "core/model/model.h"

#define WF_HF_POOLING "1_Pooling/config.json"

bool wf_is_pooled(const struct wf_model *model);

/* Appends modules.json and WF_HF_POOLING, if the model is pooled. */
void wf_pooling_write(const struct wf_model *model, struct wf_buffer *modules,
                      struct wf_buffer *pooling);

#endif
