/* Standard output. */
#ifndef WF_OUTPUT_H
#define WF_OUTPUT_H

#include "core/base/buffer.h"

/* For a command whose output no script reads: from now on, bidirectional controls are escaped. */
void wf_output_escape_bidi(void);

/* Writes and empties `text`. Logs the cause if it ran out of memory or the write fails. */
bool wf_output(struct wf_buffer *text);

/* The same once enough has gathered to be worth a system call. */
bool wf_output_if_full(struct wf_buffer *text);

#endif
