/* The parts of a name such as blk.3.ffn_up.weight. */
#ifndef WF_GGUF_NAME_H
#define WF_GGUF_NAME_H

#include "core/base/base.h"

#define WF_NO_NUMBER UINT32_MAX

/* Takes T5's "enc." or "dec." off the start of `name`, and returns that or else "". */
const char *wf_gguf_name_take_stack(struct wf_str *name);

/* Takes the prefix and "N." off the start of `name` and returns N, or else WF_NO_NUMBER. */
uint32_t wf_name_take_layer(struct wf_str *name, const char *prefix);

/* The same for "blk.N.". `stack` is left with what came before it: nothing, "enc." or "dec.". */
uint32_t wf_gguf_name_take_layer(struct wf_str *name, const char **stack);

/* The same for ".N" at its end, which tells the expert in files from before they were stacked. */
uint32_t wf_gguf_name_take_expert(struct wf_str *stem);

#endif
