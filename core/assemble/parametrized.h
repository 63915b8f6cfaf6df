/* Weights that a PyTorch module computes from two parameters: weight norm, and pruning masks. */
#ifndef WF_PARAMETRIZED_H
#define WF_PARAMETRIZED_H

#include "core/model/model.h"

/* Lists each such weight of an unfinished model, and marks its pieces. It reads no tensor data. */
bool wf_parametrized_assemble(struct wf_model *model, struct wf_error *error);

#endif
