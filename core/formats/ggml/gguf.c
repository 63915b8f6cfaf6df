/* One GGUF file. gguf_header.h has its layout; core/open/split.c joins the parts of a split one. */
#include "core/formats/format.h"

#include "core/formats/ggml/gguf_header.h"

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_gguf_header header;
    if (!wf_gguf_header_read(&header, source, model, error))
        return false;
    model->format = "gguf";
    model->naming = WF_NAMING_GGUF;
    model->version = header.version;
    model->big_endian = header.big_endian;
    const struct wf_value *architecture = wf_model_value(model, "general.architecture");
    if (architecture && architecture->type == WF_STRING)
        model->architecture = architecture->string;
    return wf_gguf_add_tensors(model, &header, error);
}

const struct wf_format wf_format_gguf = {
    .title = "GGUF",
    .recognizes = wf_gguf_has_magic,
    .load = load,
    .extensions = {"gguf"},
    .preference = 10,
};
