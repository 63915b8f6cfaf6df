/* Floats as text, by the million. */
#ifndef WF_DECIMAL_H
#define WF_DECIMAL_H

#include "core/base/buffer.h"

/* In the fewest digits that read back at the width of `is_f32`; or nan, inf or -inf. */
void wf_print_float(struct wf_buffer *out, double value, bool is_f32);

#define WF_FIGURE_BYTES 15

/* As "%15.8e" with no terminator, but every NaN is nan. The exponent has at most two digits. */
void wf_format_figure(char out[WF_FIGURE_BYTES], double value);

#endif
