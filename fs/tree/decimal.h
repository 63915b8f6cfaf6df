/* Floats in the fewest digits that read back to the same value. */
#ifndef WF_DECIMAL_H
#define WF_DECIMAL_H

#include "core/base/buffer.h"

/* `is_f32` says at which width it must read back. Prints nan, inf and -inf as such. */
void wf_print_float(struct wf_buffer *out, double value, bool is_f32);

#endif
