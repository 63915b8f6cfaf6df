/* Values as text, by the rules in docs/reference/tree.md. */
#ifndef WF_PRINT_H
#define WF_PRINT_H

#include "core/base/escape.h"
#include "core/model/tensor.h"
#include "core/model/value.h"

/* Prints strict JSON on one line. */
void wf_print_json(struct wf_buffer *out, const struct wf_value *value);

/* Prints a value on one line with no newline, as metadata/ shows the elements of an array. */
void wf_print_line(struct wf_buffer *out, const struct wf_value *value);

/* Prints about `width` bytes of a value, and its full length if it was shortened. */
void wf_print_brief(struct wf_buffer *out, const struct wf_value *value, size_t width);

/* Prints a name such as "u32" or "array[string]". */
void wf_print_type(struct wf_buffer *out, const struct wf_value *value);

/* Prints the extents with `separator` between them, and nothing for a scalar. */
void wf_print_shape(struct wf_buffer *out, const struct wf_tensor *tensor, const char *separator);

#endif
