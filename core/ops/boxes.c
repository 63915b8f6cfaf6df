#include "core/ops/boxes.h"

#include "core/ops/computed.h"

/* Short runs that lie this close together share one read, since a system call costs more. */
#define MAX_GAP_BYTES (2 * WF_KIB)
#define STAGE_BYTES (64 * WF_KIB)
#define MAX_STAGED_RUNS 256

/* The rows are numbered along this many axes, so that a box can visit its input in any order. */
#define ROW_AXES 3

/* The least that can be moved: a block of the dtype, or a row if an op does the decoding. */
struct unit {
    uint64_t elements;
    uint64_t bytes;
};

/* Box i comes from input i. All of these count elements. */
struct box {
    uint64_t column; /* of the result */
    uint64_t width;
    uint64_t first;           /* where its first row lies in the input */
    uint64_t steps[ROW_AXES]; /* in the input */
};

struct layout {
    struct unit unit;
    uint64_t extents[ROW_AXES]; /* the slowest first */
    uint64_t width;
    struct box boxes[];
};

/* Runs of one input that wait to be fetched with one read. Offsets count bytes, also for f32. */
struct batch {
    const struct wf_decoder *decoder;
    const struct wf_tensor *input;
    bool as_f32;
    uint64_t start;
    uint64_t end;
    size_t count;
    struct run {
        uint64_t start;
        size_t bytes;
        char *out;
    } * runs;
};

static bool flush(struct batch *batch, struct wf_error *error)
{
    _Alignas(64) char stage[STAGE_BYTES];
    size_t count = batch->count;
    size_t bytes = (size_t)(batch->end - batch->start);
    if (count == 0)
        return true;
    batch->count = 0;
    void *to = count == 1 ? batch->runs[0].out : stage;
    if (!(batch->as_f32
              ? wf_input_read_f32(batch->decoder, batch->input, batch->start / sizeof(float),
                                  bytes / sizeof(float), to, error)
              : wf_input_read_raw(batch->decoder, batch->input, batch->start, bytes, to, error)))
        return false;
    for (const struct run *run = batch->runs; count > 1 && run < batch->runs + count; run++)
        memcpy(run->out, stage + (run->start - batch->start), run->bytes);
    return true;
}

static bool add_run(struct batch *batch, struct run run, struct wf_error *error)
{
    uint64_t end = run.start + run.bytes;
    bool fits = batch->count > 0 && batch->count < MAX_STAGED_RUNS &&
                run.start <= batch->end + MAX_GAP_BYTES && batch->start <= end + MAX_GAP_BYTES &&
                wf_max(batch->end, end) - wf_min(batch->start, run.start) <= STAGE_BYTES;
    if (!fits && !flush(batch, error))
        return false;
    batch->start = fits ? wf_min(batch->start, run.start) : run.start;
    batch->end = fits ? wf_max(batch->end, end) : end;
    batch->runs[batch->count++] = run;
    return true;
}

static uint64_t bytes_of(struct unit unit, uint64_t elements)
{
    return elements / unit.elements * unit.bytes;
}

static uint64_t row_in_input(const struct layout *layout, const struct box *box, uint64_t row)
{
    uint64_t element = box->first;
    for (size_t i = ROW_AXES; row > 0 && i-- > 0; row /= layout->extents[i])
        element += row % layout->extents[i] * box->steps[i];
    return element;
}

