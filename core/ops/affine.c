#include "core/ops/affine.h"

#include "core/base/limits.h"

#include <inttypes.h>

/* Enough to make system calls rare, and few enough to be scaled while in the processor's cache. */
#define WINDOW_ELEMENTS ((size_t)1 << 16)

struct wf_extents wf_affine_groups(const struct wf_affine *weight)
{
    return (struct wf_extents){weight->extents.matrices,
                               wf_divide_up(weight->extents.rows, weight->group_rows),
                               wf_divide_up(weight->extents.columns, weight->group_columns)};
}

/* A group index whose entries are known to be in range. */
struct index {
    bool in_order; /* the groups are plain runs of columns after all */
    uint32_t groups[];
};

/* One read of a weight. */
struct reading {
    const struct wf_decoder *decoder;
    const struct wf_tensor *tensor;
    const struct wf_affine *weight;
    const uint32_t *index; /* NULL where groups are runs of columns */
    struct wf_buffer stage;
    struct wf_buffer operands;
};

static bool fill_index(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct reading *reading = request->context;
    const struct wf_affine *weight = reading->weight;
    const struct wf_tensor *stored = weight->group_index;
    struct index *index = data;
    if (!wf_input_read_raw(reading->decoder, stored, 0, (size_t)stored->raw_bytes, index->groups,
                           error))
        return false;

    uint64_t groups = weight->scales.extents.columns;
    index->in_order = true;
    for (uint64_t i = 0; i < weight->extents.columns; i++) {
        if (index->groups[i] >= groups)
            return wf_fail(error, "%s: tensor %s names group %" PRId32 ", of %" PRIu64 " groups",
                           wf_tensor_path(stored), WF_ESCAPED(stored->name.stored),
                           (int32_t)index->groups[i], groups);
        index->in_order = index->in_order && index->groups[i] == i / weight->group_columns;
    }
    return true;
}

static const struct index *borrow_index(const struct reading *reading, struct wf_error *error)
{
    struct wf_chunk_request request = {
        .owner = reading->tensor->cache_owner,
        .index = wf_op_chunk(0),
        .bytes = sizeof(struct index) + (size_t)reading->weight->group_index->raw_bytes,
        .fill = fill_index,
        .context = reading,
        .cancel = reading->decoder->cancel,
    };
    return wf_cache_get(reading->decoder->cache, &request, error);
}

/* The largest window that starts at element `first` and stays within `count`. */
static struct wf_window next_window(struct wf_extents extents, uint64_t first, size_t count)
{
    uint64_t row = first / extents.columns;
    struct wf_window window = {.matrix = row / extents.rows,
                               .row = row % extents.rows,
                               .column = first % extents.columns,
                               .rows = 1};
    uint64_t room = wf_min(count, WINDOW_ELEMENTS);
    window.columns = (size_t)wf_min(room, extents.columns - window.column);
    if (window.columns == extents.columns)
        window.rows = (size_t)wf_min(room / extents.columns, extents.rows - window.row);
    return window;
}

/* The groups that the elements of `window` belong to. */
static struct wf_window groups_of(const struct reading *reading, struct wf_window window)
{
    const struct wf_affine *weight = reading->weight;
    uint64_t last_row = (window.row + window.rows - 1) / weight->group_rows;
    uint64_t last_column = (window.column + window.columns - 1) / weight->group_columns;
    struct wf_window groups = {.matrix = window.matrix,
                               .row = window.row / weight->group_rows,
                               .column = window.column / weight->group_columns};
    if (reading->index) {
        groups.column = 0;
        last_column = weight->scales.extents.columns - 1;
    }
    groups.rows = (size_t)(last_row - groups.row + 1);
    groups.columns = (size_t)(last_column - groups.column + 1);
    return groups;
}

static bool read_groups(struct reading *reading, struct wf_window window, struct wf_groups *groups,
                        struct wf_error *error)
{
    const struct wf_affine *weight = reading->weight;
    const struct wf_plane *planes[] = {&weight->zeros, &weight->scales, &weight->biases};
    size_t count = window.rows * window.columns;
    reading->operands.bytes = 0;
    float *numbers = wf_buffer_extend(&reading->operands, WF_COUNT(planes) * count * sizeof(float));
    if (!numbers)
        return wf_fail_memory(error);
    for (size_t i = 0; i < WF_COUNT(planes); i++)
        if (!wf_plane_read(reading->decoder, planes[i], window, &reading->stage,
                           numbers + i * count, error))
            return false;
    *groups = (struct wf_groups){numbers, numbers + count, numbers + 2 * count};
    return true;
}

