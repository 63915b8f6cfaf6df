/* The tensors of a checkpoint's GGUF. */
#ifndef WF_EXPORT_TENSORS_H
#define WF_EXPORT_TENSORS_H

#include "core/convert/export/terms.h"

/*
 * Lists those that the family's class has, and gives the embeddings. Fails if one is missing, has
 * no f32 or does not fit the config, or if the checkpoint has any other that matters.
 */
const struct wf_tensor *wf_export_tensors(struct wf_model *gguf, const struct wf_terms *terms,
                                          struct wf_error *error);

#endif
