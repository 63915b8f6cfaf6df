/* The tensors and header keys that no scheme has claimed. */
#ifndef WF_QUANT_LEFTOVERS_H
#define WF_QUANT_LEFTOVERS_H

#include "core/assemble/quant/doubts.h"

/*
 * Once the schemes are done: warns of codes without a scale, of unknown tensors beside a quantized
 * weight, and of unknown keys about quantization, rotation or sharding. These doubts need no
 * config, so they go to the model itself.
 */
void wf_leftovers_report(struct wf_doubts *doubts);

#endif