static void divide_runs(struct wf_groups groups, size_t count, size_t size, float *restrict values)
{
    for (size_t group = 0; group < count; group++, values += size) {
        float zero = groups.zeros[group], scale = groups.scales[group];
        size_t i = 0;
        for (; i + WF_LANES <= size; i += WF_LANES)
            for (size_t lane = 0; lane < WF_LANES; lane++)
                values[i + lane] = (values[i + lane] - zero) / scale;
        for (; i < size; i++)
            values[i] = (values[i] - zero) / scale;
    }
}

/* Turns `count` levels of one row, from `column` on, into values. */
static void apply_groups(const struct reading *reading, struct wf_groups groups, uint64_t column,
                         size_t count, float *values)
{
    const struct wf_code_kernels *kernels = wf_code_kernels(reading->decoder->simd);
    const struct wf_affine *weight = reading->weight;
    uint64_t size = weight->group_columns;
    if (reading->index) {
        kernels->apply_indexed(groups, (size_t)weight->scales.extents.columns,
                               reading->index + column, count, values);
    } else if (size == 1 && !weight->divides) {
        kernels->apply_each(groups, count, values);
    } else {
        void (*apply)(struct wf_groups, size_t, size_t, float *) =
            weight->divides ? divide_runs : kernels->apply_runs;
        size_t head = (size_t)wf_min(count, size - column % size);
        size_t whole = (size_t)((count - head) / size);
        size_t tail = (size_t)((count - head) % size);
        apply(groups, 1, head, values);
        apply(wf_groups_from(groups, 1), whole, (size_t)size, values + head);
        apply(wf_groups_from(groups, 1 + whole), tail > 0, tail, values + count - tail);
    }
}

/* The same with the scales in their full width. `group` is the index of the row's first. */
static bool apply_f64_scales(struct reading *reading, struct wf_groups groups, uint64_t group,
                             struct wf_window row, float *values, struct wf_error *error)
{
    const struct wf_tensor *stored = reading->weight->scales.tensor;
    uint64_t size = reading->weight->group_columns;
    size_t count = (size_t)wf_divide_up(row.column % size + row.columns, size);
    reading->stage.bytes = 0;
    double *scales = wf_buffer_extend(&reading->stage, count * sizeof *scales);
    if (!scales)
        return wf_fail_memory(error);
    if (!wf_input_read_raw(reading->decoder, stored, group * sizeof *scales, count * sizeof *scales,
                           scales, error))
        return false;
    if (stored->big_endian)
        wf_dtype_swap(stored->dtype, (uint8_t *)scales, count);
    for (size_t i = 0, done = 0; i < count; i++)
        for (uint64_t end = wf_min((i + 1) * size - row.column % size, row.columns); done < end;
             done++)
            values[done] = (float)((double)(values[done] - groups.zeros[i]) * scales[i]);
    return true;
}

static bool read_window(struct reading *reading, struct wf_window window, float *out,
                        struct wf_error *error)
{
    const struct wf_affine *weight = reading->weight;
    struct wf_window covered = groups_of(reading, window);
    struct wf_groups groups;
    if (!read_groups(reading, covered, &groups, error) ||
        !wf_plane_read(reading->decoder, &weight->codes, window, &reading->stage, out, error))
        return false;
    for (size_t row = 0; row < window.rows; row++) {
        size_t group_row = (size_t)((window.row + row) / weight->group_rows - covered.row);
        struct wf_groups of_row = wf_groups_from(groups, group_row * covered.columns);
        float *values = out + row * window.columns;
        struct wf_extents all = weight->scales.extents;
        uint64_t first = (covered.matrix * all.rows + covered.row + group_row) * all.columns;
        if (!weight->multiplies_in_f64)
            apply_groups(reading, of_row, window.column, window.columns, values);
        else if (!apply_f64_scales(reading, of_row, first + covered.column, window, values, error))
            return false;
    }
    return true;
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct wf_affine *weight = tensor->op_data;
    struct reading reading = {decoder, tensor, .weight = weight};
    const struct index *index = NULL;
    if (weight->group_index) {
        index = borrow_index(&reading, error);
        if (!index)
            return false;
        reading.index = index->in_order ? NULL : index->groups;
    }

    bool ok = true;
    for (size_t done = 0; ok && done < count;) {
        struct wf_window window = next_window(weight->extents, first + done, count - done);
        ok = read_window(&reading, window, out + done, error);
        done += window.rows * window.columns;
    }

