/* How many parameters a model has, and how many bytes they take. Tied weights count once. */
#ifndef WF_TOTALS_H
#define WF_TOTALS_H

#include "core/model/model.h"

#include <math.h>

struct wf_totals {
    uint64_t parameters;
    uint64_t bytes; /* with the scales of quantized weights, and without headers */
};

/* Returns false when memory runs out. */
bool wf_model_totals(const struct wf_model *model, struct wf_totals *totals);

static inline double wf_bits_per_weight(struct wf_totals totals)
{
    return totals.parameters > 0 ? 8 * (double)totals.bytes / (double)totals.parameters : NAN;
}

/*
 * Renaming turns a quantized weight into F32 where it has to transpose or cut it. It is counted as
 * the model stores it, unless its values have changed.
 */
const struct wf_tensor *wf_tensor_as_counted(const struct wf_model *model,
                                             const struct wf_tensor *tensor);

#endif
