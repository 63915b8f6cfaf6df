#include "fs/tree/file.h"

#include "core/model/expansion.h"

bool wf_file_has_f32(const struct wf_file *file)
{
    return wf_file_tensor(file)->has_f32;
}

bool wf_file_check_f32(const struct wf_file *file, const struct wf_decoder *decoder,
                       struct wf_error *error)
{
    return wf_tensor_check_f32(decoder, wf_file_tensor(file), error);
}

bool wf_file_check_pass(const struct wf_file *file, const struct wf_decoder *decoder,
                        struct wf_error *error)
{
    return wf_tensor_check_expansion(wf_file_tensor(file), error) &&
           wf_file_check_f32(file, decoder, error);
}

void wf_file_warn_absent(const struct wf_file *file, const char *name, struct wf_error *why)
{
    if (file->model->warnings.why_partial) /* That has its own warning, and `info` explains. */
        return;
    wf_error_prefix(why, "%s: no views/%s", file->model->sources[0]->path, name);
    wf_buffer_printf(&file->common->warnings, "%s\n", why->text);
}

struct wf_read wf_read_take(struct wf_read *read, uint64_t bytes)
{
    struct wf_read taken = *read;
    taken.offset = wf_min(read->offset, bytes);
    taken.bytes = (size_t)wf_min(read->bytes, bytes - taken.offset);
    read->offset -= taken.offset;
    read->bytes -= taken.bytes;
    read->out += taken.bytes;
    return taken;
}

void wf_read_take_from(struct wf_read *read, const void *data, size_t bytes)
{
    struct wf_read taken = wf_read_take(read, bytes);
    if (taken.bytes > 0)
        memcpy(taken.out, (const char *)data + taken.offset, taken.bytes);
}

bool wf_rendered_bytes(struct wf_buffer *text, uint64_t *bytes, struct wf_error *error)
{
    bool ok = !text->failed;
    *bytes = text->bytes;
    wf_buffer_free(text);
    return ok || wf_fail_memory(error);
}

bool wf_read_take_rendered(struct wf_read *read, struct wf_buffer *text, struct wf_error *error)
{
    uint64_t bytes;
    wf_read_take_from(read, text->data, text->bytes);
    return wf_rendered_bytes(text, &bytes, error);
}

void wf_read_take_filler(struct wf_read *read, char filler, uint64_t bytes)
{
    struct wf_read taken = wf_read_take(read, bytes);
    memset(taken.out, filler, taken.bytes);
}
