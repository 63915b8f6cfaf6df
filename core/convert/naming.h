/* How one format names tensors. A new one defines this struct, and is a row in names.c. */
#ifndef WF_NAMING_H
#define WF_NAMING_H

#include "core/model/derived.h"

struct wf_naming {
    const char *format;
    /* Lists in `model` what becomes of the tensors of `model->base`. The caller finishes it. */
    bool (*rename)(struct wf_model *model, struct wf_error *error);
};

/* Warns that something stays as stored. The first such sentence becomes the model's `unmapped`. */
bool wf_naming_give_up(struct wf_model *model, const struct wf_error *why, struct wf_error *error);

#endif
