/* views/npy/<name>.npy: a header of NumPy's format 1.0, then the tensor's f32. */
#include "core/model/print.h"
#include "core/ops/bytes.h"
#include "fs/tree/kind.h"

#define MAGIC "\x93NUMPY\x01\x00"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define PREFIX_BYTES (MAGIC_BYTES + sizeof(uint16_t))
#define DATA_ALIGNMENT 64

static struct wf_buffer render_header(const struct wf_tensor *tensor)
{
    struct wf_buffer header = {0};
    wf_buffer_add(&header, MAGIC, MAGIC_BYTES);
    wf_buffer_add_uint(&header, 0, sizeof(uint16_t));
    wf_buffer_add_text(&header, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    wf_print_shape(&header, tensor, ", ");
    wf_buffer_add_text(&header, tensor->rank == 1 ? ",), }" : "), }");
    wf_buffer_printf(&header, "%*s", (int)(DATA_ALIGNMENT - header.bytes % DATA_ALIGNMENT), "\n");
    if (!header.failed) {
        uint16_t length = (uint16_t)(header.bytes - PREFIX_BYTES);
        memcpy(header.data + MAGIC_BYTES, &length, sizeof length);
    }
    return header;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    const struct wf_tensor *tensor = wf_file_tensor(file);
    struct wf_buffer header = render_header(tensor);
    if (!wf_rendered_bytes(&header, bytes, error))
        return false;
    *bytes += tensor->elements * sizeof(float);
    return true;
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    const struct wf_tensor *tensor = wf_file_tensor(file);
    struct wf_buffer header = render_header(tensor);
    return wf_read_take_rendered(read, &header, error) &&
           (read->bytes == 0 ||
            wf_read_f32_bytes(read->decoder, tensor, read->offset, read->bytes, read->out, error));
}

static const struct wf_kind array = {
    .name = ".npy",
    .each = WF_EACH_TENSOR,
    .exists = wf_file_has_f32,
    .cost = WF_COST_BULK,
    .size = size,
    .read = read_range,
    .check = wf_file_check_f32,
};

const struct wf_kind wf_kind_npy = WF_DIRECTORY("npy", &array);
