#include "fs/terminal/output.h"

#include "core/base/escape.h"
#include "fs/terminal/log.h"

#include <unistd.h>

static bool escapes_bidi;

void wf_output_escape_bidi(void)
{
    escapes_bidi = true;
}

bool wf_output(struct wf_buffer *text)
{
    struct wf_error error;
    if (escapes_bidi)
        wf_escape_reordering(text);
    if (text->failed) {
        wf_error_set_memory(&error);
        return wf_log_error(&error);
    }
    for (size_t done = 0; done < text->bytes;) {
        ssize_t written = write(STDOUT_FILENO, text->data + done, text->bytes - done);
        if (written < 0 && errno != EINTR) {
            wf_error_set_errno(&error, errno, "cannot write the output");
            return wf_log_error(&error);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    text->bytes = 0;
    return true;
}

bool wf_output_if_full(struct wf_buffer *text)
{
    return (text->bytes < 64 * WF_KIB && !text->failed) || wf_output(text);
}
