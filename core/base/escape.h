/* Escapes that turn any bytes into one line of text that is safe for a terminal. */
#ifndef WF_ESCAPE_H
#define WF_ESCAPE_H

#include "core/base/buffer.h"

/* Writes \\, \n, \r and \t, and \xhh for other control characters and for invalid UTF-8. */
void wf_escape_line(struct wf_buffer *out, struct wf_str text);

/* Undoes wf_escape_line. */
void wf_unescape_line(struct wf_buffer *out, struct wf_str line);

/* Returns the byte that two hex digits spell. */
char wf_byte_of_hex(const char digits[2]);

/* Writes a JSON string, in quotes. Invalid UTF-8 becomes U+FFFD. */
void wf_escape_json(struct wf_buffer *out, struct wf_str text);

/* Replaces each bidirectional control by \xhh. Use it on text for people, not for scripts. */
void wf_escape_reordering(struct wf_buffer *text);

#endif
