/* The kinds of object that flatten.c hands on. Each visitor takes a call. */
#ifndef WF_PYTORCH_VISITORS_H
#define WF_PYTORCH_VISITORS_H

#include "core/formats/pytorch/walk.h"

/* module.c: an nn.Module of any class, as its state_dict(). */
bool wf_torch_is_module(struct wf_py call);
wf_visitor wf_torch_visit_module;

/* numpy.c */
wf_visitor wf_torch_visit_array, wf_torch_visit_buffer_array, wf_torch_visit_scalar;

/* quantized.c: what torch.quantize_* makes, and torchao's Int8Tensor and Float8Tensor. */
wf_visitor wf_torch_visit_qtensor, wf_torch_visit_torchao;

#endif
