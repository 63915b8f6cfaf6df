/* The tensors and header keys that no scheme has claimed, and what they mean for the weights. */
#ifndef WF_QUANT_UNCLAIMED_H
#define WF_QUANT_UNCLAIMED_H

#include "core/assemble/quant/assembly.h"

/*
 * Once the schemes are done, withholds the f32 of codes without a scale, and of quantized weights
 * beside a tensor, key or setting that is not understood. Notes rotated and sliced models.
 */
void wf_judge_unclaimed(struct wf_assembly *assembly);

#endif
