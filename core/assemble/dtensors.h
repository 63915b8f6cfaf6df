/* Whole tensors from the DTensors that the ranks of a run have each saved with torch.save. */
#ifndef WF_DTENSORS_H
#define WF_DTENSORS_H

#include "core/model/model.h"

/*
 * The model has a source for each rank, and lists the same names for each, rank after rank. This
 * leaves one tensor for each name. Errors name a path.
 */
bool wf_dtensors_join(struct wf_model *model, struct wf_error *error);

/* Warns of the slices that were not joined, and marks the model as partial. */
void wf_dtensors_warn(struct wf_model *model);

#endif
