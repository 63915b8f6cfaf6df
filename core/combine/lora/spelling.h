/* How libraries spell an adapter's tensors, and the tensors of the base that those change. */
#ifndef WF_SPELLING_H
#define WF_SPELLING_H

#include "core/combine/lora/change.h"

#define WF_PEFT_PREFIX "base_model.model."

struct wf_spelling {
    const char *suffix;
    enum wf_role role;
    const char *parameter; /* what follows the module in the name of the target */
    bool is_embedding;
};

/* Shortens the name of an adapter's tensor to its module. NULL if its ending is not a known one. */
const struct wf_spelling *wf_spelling_take(struct wf_str *name);

/* The tensors of a model, by any name that an adapter may have for them. */
struct wf_targets {
    unsigned layers_per_block; /* of a UNet */
    struct wf_map exact;
    struct wf_map loose;
    struct wf_arena arena;
};

/* Close it also if this fails. */
bool wf_targets_open(struct wf_targets *targets, const struct wf_model *model,
                     struct wf_error *error);
void wf_targets_close(struct wf_targets *targets);

/* Fails unless exactly one tensor goes by that name. */
const struct wf_tensor *wf_targets_find(const struct wf_targets *targets, const char *name,
                                        struct wf_error *error);

#endif
