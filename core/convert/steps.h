/* The steps of family.h and their inverses, on tensors. */
#ifndef WF_CONVERT_STEPS_H
#define WF_CONVERT_STEPS_H

#include "core/convert/formula.h"

/* The tensors that a rule is working on. Each step replaces them by its results. */
struct wf_operands {
    struct wf_model *model; /* gets the new tensors, unlisted */
    const struct wf_scope *scope;
    bool is_bias;
    size_t rule_inputs; /* how many tensors of GGUF the rule has */
    const struct wf_tensor *const *tensors;
    size_t count;
};

/* From GGUF's form to Hugging Face's, and back. They fail if a shape does not fit the keys. */
bool wf_step_apply(const struct wf_rule_step *step, struct wf_operands *operands,
                   struct wf_error *error);
bool wf_step_undo(const struct wf_rule_step *step, struct wf_operands *operands,
                  struct wf_error *error);

#endif