/* The index of the box that holds a column. */
static size_t find_box(const struct wf_tensor *tensor, uint64_t column)
{
    const struct layout *layout = tensor->op_data;
    size_t low = 0;
    for (size_t high = tensor->input_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (layout->boxes[middle].column <= column)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Goes box by box and not row by row, so that the rows of one input can share a read. */
static bool read_boxes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       bool as_f32, uint64_t offset, size_t bytes, char *out,
                       struct wf_error *error)
{
    const struct layout *layout = tensor->op_data;
    struct unit unit = as_f32 ? (struct unit){1, sizeof(float)} : layout->unit;
    uint64_t row_bytes = bytes_of(unit, layout->width);
    uint64_t end = offset + bytes;
    size_t first_box = 0;
    size_t last_box = tensor->input_count - 1;
    if (offset / row_bytes == (end - 1) / row_bytes) {
        first_box = find_box(tensor, offset % row_bytes / unit.bytes * unit.elements);
        last_box = find_box(tensor, (end - 1) % row_bytes / unit.bytes * unit.elements);
    }

    struct run runs[MAX_STAGED_RUNS];
    for (size_t i = first_box; i <= last_box; i++) {
        struct batch batch = {decoder, tensor->inputs[i], as_f32, .runs = runs};
        const struct box *box = &layout->boxes[i];
        uint64_t box_bytes = bytes_of(unit, box->width);
        uint64_t row = offset / row_bytes;
        for (uint64_t at = row * row_bytes + bytes_of(unit, box->column); at < end;
             at += row_bytes, row++) {
            uint64_t from = wf_max(at, offset);
            uint64_t to = wf_min(at + box_bytes, end);
            struct run run = {bytes_of(unit, row_in_input(layout, box, row)) + (from - at),
                              (size_t)(to - from), out + (from - offset)};
            if (from < to && !add_run(&batch, run, error))
                return false;
        }
        if (!flush(&batch, error))
            return false;
    }
    return true;
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    return read_boxes(decoder, tensor, false, offset, bytes, out, error);
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    return read_boxes(decoder, tensor, true, first * sizeof *out, count * sizeof *out, (char *)out,
                      error);
}

static struct unit unit_of(const struct wf_tensor *tensor)
{
    if (tensor->dtype)
        return (struct unit){tensor->dtype->block_elements, tensor->dtype->block_bytes};
    uint64_t row = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    uint64_t rows = tensor->elements / row;
    return tensor->raw_bytes % rows == 0 ? (struct unit){row, tensor->raw_bytes / rows}
                                         : (struct unit){tensor->elements, tensor->raw_bytes};
}

/* Whether the box can be copied, byte for byte, into a tensor that is stored as `like` is. */
static bool keeps_blocks(const struct box *box, const struct wf_tensor *input,
                         const struct wf_tensor *like)
{
    struct unit unit = unit_of(input);
    bool keeps = strcmp(input->dtype_name, like->dtype_name) == 0 && input->dtype == like->dtype &&
                 input->big_endian == like->big_endian && unit.bytes == unit_of(like).bytes &&
                 unit.elements == unit_of(like).elements && box->first % unit.elements == 0 &&
                 box->width % unit.elements == 0;
    for (size_t i = 0; i < ROW_AXES; i++)
        keeps &= box->steps[i] % unit.elements == 0;
    return keeps;
}

/* Returns the inputs themselves, or their casts to F32 if their blocks cannot be kept. */
static const struct wf_tensor *const *cast_if_needed(struct wf_model *model,
                                                     const struct layout *layout,
                                                     const struct wf_tensor *const *inputs,
                                                     size_t count, struct wf_error *error)
{
    size_t kept = 0;
    while (kept < count && keeps_blocks(&layout->boxes[kept], inputs[kept], inputs[0]))
        kept++;
    if (kept == count)
        return inputs;
    const struct wf_tensor **casts = wf_model_alloc(model, count, sizeof *casts, error);
    for (size_t i = 0; casts && i < count; i++) {
        casts[i] = wf_map_values(model, inputs[i], WF_IDENTITY, error);
        if (!casts[i])
            return NULL;
    }
    return casts;
}

static struct wf_tensor *new_boxes(struct wf_model *model, struct layout *layout,
                                   const struct wf_tensor *const *inputs, size_t count,
                                   const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    static const struct wf_op of_blocks = {.read_raw = read_raw};
    static const struct wf_op of_values = {.read_raw = read_raw, .read_f32 = read_f32};
    inputs = cast_if_needed(model, layout, inputs, count, error);
    struct wf_tensor *tensor =
        inputs ? wf_model_new_view(model, inputs[0], shape, rank, error) : NULL;
    if (!tensor || (count > 1 && !wf_model_set_inputs(model, tensor, inputs, count, error)))
        return NULL;
    layout->unit = unit_of(inputs[0]);
    tensor->raw_bytes = bytes_of(layout->unit, tensor->elements);
    if (tensor->elements == layout->boxes[0].width)
        tensor->offset += bytes_of(layout->unit, layout->boxes[0].first);
    else
        tensor->source = NULL;
    tensor->op = tensor->dtype ? &of_blocks : &of_values;
    tensor->op_data = layout;
    return tensor;
}

static struct layout *new_layout(struct wf_model *model, uint64_t a, uint64_t b, uint64_t c,
                                 size_t boxes, struct wf_error *error)
{
    struct layout *layout =
        wf_model_alloc(model, 1, sizeof *layout + boxes * sizeof *layout->boxes, error);
    if (layout)
        *layout = (struct layout){.extents = {a, b, c}};
    return layout;
}

struct wf_tensor *wf_concat(struct wf_model *model, const struct wf_tensor *const *inputs,
                            size_t count, uint64_t rows, const uint64_t *shape, uint32_t rank,
                            struct wf_error *error)
{
    struct layout *layout = new_layout(model, 1, 1, rows, count, error);
    if (!layout)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        uint64_t width = inputs[i]->elements / rows;
        layout->boxes[i] = (struct box){layout->width, width, .steps = {0, 0, width}};
        layout->width += width;
    }
    return new_boxes(model, layout, inputs, count, shape, rank, error);
}

struct wf_tensor *wf_slice(struct wf_model *model, const struct wf_tensor *input, uint64_t rows,
                           uint64_t first, uint64_t width, const uint64_t *shape, uint32_t rank,
                           struct wf_error *error)
{
    struct layout *layout = new_layout(model, 1, 1, rows, 1, error);
    if (!layout)
        return NULL;
    layout->width = width;
    layout->boxes[0] = (struct box){0, width, first, {0, 0, input->elements / rows}};
    return new_boxes(model, layout, &input, 1, shape, rank, error);
}

struct wf_tensor *wf_regroup(struct wf_model *model, const struct wf_tensor *input, uint64_t a,
                             uint64_t b, uint64_t c, struct wf_error *error)
{
    struct layout *layout = new_layout(model, a, c, b, 1, error);
    if (!layout)
        return NULL;
    uint64_t rest = layout->width = input->elements / a / b / c;
    layout->boxes[0] = (struct box){0, rest, 0, {b * c * rest, rest, c * rest}};
    return new_boxes(model, layout, &input, 1, input->shape, input->rank, error);
}
