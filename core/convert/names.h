/*
 * A model with the names, shapes and row order of its Hugging Face original. See
 * docs/reference/names.md.
 */
#ifndef WF_NAMES_H
#define WF_NAMES_H

#include "core/model/derived.h"
#include "core/ops/read.h"

/*
 * Whether the model still has names other than Hugging Face's: it is a GGUF, an ONNX model, or a
 * checkpoint that MLX or a wrapper such as torch.compile has changed.
 */
bool wf_names_differ(const struct wf_model *model);

/*
 * Returns a finished model that is derived from this one, or another reference to this one if its
 * names do not differ. It reads no tensor data. A tensor with no known name stays as stored, with a
 * warning, and that rules out conversions of the whole model.
 */
struct wf_model *wf_names_hf(const struct wf_model *model, struct wf_error *error);

/*
 * The same for a GGUF `model` whose tensors are changes to those of `like`, and which lacks its
 * hyperparameters, as an adapter does. `like` is a GGUF under any names, or a checkpoint with a
 * config. Values are only moved: the 1 that GGUF adds to some norms is not subtracted.
 */
struct wf_model *wf_names_hf_like(const struct wf_model *model, const struct wf_model *like,
                                  struct wf_error *error);

/*
 * The inverse of wf_names_hf, which made `renamed`. `changed` has the new values of its tensors, by
 * `sequence`, with NULL for the unchanged. This fills `stored` in the same way for the tensors of
 * its base, with unlisted tensors of `model`.
 */
bool wf_names_restore(struct wf_model *model, const struct wf_model *renamed,
                      const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                      struct wf_error *error);

/*
 * The tensor that a GGUF of that architecture has under `name`, made from those of a checkpoint
 * with a config. It is an unlisted tensor of `model`.
 */
const struct wf_tensor *wf_names_gguf_tensor(struct wf_model *model, const struct wf_model *source,
                                             struct wf_str architecture, struct wf_str name,
                                             struct wf_error *error);

/*
 * Appends config.json for a GGUF under any names, with a `dtype` such as "bfloat16", and to
 * `assumed` a line for each thing that the GGUF does not tell. Fails with the reason if there can
 * be none; the code is ENOMEM if memory ran out.
 *
 * A few numbers come from small tensors. With a NULL `decoder` nothing is read, and the text is
 * good only for its length, which is the same.
 */
bool wf_names_config(const struct wf_model *model, const struct wf_decoder *decoder,
                     const char *dtype, struct wf_buffer *text, struct wf_buffer *assumed,
                     struct wf_error *error);

/*
 * Fails, with the reason, unless transformers computes with that config what llama.cpp does:
 * every key of the architecture is accounted for, and the class has exactly the model's tensors.
 * The model has Hugging Face's names. This reads no tensor data, and may append to `assumed`.
 */
bool wf_names_check_coverage(const struct wf_model *model, struct wf_buffer *assumed,
                             struct wf_error *error);

/* The part of that which concerns the keys, for a GGUF under any names. */
bool wf_names_check_keys(const struct wf_model *model, struct wf_error *error);

/* The same for a checkpoint with a config, as far as its names tell. */
bool wf_names_check_checkpoint(const struct wf_model *model, struct wf_buffer *assumed,
                               struct wf_error *error);

#endif
