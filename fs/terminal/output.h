/* Standard output. */
#ifndef WF_OUTPUT_H
#define WF_OUTPUT_H

#include "core/base/buffer.h"
#include "core/base/error.h"

/* From now on, bidirectional controls are escaped. It is for output that no script reads. */
void wf_output_escape_bidi(void);

/* Any thread may call this, but only one at a time. */
bool wf_output_bytes(const char *data, size_t bytes, struct wf_error *error);

/* Writes and empties `text`. Logs the cause if it ran out of memory or the write fails. */
bool wf_output(struct wf_buffer *text);

/* Like wf_output, but only once enough text has gathered to be worth a system call. */
bool wf_output_if_full(struct wf_buffer *text);

#endif
