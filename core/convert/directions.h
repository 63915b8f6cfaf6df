/* What each format's file of this folder gives to names.c. */
#ifndef WF_CONVERT_DIRECTIONS_H
#define WF_CONVERT_DIRECTIONS_H

#include "core/model/derived.h"

/* Whether mlx-lm wrote the checkpoint, and may have changed its layout. */
bool wf_has_mlx_layout(const struct wf_model *model);

/* Whether names have steps that a wrapper such as torch.compile added. */
bool wf_has_wrappers(const struct wf_model *model);

/*
 * These list in `model` what becomes of the tensors of its base. The caller finishes it. `like` is
 * NULL, or that of wf_names_hf_like.
 */
bool wf_rename_by_rules(struct wf_model *model, const struct wf_model *like,
                        struct wf_error *error);
bool wf_rename_wrapped(struct wf_model *model, struct wf_error *error);
bool wf_rename_onnx(struct wf_model *model, struct wf_error *error);

/* These are wf_names_restore for GGUF and MLX, and for ONNX. */
bool wf_restore_by_rules(struct wf_model *model, const struct wf_model *renamed,
                         const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                         struct wf_error *error);
bool wf_restore_onnx(struct wf_model *model, const struct wf_model *renamed,
                     const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                     struct wf_error *error);

#endif
