/* A head that an adapter adds or resizes, and the class, labels and vocabulary that follow from it.
 */
#ifndef WF_LORA_HEADS_H
#define WF_LORA_HEADS_H

#include "core/combine/lora/fit.h"

struct wf_heads {
    const struct wf_adapter *adapter; /* the last that brought a head for a task, or NULL */
    const char *prefix;               /* what its class puts before the base's names; may be NULL */
};

/* The first of the config's architectures, or nothing. */
struct wf_str wf_class_of(const struct wf_model *model);

/* Whether a tensor of that name is part of a head, whose rows may change in number. */
bool wf_is_in_head(const char *name);

/* Whether it is part of a head that has an output for each label. */
bool wf_is_in_classifier(const char *name);

/* Whether a class has the base's tensor beside its inner model, and so without the prefix. */
bool wf_heads_is_outside(const struct wf_tensor *tensor);

/* Takes note of an adapter's head, before its changes are applied. */
bool wf_heads_note(struct wf_heads *heads, const struct wf_fitting *fitting,
                   struct wf_error *error);

/* Comes after all adapters. It drops the head that a new one replaces, and changes the config. */
bool wf_heads_finish(const struct wf_heads *heads, struct wf_draft *draft, struct wf_error *error);

#endif
