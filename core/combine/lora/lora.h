/* LoRA adapters, merged into a model as it is read. See docs/reference/lora.md. */
#ifndef WF_LORA_H
#define WF_LORA_H

#include "core/model/model.h"

#define WF_MAX_ADAPTERS 16

struct wf_lora {
    struct wf_model *adapter;
    double scale; /* 1 merges it as it was trained */
};

/* Whether the model is meant as an adapter. Merging may still refuse it. */
bool wf_lora_is_adapter(const struct wf_model *model);

/*
 * A finished model with the names of `base`, and the adapters merged in, in turn.
 * `count` is at most WF_MAX_ADAPTERS. Fails with the cause if one is no adapter, does
 * not fit or is not a plain sum. Of tensor data it reads only the alphas of kohya's files, and a
 * few values of tables that may be tied.
 */
struct wf_model *wf_lora_merge(const struct wf_model *base, const struct wf_lora *loras,
                               size_t count, struct wf_error *error);

/* For an adapter: appends lines with its rank, alpha, targets and base, or why it is refused. */
void wf_lora_describe(const struct wf_model *model, struct wf_buffer *out);

#endif
