#include "core/formats/format.h"

#include "core/formats/impostor.h"

/* safetensors precedes PyTorch, since the length of its header may look like a pickle or a zip. */
static const struct wf_format *const formats[] = {
    &wf_format_gguf,
    &wf_format_legacy,
    &wf_format_safetensors,
    &wf_format_pytorch,
};

bool wf_format_is_checkpoint(const struct wf_format *format)
{
    return format == &wf_format_safetensors || format == &wf_format_pytorch;
}

bool wf_format_read_head(const struct wf_source *source, char bytes[WF_FORMAT_HEAD_BYTES],
                         struct wf_str *head, struct wf_error *error)
{
    *head = (struct wf_str){bytes, (size_t)wf_min(source->bytes, WF_FORMAT_HEAD_BYTES)};
    return wf_source_read(source, 0, head->bytes, bytes, error);
}

static bool probe_source(const struct wf_source *source, struct wf_probe *probe,
                         struct wf_error *error)
{
    probe->format = NULL;
    if (!wf_format_read_head(source, probe->storage, &probe->head, error))
        return false;
    for (size_t i = 0; i < WF_COUNT(formats) && !probe->format; i++)
        if (formats[i]->recognizes(probe->head, source->bytes))
            probe->format = formats[i];
    return true;
}

bool wf_format_probe(const char *path, struct wf_probe *probe, struct wf_error *error)
{
    struct wf_source source = {.path = path};
    if (!wf_source_open(&source, error))
        return false;
    bool ok = probe_source(&source, probe, error) || wf_fail_in(error, "%s", path);
    wf_source_close(&source);
    return ok;
}

const struct wf_format *wf_format_of(const struct wf_source *source, struct wf_error *error)
{
    struct wf_probe probe;
    if (probe_source(source, &probe, error) && !probe.format)
        wf_impostor_describe(probe.head, error);
    return probe.format;
}
