/* The visitors that flatten.c uses for particular classes. The value of each is a call. */
#ifndef WF_PYTORCH_VISITORS_H
#define WF_PYTORCH_VISITORS_H

#include "core/formats/pytorch/walk.h"

/* module.c shows an nn.Module of any class as its state_dict(). */
bool wf_torch_is_module(struct wf_py call);
wf_visitor wf_torch_visit_module;

/* dtensor.c shows one rank's slice, and notes where it belongs. */
wf_visitor wf_torch_visit_dtensor;

/* numpy.c shows arrays as tensors, and scalars as keys. */
wf_visitor wf_torch_visit_array, wf_torch_visit_buffer_array, wf_torch_visit_scalar;

/* quantized.c shows what torch.quantize_* makes, and torchao's tensors with a byte for each code.
 */
wf_visitor wf_torch_visit_qtensor, wf_torch_visit_torchao;

/* torchao.c shows the inner tensors and the attributes of its packed ones. */
wf_visitor wf_torch_visit_packed_torchao;

#endif
