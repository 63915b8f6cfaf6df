/* The settings of rotary embeddings that GGUF keeps as tensors. core/convert/rope.h reads them. */
#ifndef WF_EXPORT_ROPE_FACTORS_H
#define WF_EXPORT_ROPE_FACTORS_H

#include "core/convert/export/terms.h"

/*
 * Lists them if the config has the kind of scaling that the family's `_factors` names. `anchor` is
 * any large tensor of the checkpoint: they become unreadable with it, but do not read it.
 */
bool wf_export_rope_factors(struct wf_model *gguf, const struct wf_terms *terms,
                            const struct wf_tensor *anchor, struct wf_error *error);

#endif