    wf_buffer_free(&reading.stage);
    wf_buffer_free(&reading.operands);
    if (index)
        wf_cache_put(decoder->cache, index);
    return ok;
}

static bool check_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      struct wf_error *error)
{
    struct reading reading = {decoder, tensor, .weight = tensor->op_data};
    if (!reading.weight->group_index)
        return true;
    const struct index *index = borrow_index(&reading, error);
    if (index)
        wf_cache_put(decoder->cache, index);
    return index != NULL;
}

const struct wf_op wf_op_affine = {.read_f32 = read_f32, .check_f32 = check_f32};

static bool check_sizes(const struct wf_affine *weight, struct wf_error *error)
{
    struct wf_extents extents = weight->extents;
    uint64_t elements;
    if (!wf_multiply(extents.rows, extents.columns, &elements) ||
        !wf_multiply(elements, extents.matrices, &elements) || elements > WF_MAX_ELEMENTS)
        return wf_fail(error, "its shape passes the limit of 2^58 elements");
    if (elements == 0 || weight->group_rows == 0 || weight->group_columns == 0)
        return wf_fail(error, "its shape or its groups have an extent of 0");

    const struct wf_tensor *index = weight->group_index;
    if (!index)
        return true;
    if (strcmp(index->dtype_name, "I32") != 0 || index->elements != extents.columns)
        return wf_fail(error, "%s does not fit: expected %" PRIu64 " of I32",
                       WF_ESCAPED(index->name.stored), extents.columns);
    return extents.columns <= WF_MAX_INDEXED_COLUMNS ||
           wf_fail(error, "%s passes the limit of %" PRIu64 " entries",
                   WF_ESCAPED(index->name.stored), WF_MAX_INDEXED_COLUMNS);
}

static bool check_floats(const struct wf_plane *plane, struct wf_error *error)
{
    const struct wf_dtype *dtype = plane->storage == WF_PLANE_PLAIN ? plane->tensor->dtype : NULL;
    return !dtype || dtype->number == WF_NUMBER_FLOAT ||
           wf_fail(error, "%s is %s where a float is expected",
                   WF_ESCAPED(plane->tensor->name.stored), dtype->name);
}

static bool fit_planes(struct wf_model *model, struct wf_affine *weight, struct wf_error *error)
{
    /* Subtracting 0 and adding -0 change no number, not even the sign of a zero. */
    if (weight->zeros.storage == WF_PLANE_ABSENT)
        weight->zeros = wf_plane_constant(0.0F);
    if (weight->biases.storage == WF_PLANE_ABSENT)
        weight->biases = wf_plane_constant(-0.0F);

    if (!check_sizes(weight, error) || !check_floats(&weight->scales, error) ||
        !check_floats(&weight->biases, error))
        return false;
    struct wf_extents groups = wf_affine_groups(weight);
    return wf_plane_fit(&weight->codes, weight->extents, model, error) &&
           wf_plane_fit(&weight->scales, groups, model, error) &&
           wf_plane_fit(&weight->zeros, groups, model, error) &&
           wf_plane_fit(&weight->biases, groups, model, error);
}

static bool attach(struct wf_model *model, struct wf_tensor *tensor, const struct wf_affine *weight,
                   struct wf_error *error)
{
    const struct wf_tensor *inputs[] = {
        tensor->inputs[0],     weight->codes.tensor, weight->codes.level_tensor,
        weight->scales.tensor, weight->zeros.tensor, weight->biases.tensor,
        weight->group_index,
    };
    size_t count = 1;
    for (size_t i = 1; i < WF_COUNT(inputs); i++)
        if (inputs[i] && inputs[i] != inputs[0])
            inputs[count++] = inputs[i];

    tensor->dtype = NULL;
    tensor->has_f32 = true;
    tensor->op = &wf_op_affine;
    tensor->op_data = wf_model_copy(model, weight, sizeof *weight, error);
    return tensor->op_data && wf_model_set_inputs(model, tensor, inputs, count, error);
}

struct wf_tensor *wf_affine_new(struct wf_model *model, struct wf_affine weight,
                                const struct wf_tensor *stored, const uint64_t *shape,
                                uint32_t rank, struct wf_error *error)
{
    if (!fit_planes(model, &weight, error))
        return NULL;
    struct wf_tensor *tensor = wf_model_new_view(model, stored, shape, rank, error);
    return tensor && attach(model, tensor, &weight, error) ? tensor : NULL;
}
