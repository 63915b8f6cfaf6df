/*
 * An importance matrix, or imatrix, has the mean square of the input that each column of a weight
 * got on some text. It is opened like a model: the weight NAME has NAME.in_sum2 and NAME.counts.
 */
#ifndef WF_IMATRIX_H
#define WF_IMATRIX_H

#include "core/model/model.h"

/* Fails, with the path, unless the model is an imatrix. `entries` is how many weights it has. */
bool wf_imatrix_check(const struct wf_model *imatrix, uint32_t *entries, struct wf_error *error);

/*
 * Gives the importances of a weight under its GGUF name, as an unlisted tensor of `model`: one for
 * each column, and for a stack of experts those of each in turn. Reading fails if one is not
 * finite.
 *
 * `*importance` is NULL if the imatrix has no such entry. An entry of another size is an error,
 * except for the embeddings, as in llama-quantize.
 */
bool wf_imatrix_find(struct wf_model *model, const struct wf_model *imatrix,
                     const struct wf_tensor *weight, const struct wf_tensor **importance,
                     struct wf_error *error);

#endif
