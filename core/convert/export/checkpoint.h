/* The language model in a checkpoint: its tensors and members, however the files spell them. */
#ifndef WF_EXPORT_CHECKPOINT_H
#define WF_EXPORT_CHECKPOINT_H

#include "core/base/map.h"
#include "core/convert/members.h"

struct wf_checkpoint {
    const struct wf_model *model; /* finished, with Hugging Face's names */
    const struct wf_json *config; /* that of the language model */
    struct wf_str type;           /* its model_type */
    struct wf_str class_name;     /* of the whole model, or empty */
    struct wf_members members;
    struct wf_map tensors; /* by their names without a root such as "model." */
    struct wf_arena arena;
};

/* Close it either way. */
bool wf_checkpoint_open(struct wf_checkpoint *checkpoint, const struct wf_model *model,
                        struct wf_error *error);

void wf_checkpoint_close(struct wf_checkpoint *checkpoint);

/* The tensor that transformers' class has under that name, or NULL. */
const struct wf_tensor *wf_checkpoint_find(const struct wf_checkpoint *checkpoint,
                                           const char *name);

/* Whether the outputs for a text do not depend on the tensor, in a model of so many layers. */
bool wf_checkpoint_can_spare(const struct wf_checkpoint *checkpoint, const struct wf_tensor *tensor,
                             uint32_t layers);

/* A member as the config states it, under any spelling. NULL if it is left out. */
const struct wf_value *wf_checkpoint_stated(const struct wf_checkpoint *checkpoint,
                                            struct wf_str name);

/* What transformers takes for a member that is left out. Returns false for null. */
bool wf_checkpoint_default(const struct wf_checkpoint *checkpoint, struct wf_str name,
                           struct wf_value *value);

#endif
