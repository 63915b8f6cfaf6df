#include "core/formats/format.h"

#include "core/formats/impostor.h"

#pragma weak wf_format_gguf
#pragma weak wf_format_legacy
#pragma weak wf_format_pytorch

/* safetensors precedes PyTorch, since the length of its header may look like a pickle or a zip. */
static const struct wf_format *const formats[] = {
    &wf_format_gguf,
    &wf_format_legacy,
    &wf_format_safetensors,
    &wf_format_pytorch,
};

bool wf_format_read_head(const struct wf_source *source, char bytes[WF_FORMAT_HEAD_BYTES],
                         struct wf_str *head, struct wf_error *error)
{
    *head = (struct wf_str){bytes, (size_t)wf_min(source->bytes, WF_FORMAT_HEAD_BYTES)};
    return wf_source_read(source, 0, head->bytes, bytes, error);
}

const struct wf_format *wf_format_recognize(struct wf_str head, uint64_t file_bytes)
{
    for (size_t i = 0; i < WF_COUNT(formats); i++)
        if (formats[i] && formats[i]->recognizes(head, file_bytes))
            return formats[i];
    return NULL;
}

const struct wf_format *wf_format_of(const struct wf_source *source, struct wf_error *error)
{
    char bytes[WF_FORMAT_HEAD_BYTES];
    struct wf_str head;
    if (!wf_format_read_head(source, bytes, &head, error))
        return NULL;
    const struct wf_format *format = wf_format_recognize(head, source->bytes);
    if (!format)
        wf_impostor_describe(head, error);
    return format;
}
