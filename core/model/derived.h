/* A model that is made from finished ones, which stay as they are. */
#ifndef WF_DERIVED_H
#define WF_DERIVED_H

#include "core/model/model.h"

/*
 * A model with the files, side files and warnings of `base`, its own copy of the keys, and no
 * tensors yet. It holds a reference to `base`. List its tensors, then call wf_model_finish.
 *
 * Give each tensor its `origin`. If that is a piece of a quantized weight, finishing makes the new
 * tensor a piece of what was made from that weight, or drops it if the weight is gone.
 */
struct wf_model *wf_model_derive(const struct wf_model *base, struct wf_error *error);

/* Holds a reference to a finished model whose tensors will be inputs. */
bool wf_model_hold(struct wf_model *model, const struct wf_model *input, struct wf_error *error);

/* The same, and adds that model's files and warnings. */
bool wf_model_add_input(struct wf_model *model, const struct wf_model *input,
                        struct wf_error *error);

/*
 * Holds `other` and counts its files too. A small file whose tensors take the shapes of another
 * model's needs this, or they would pass the limit on expansion.
 */
bool wf_model_add_sources(struct wf_model *model, const struct wf_model *other,
                          struct wf_error *error);

/*
 * Replaces the side file of that name, and the keys that were read from it, by those of the
 * finished model `other`, which it then holds. If `other` is NULL or has no such file, the model
 * is left with none. For config.json, the model's `config` follows.
 */
bool wf_model_take_side_file(struct wf_model *model, const struct wf_model *other, const char *name,
                             struct wf_error *error);

/* Lists `values` under a borrowed name, as what has become of the base's tensor `origin`. */
struct wf_tensor *wf_model_list_as(struct wf_model *model, const struct wf_tensor *values,
                                   struct wf_str name, const struct wf_tensor *origin,
                                   struct wf_error *error);

/* Lists a tensor of the base unchanged. */
static inline struct wf_tensor *
wf_model_inherit(struct wf_model *model, const struct wf_tensor *tensor, struct wf_error *error)
{
    return wf_model_list_as(model, tensor, tensor->name.unique, tensor, error);
}

/* Lists all of them, in the order of the files. */
bool wf_model_inherit_all(struct wf_model *model, struct wf_error *error);

/* Warns that a tensor keeps its stored name, which rules out conversions. Fails for an ENOMEM. */
bool wf_model_warn_unconverted(struct wf_model *model, const struct wf_error *why,
                               struct wf_error *error);

/* The model itself, or else the nearest of its bases, that does not have Hugging Face's names. */
const struct wf_model *wf_model_before_renaming(const struct wf_model *model);

/* The end of the chain of origins: the tensor in the files that were opened. */
const struct wf_tensor *wf_tensor_as_stored(const struct wf_tensor *tensor);

#endif
