/* Making a stored tensor from Hugging Face's, by going backwards through its family's rules. */
#ifndef WF_CONVERT_TO_GGUF_H
#define WF_CONVERT_TO_GGUF_H

#include "core/convert/rules.h"

struct wf_reversal {
    struct wf_model *model; /* gets the new tensors, unlisted */
    struct wf_rules rules;
    /* Gives the tensor of Hugging Face's name, or fails with ENOENT. */
    const struct wf_tensor *(*find)(struct wf_reversal *reversal, const char *name);
    void *context;
    uint64_t experts; /* 0 for as many as are found */
    struct wf_error *error;
};

const struct wf_tensor *wf_reversal_make(struct wf_reversal *reversal,
                                         const struct wf_rule_input *input);

#endif
