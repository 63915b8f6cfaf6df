/* What each format's file of this folder gives to names.c. */
#ifndef WF_CONVERT_DIRECTIONS_H
#define WF_CONVERT_DIRECTIONS_H

#include "core/model/derived.h"

/*
 * These list in `model` what becomes of the tensors of its base. The caller finishes it. `like` is
 * NULL, or that of wf_names_hf_like.
 */
bool wf_rename_gguf(struct wf_model *model, const struct wf_model *like, struct wf_error *error);
bool wf_rename_onnx(struct wf_model *model, struct wf_error *error);

/* These are wf_names_restore for each of the two. */
bool wf_restore_gguf(struct wf_model *model, const struct wf_model *renamed,
                     const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                     struct wf_error *error);
bool wf_restore_onnx(struct wf_model *model, const struct wf_model *renamed,
                     const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                     struct wf_error *error);

#endif
