#include "fs/terminal/output.h"

#include "core/base/escape.h"
#include "fs/terminal/log.h"

#include <signal.h>
#include <unistd.h>

static bool escapes_bidi;

void wf_output_escape_bidi(void)
{
    escapes_bidi = true;
}

static bool write_all(const char *data, size_t bytes, struct wf_error *error)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(STDOUT_FILENO, data + done, bytes - done);
        int code = written < 0 ? errno : 0;
        if (code == EPIPE) /* The threads that we start block signals, so theirs never arrives. */
            kill(getpid(), SIGPIPE);
        if (code != 0 && code != EINTR)
            return wf_fail_errno(error, code, "cannot write the output");
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool wf_output_bytes(const char *data, size_t bytes, struct wf_error *error)
{
    if (!escapes_bidi)
        return write_all(data, bytes, error);
    struct wf_buffer text = {0};
    wf_buffer_add(&text, data, bytes);
    wf_escape_reordering(&text);
    bool ok = text.failed ? wf_fail_memory(error) : write_all(text.data, text.bytes, error);
    wf_buffer_free(&text);
    return ok;
}

bool wf_output(struct wf_buffer *text)
{
    struct wf_error error;
    bool ok =
        text->failed ? wf_fail_memory(&error) : wf_output_bytes(text->data, text->bytes, &error);
    text->bytes = 0;
    return ok || wf_log_error(&error);
}

bool wf_output_if_full(struct wf_buffer *text)
{
    return (text->bytes < 64 * WF_KIB && !text->failed) || wf_output(text);
}
