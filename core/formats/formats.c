#include "core/formats/formats.h"

#include "core/base/text.h"
#include "core/formats/impostor.h"
#include "core/model/expansion.h"

extern const struct wf_format wf_format_gguf, wf_format_legacy, wf_format_safetensors,
    wf_format_torchscript, wf_format_pytorch, wf_format_pt2, wf_format_npy, wf_format_npz,
    wf_format_llamafile, wf_format_onnx, wf_format_imatrix;
static const struct wf_format any_zip;

/* safetensors comes early, since the length of its header may look like a pickle or a zip. */
static const struct wf_format *const formats[] = {
    &wf_format_gguf,
    &wf_format_legacy,
    &wf_format_safetensors,
    &wf_format_imatrix,
    &wf_format_torchscript,
    &wf_format_pytorch,
    &wf_format_pt2,
    &wf_format_npy,
    &wf_format_npz,
    &wf_format_llamafile,
    &wf_format_onnx,
    &any_zip,
    NULL,
};

static bool load_zip(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    for (const struct wf_format *const *format = formats; *format; format++)
        if ((*format)->recognizes_zip && (*format)->recognizes_zip(zip))
            return (*format)->load_zip(model, zip, error);
    wf_impostor_describe_zip(zip, error);
    return false;
}

static bool load_any_zip(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_zip zip = {.source = source};
    bool ok = wf_zip_read(&zip, error) && load_zip(model, &zip, error);
    wf_zip_free(&zip);
    return ok;
}

/* Only the directory at its end tells which format a zip is, so that is decided on loading. */
static const struct wf_format any_zip = {
    .recognizes = wf_zip_recognizes,
    .load = load_any_zip,
    .is_checkpoint = true,
    .needs_extension = true,
};

const struct wf_format *wf_format_of_extension(struct wf_str word)
{
    for (const struct wf_format *const *format = formats; *format; format++)
        for (const char *const *extension = (*format)->extensions; *extension; extension++)
            if (!(*format)->is_fallback && wf_str_is(word, *extension))
                return *format;
    return NULL;
}

const struct wf_format *wf_format_of_fallback_extension(const char *word)
{
    for (const struct wf_format *const *format = formats; *format; format++)
        for (const char *const *extension = (*format)->extensions; *extension; extension++)
            if ((*format)->is_fallback && wf_str_is_any_case(wf_str_of(word), *extension))
                return *format;
    return NULL;
}

static bool probe_source(const struct wf_source *source, const char *path, struct wf_probe *probe,
                         struct wf_error *error)
{
    probe->head.data = probe->storage;
    probe->head.bytes = (size_t)wf_min(source->bytes, sizeof probe->storage);
    if (!wf_source_read(source, 0, probe->head.bytes, probe->storage, NULL, error))
        return wf_fail_in(error, "%s", path);
    const struct wf_format *const *format = formats;
    while (*format && !((*format)->recognizes && (*format)->recognizes(probe->head)))
        format++;
    probe->format = *format;
    return true;
}

bool wf_format_probe(struct wf_store *store, const char *path, struct wf_probe *probe,
                     struct wf_error *error)
{
    struct wf_source *source = wf_store_open_file(store, path, error);
    bool ok = source && probe_source(source, path, probe, error);
    wf_source_close(source);
    return ok;
}

bool wf_format_refuse(const char *path, struct wf_str head, struct wf_error *error)
{
    struct wf_name_list titles = {0};
    for (const struct wf_format *const *format = formats; *format; format++)
        if ((*format)->title)
            wf_name_list_add(&titles, (*format)->title);
    wf_impostor_describe(head, titles.text, error);
    return wf_fail_in(error, "%s", path);
}

static bool load(struct wf_model *model, struct wf_store *store, const char *path,
                 const struct wf_format **format, struct wf_error *error)
{
    struct wf_probe probe;
    struct wf_source *source = wf_store_open_file(store, path, error);
    if (!source || !wf_model_add_source(model, source, error) ||
        !probe_source(source, path, &probe, error))
        return false;
    *format = probe.format;
    if (!probe.format)
        return wf_format_refuse(path, probe.head, error);
    if (!probe.format->load(model, source, error))
        return wf_fail_in(error, "%s", path);
    return wf_model_limit_expansion(model, error);
}

struct wf_model *wf_format_load(struct wf_store *store, const char *path,
                                const struct wf_format **format, struct wf_error *error)
{
    struct wf_model *model = wf_model_new(error);
    if (model && load(model, store, path, format, error))
        return model;
    wf_model_close(model);
    return NULL;
}
