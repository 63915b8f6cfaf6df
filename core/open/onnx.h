/* What an ONNX file needs once it is parsed: its external data, and then a list of tensors. */
#ifndef WF_OPEN_ONNX_H
#define WF_OPEN_ONNX_H

#include "core/open/file_set.h"

/* `model` is that of the set's one file. Its names are about to get `prefix`. */
bool wf_onnx_complete(struct wf_search *search, const struct wf_file_set *set, const char *prefix,
                      struct wf_model *model);

#endif
