/* tensors/ and tensors.tsv */
#include "core/model/print.h"
#include "core/ops/bytes.h"
#include "fs/tree/kind.h"

#include <inttypes.h>

static bool check_raw(const struct wf_file *file, const struct wf_decoder *decoder,
                      struct wf_error *error)
{
    (void)decoder;
    return wf_tensor_check(wf_file_tensor(file), error);
}

static bool render_dtype(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    (void)place;
    wf_buffer_add_text(out, wf_file_tensor(file)->dtype_name);
    wf_buffer_add_char(out, '\n');
    return false;
}

static bool render_shape(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    (void)place;
    wf_print_shape(out, wf_file_tensor(file), " ");
    wf_buffer_add_char(out, '\n');
    return false;
}

static bool size_raw(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = wf_file_tensor(file)->raw_bytes;
    return true;
}

static bool read_raw(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    return wf_tensor_read_raw(read->decoder, wf_file_tensor(file), read->offset, read->bytes,
                              read->out, error);
}

static bool size_f32(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = wf_file_tensor(file)->elements * sizeof(float);
    return true;
}

static bool read_f32(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    return wf_read_f32_bytes(read->decoder, wf_file_tensor(file), read->offset, read->bytes,
                             read->out, error);
}

static const struct wf_kind dtype = {.name = "dtype", .render = render_dtype};

static const struct wf_kind shape = {.name = "shape", .render = render_shape};

static const struct wf_kind raw = {
    .name = "raw",
    .cost = WF_COST_BULK,
    .size = size_raw,
    .read = read_raw,
    .check = check_raw,
};

static const struct wf_kind f32 = {
    .name = "f32",
    .exists = wf_file_has_f32,
    .cost = WF_COST_BULK,
    .size = size_f32,
    .read = read_f32,
    .check = wf_file_check_f32,
};

static const struct wf_kind tensor_directory = {
    .name = "",
    .each = WF_EACH_TENSOR,
    .children = (const struct wf_kind *const[]){&dtype, &f32, &raw, &shape, NULL},
};

const struct wf_kind wf_kind_tensors = WF_DIRECTORY("tensors", &tensor_directory);

static bool render_table(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    if (place->step == 0) {
        wf_buffer_add_text(out, "name\tdtype\tshape\telements\tbytes\tpart_of\n");
    } else {
        const struct wf_tensor *row = file->model->tensors[place->step - 1];
        wf_buffer_printf(out, "%s\t%s\t%s", row->name.shown, row->dtype_name, row->rank ? "" : "-");
        wf_print_shape(out, row, " ");
        wf_buffer_printf(out, "\t%" PRIu64 "\t%" PRIu64 "\t%s\n", row->elements, row->raw_bytes,
                         row->part_of ? row->part_of->name.shown : "-");
    }
    return place->step++ < file->model->tensor_count;
}

const struct wf_kind wf_kind_tensor_table = {.name = "tensors.tsv", .render = render_table};
