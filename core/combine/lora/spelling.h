/* How libraries spell the names of an adapter's tensors. */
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

#endif
