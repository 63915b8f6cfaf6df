/* One change of an adapter, fitted to the tensor that it is for. */
#ifndef WF_LORA_FIT_H
#define WF_LORA_FIT_H

#include "core/combine/lora/change.h"

/*
 * Returns what `base` becomes, unlisted, with the product or addend weighted by `weight`. Fails if
 * a shape does not fit. Replacing the base by WF_ROLE_WHOLE or WF_ROLE_COPY is up to the caller.
 */
const struct wf_tensor *wf_fit_change(struct wf_model *model, const struct wf_adapter *adapter,
                                      const struct wf_change *change, double weight,
                                      const struct wf_tensor *base, struct wf_error *error);

/* base + scale * addend, with the same checks. */
const struct wf_tensor *wf_fit_addend(struct wf_model *model, const struct wf_tensor *base,
                                      const struct wf_tensor *addend, float scale,
                                      struct wf_error *error);

/* The product of a GGUF adapter's change alone, under the name of its target. */
struct wf_tensor *wf_fit_alone(struct wf_model *model, const struct wf_adapter *adapter,
                               const struct wf_change *change, double weight,
                               struct wf_error *error);

/* Fails, with both shapes, unless they are equal but for extents of 1. */
bool wf_fit_shape(const struct wf_tensor *base, const struct wf_tensor *other,
                  struct wf_error *error);

#endif
