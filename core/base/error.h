/*
 * How calls fail: they return false or NULL, and leave one sentence in an error that the caller
 * owns. Only the top layer prints it.
 */
#ifndef WF_ERROR_H
#define WF_ERROR_H

#include "core/base/base.h"

#include <errno.h>
#include <stdarg.h>

#define WF_MESSAGE_BYTES 1024

struct wf_error {
    int code; /* the errno behind the failure; EIO where the model is at fault */
    char text[WF_MESSAGE_BYTES];
};

/*
 * Formats a message that is safe to print as one line: control characters and invalid UTF-8
 * become \xhh, and URLs lose their logins and queries, whichever argument they came from. A long
 * message is cut.
 */
void wf_message_format(char text[WF_MESSAGE_BYTES], const char *format, va_list arguments)
    WF_PRINTF(2, 0);

void wf_error_set(struct wf_error *error, const char *format, ...) WF_PRINTF(2, 3);

/* Like wf_error_set, but appends ": " and the system's message for the errno `code`. */
void wf_error_set_errno(struct wf_error *error, int code, const char *format, ...) WF_PRINTF(3, 4);

void wf_error_set_memory(struct wf_error *error);

/* Returns zeroed memory for free(), or NULL with the error set. */
void *wf_alloc(size_t bytes, struct wf_error *error);

/* Puts a prefix, such as a path, and ": " before the message. */
void wf_error_prefix(struct wf_error *error, const char *format, ...) WF_PRINTF(2, 3);

/* A list of names for a message. A zeroed one is empty. Names that do not fit are counted. */
struct wf_name_list {
    size_t count;
    size_t kept;
    size_t bytes;
    char text[WF_MESSAGE_BYTES / 2 + 64];
};

void wf_name_list_add(struct wf_name_list *list, const char *name);

/* These set the error and give false. They are macros so that analyzers can see the false. */
#define wf_fail(...) (wf_error_set(__VA_ARGS__), false)
#define wf_fail_errno(...) (wf_error_set_errno(__VA_ARGS__), false)
#define wf_fail_memory(error) (wf_error_set_memory(error), false)
#define wf_fail_in(...) (wf_error_prefix(__VA_ARGS__), false)

#endif
