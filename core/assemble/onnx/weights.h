/*
 * The tensors of an ONNX model, with its quantized weights put together. See
 * docs/reference/onnx.md.
 */
#ifndef WF_ONNX_WEIGHTS_H
#define WF_ONNX_WEIGHTS_H

#include "core/model/model.h"

/*
 * Lists the constants of the model's one graph, but for small integer ones, and unless `stored` the
 * weights that they make. Codes that cannot be decoded with certainty have no f32, and get
 * a warning. It reads no tensor data.
 */
bool wf_onnx_list_tensors(struct wf_model *model, bool stored, struct wf_error *error);

#endif
