/* Values as text, by the rules in docs/tree.md. */
#ifndef WF_PRINT_H
#define WF_PRINT_H

#include "core/base/escape.h"
#include "core/model/tensor.h"
#include "core/model/value.h"

/* Strict JSON on one line. */
void wf_print_json(struct wf_buffer *out, const struct wf_value *value);

/* As an element of an array is printed: one line, with no newline. */
void wf_print_line(struct wf_buffer *out, const struct wf_value *value);

/* For people: about `width` bytes of it, and the length of what was shortened. */
void wf_print_brief(struct wf_buffer *out, const struct wf_value *value, size_t width);

/* "u32", "array[string]". */
void wf_print_type(struct wf_buffer *out, const struct wf_value *value);

/* The extents with `separator` between them; nothing for a scalar. */
void wf_print_shape(struct wf_buffer *out, const struct wf_tensor *tensor, const char *separator);

#endif
