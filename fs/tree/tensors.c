/* tensors/ and tensors.tsv */
#include "fs/tree/kind.h"
#include "fs/tree/print.h"

#include <inttypes.h>

static const struct wf_tensor *tensor_of(const struct wf_tree *tree, uint32_t item)
{
    return tree->model->tensors[item];
}

bool wf_check_f32_item(const struct wf_tree *tree, uint32_t item, struct wf_error *error)
{
    return wf_tensor_check_f32(tree->decoder, tensor_of(tree, item), error);
}

static bool check_raw(const struct wf_tree *tree, uint32_t item, struct wf_error *error)
{
    return wf_tensor_check(tensor_of(tree, item), error);
}

static bool render_dtype(const struct wf_tree *tree, uint32_t item, struct wf_place *place,
                         struct wf_buffer *out)
{
    (void)place;
    wf_buffer_add_text(out, tensor_of(tree, item)->dtype_name);
    wf_buffer_add_char(out, '\n');
    return false;
}

static bool render_shape(const struct wf_tree *tree, uint32_t item, struct wf_place *place,
                         struct wf_buffer *out)
{
    (void)place;
    wf_print_shape(out, tensor_of(tree, item), " ");
    wf_buffer_add_char(out, '\n');
    return false;
}

static bool size_raw(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = tensor_of(tree, item)->raw_bytes;
    return true;
}

static bool read_raw(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                     struct wf_error *error)
{
    return wf_tensor_read_raw(tree->decoder, tensor_of(tree, item), read->offset, read->bytes,
                              read->out, error);
}

static bool has_f32(const struct wf_tree *tree, uint32_t item)
{
    return tensor_of(tree, item)->has_f32;
}

static bool size_f32(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = tensor_of(tree, item)->elements * sizeof(float);
    return true;
}

static bool read_f32(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                     struct wf_error *error)
{
    return wf_read_f32_bytes(tree, tensor_of(tree, item), read, error);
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
    .exists = has_f32,
    .cost = WF_COST_BULK,
    .size = size_f32,
    .read = read_f32,
    .check = wf_check_f32_item,
};

static const struct wf_kind tensor_directory = {
    .name = "",
    .each = WF_EACH_TENSOR,
    .children = (const struct wf_kind *const[]){&dtype, &f32, &raw, &shape, NULL},
};

const struct wf_kind wf_kind_tensors = {
    .name = "tensors",
    .children = (const struct wf_kind *const[]){&tensor_directory, NULL},
};

static bool render_table(const struct wf_tree *tree, uint32_t item, struct wf_place *place,
                         struct wf_buffer *out)
{
    (void)item;
    if (place->step == 0) {
        wf_buffer_add_text(out, "name\tdtype\tshape\telements\tbytes\tpart_of\n");
    } else {
        const struct wf_tensor *row = tree->model->tensors[place->step - 1];
        wf_buffer_printf(out, "%s\t%s\t%s", row->name.shown, row->dtype_name, row->rank ? "" : "-");
        wf_print_shape(out, row, " ");
        wf_buffer_printf(out, "\t%" PRIu64 "\t%" PRIu64 "\t%s\n", row->elements, row->raw_bytes,
                         row->part_of ? row->part_of->name.shown : "-");
    }
    return place->step++ < tree->model->tensor_count;
}

const struct wf_kind wf_kind_tensor_table = {.name = "tensors.tsv", .render = render_table};
