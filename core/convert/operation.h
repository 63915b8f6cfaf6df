/* The operations of family.h, on tensors. */
#ifndef WF_OPERATION_H
#define WF_OPERATION_H

#include "core/convert/formula.h"

/* One step of a rule, with its numbers worked out. */
struct wf_operands {
    struct wf_model *model;
    enum wf_step_kind operation;
    bool is_bias;
    uint64_t numbers[WF_MAX_NUMBERS]; /* 0 for what is left */
    uint32_t count;
};

/*
 * Returns an unlisted tensor, the input itself, or NULL with the reason. Only a join has several
 * inputs. `part` chooses among the results of a split, or the experts.
 */
const struct wf_tensor *wf_operate(const struct wf_operands *operands,
                                   const struct wf_tensor *const *inputs, size_t count,
                                   uint64_t part, struct wf_error *error);

#endif
