/* A model that is made from finished ones, which stay as they are. */
#ifndef WF_DERIVED_H
#define WF_DERIVED_H

#include "core/model/model.h"

/*
 * A model with the files, keys, warnings and description of `base`, which must outlive it, and no
 * tensors yet. List tensors that have those of `base` as inputs, then call wf_model_finish.
 *
 * Give each its `origin`. Finishing then makes the successor of a piece a part of the successor of
 * its weight, and drops it if there is none.
 */
struct wf_model *wf_model_derive(const struct wf_model *base, struct wf_error *error);

/* Adds the files and warnings of a further finished model whose tensors will be inputs. */
bool wf_model_borrow(struct wf_model *model, const struct wf_model *other, struct wf_error *error);

/* From now on, closing `model` closes `input` too. */
void wf_model_own(struct wf_model *model, struct wf_model *input);

/* Lists a view of a tensor of the base, with the same name and shape, and that origin. */
struct wf_tensor *wf_model_carry(struct wf_model *model, const struct wf_tensor *tensor,
                                 struct wf_error *error);

/* The end of the chain of bases, and of origins: what was opened. */
const struct wf_model *wf_model_as_stored(const struct wf_model *model);
const struct wf_tensor *wf_tensor_as_stored(const struct wf_tensor *tensor);

#endif
