/* The files of torch.save, in either container, and of torch.jit.save. See checkpoint.h. */
#include "core/formats/format.h"

#include "core/formats/pytorch/archive.h"

/* This takes any pickle that starts with PROTO, so that the error can call it a pickle. */
static bool is_pickle(struct wf_str head)
{
    return (head.bytes >= 2 && head.data[0] == '\x80' && head.data[1] >= 2 && head.data[1] <= 5) ||
           wf_str_starts_with(head, "L119547037"); /* the magic number in protocols 0 and 1 */
}

/* torch.package and torch.export may have a data.pkl too. */
static bool is_archive(const struct wf_zip *zip)
{
    return wf_torch_find_folder(zip, "data.pkl", &(struct wf_str){0}) &&
           !wf_zip_find_suffix(zip, "/.data/extern_modules") &&
           !wf_zip_find_suffix(zip, "/archive_format");
}

static bool is_script(const struct wf_zip *zip)
{
    return is_archive(zip) && wf_torch_find_folder(zip, "constants.pkl", &(struct wf_str){0});
}

/* `zip` is NULL for the older container. */
static bool load_container(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    struct wf_torch_file file = {.model = model, .source = model->sources[0]};
    bool ok =
        zip ? wf_torch_load_archive(&file, zip, NULL, error) : wf_torch_load_sequence(&file, error);
    model->format = "pytorch";
    model->version = file.version;
    model->big_endian = file.big_endian;
    model->last_name_wins = true; /* as in a Python dict */
    return wf_imports_end(&file.imports, model, ok, error);
}

static bool load_sequence(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    (void)source;
    return load_container(model, NULL, error);
}

static bool load_script(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    bool ok = load_container(model, zip, error);
    model->format = "torchscript";
    return ok;
}

const struct wf_format wf_format_pytorch = {
    .title = "PyTorch",
    .recognizes = is_pickle,
    .load = load_sequence,
    .recognizes_zip = is_archive,
    .load_zip = load_container,
    .extensions = {"bin", "pt", "pth", "ckpt"},
    .preference = 20,
    .is_checkpoint = true,
    .needs_extension = true,
};

/* A TorchScript archive also passes for one of torch.save, so formats.c tries this format first. */
const struct wf_format wf_format_torchscript = {
    .recognizes_zip = is_script,
    .load_zip = load_script,
    .extensions = {"jit", "ptl", "torchscript"},
    .preference = 20,
    .is_fallback = true,
};
