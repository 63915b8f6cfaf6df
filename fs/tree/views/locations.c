/* views/locations.tsv: where each tensor's stored bytes begin. */
#include "core/model/print.h"
#include "fs/tree/kind.h"

#include <inttypes.h>

static bool render(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    if (place->step == 0) {
        wf_buffer_add_text(out, "name\tfile\toffset\tbytes\n");
    } else {
        const struct wf_tensor *tensor = file->model->tensors[place->step - 1];
        wf_buffer_printf(out, "%s\t", tensor->name.shown);
        if (tensor->source && !tensor->source->file) {
            wf_escape_line(out, wf_str_of(tensor->source->path));
            wf_buffer_printf(out, "\t%" PRIu64, tensor->offset);
        } else {
            wf_buffer_add_text(out, "-\t-");
        }
        wf_buffer_printf(out, "\t%" PRIu64 "\n", tensor->raw_bytes);
    }
    return place->step++ < file->model->tensor_count;
}

const struct wf_kind wf_kind_locations = {.name = "locations.tsv", .render = render};
