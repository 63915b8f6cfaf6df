/* What torch.save writes, in either of its containers. checkpoint.h explains the parts. */
#include "core/formats/format.h"

#include "core/formats/pytorch/checkpoint.h"
#include "core/io/zip.h"

/* Any pickle that begins with its protocol, so that one of something else can be called so. */
static bool is_pickle(struct wf_str head)
{
    return (head.bytes >= 2 && head.data[0] == '\x80' && head.data[1] >= 2 && head.data[1] <= 5) ||
           wf_str_starts_with(head, "L119547037"); /* the magic number in protocol 1 */
}

static bool recognizes(struct wf_str head, uint64_t file_bytes)
{
    (void)file_bytes;
    return wf_zip_recognizes(head) || is_pickle(head);
}

static bool read_container(struct wf_torch_file *file, struct wf_error *error)
{
    char bytes[WF_FORMAT_HEAD_BYTES];
    struct wf_str head;
    if (!wf_format_read_head(file->source, bytes, &head, error))
        return false;
    return wf_zip_recognizes(head) ? wf_torch_read_archive(file, error)
                                   : wf_torch_read_sequence(file, error);
}

static bool load(struct wf_model *model, struct wf_source *source,
                 const struct wf_open_options *options, struct wf_error *error)
{
    (void)options;
    struct wf_torch_file file = {.model = model, .source = source};
    bool ok = read_container(&file, error) && wf_torch_flatten(&file, error);
    wf_map_free(&file.storages_by_key);
    wf_pickle_free(&file.pickle);

    model->format = "pytorch";
    model->version = file.version;
    model->big_endian = file.big_endian;
    model->last_name_wins = true; /* as in a Python dict */
    return ok;
}

const struct wf_format wf_format_pytorch = {.recognizes = recognizes, .load = load};
