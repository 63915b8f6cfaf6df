/* The op that encodes a tensor's values in another dtype, as llama-quantize does. */
#ifndef WF_ENCODED_H
#define WF_ENCODED_H

#include "core/model/model.h"
#include "core/ops/read.h"

/*
 * An unlisted tensor like `input`, in a dtype that has an encoder and whose blocks fill the rows.
 * `importance` is NULL, or has a value for each column of each matrix. Reading fails where a value
 * is not finite, or too large for the dtype.
 */
struct wf_tensor *wf_encoded_new(struct wf_model *model, const struct wf_tensor *input,
                                 const struct wf_dtype *dtype, const struct wf_tensor *importance,
                                 struct wf_error *error);

#endif
