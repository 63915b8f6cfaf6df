/* What torch.save writes, in either of its containers. checkpoint.h explains the parts. */
#include "core/formats/format.h"

#include "core/formats/pytorch/checkpoint.h"

/* Any pickle that begins with its protocol, so that one of something else can be called so. */
static bool is_pickle(struct wf_str head)
{
    return (head.bytes >= 2 && head.data[0] == '\x80' && head.data[1] >= 2 && head.data[1] <= 5) ||
           wf_str_starts_with(head, "L119547037"); /* the magic number in protocol 1 */
}

/* `zip` is NULL for the older container. */
static bool load_container(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    struct wf_torch_file file = {.model = model, .source = model->sources[0]};
    bool ok =
        (zip ? wf_torch_read_archive(&file, zip, error) : wf_torch_read_sequence(&file, error)) &&
        wf_torch_flatten(&file, error);
    wf_map_free(&file.storages_by_key);
    wf_pickle_free(&file.pickle);

    model->format = "pytorch";
    model->version = file.version;
    model->big_endian = file.big_endian;
    model->last_name_wins = true; /* as in a Python dict */
    return ok;
}

static bool load_sequence(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    (void)source;
    return load_container(model, NULL, error);
}

const struct wf_format wf_format_pytorch = {
    .title = "PyTorch",
    .recognizes = is_pickle,
    .load = load_sequence,
    .recognizes_zip = wf_torch_is_archive,
    .load_zip = load_container,
    .extensions = {"bin", "pt", "pth", "ckpt"},
    .preference = 20,
    .is_checkpoint = true,
    .needs_extension = true,
};
