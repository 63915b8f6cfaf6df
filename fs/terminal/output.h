/* Standard output. */
#ifndef WF_OUTPUT_H
#define WF_OUTPUT_H

#include "core/base/buffer.h"

/* From now on, bidirectional controls are escaped. It is for output that no script reads. */
void wf_output_escape_bidi(void);

/* Writes and empties `text`. Logs the cause if it ran out of memory or the write fails. */
bool wf_output(struct wf_buffer *text);

/* Like wf_output, but only once enough text has gathered to be worth a system call. */
bool wf_output_if_full(struct wf_buffer *text);

#endif
