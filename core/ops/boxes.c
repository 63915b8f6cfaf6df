#include "core/ops/boxes.h"

#include "core/base/limits.h"
#include "core/ops/computed.h"

#include <stdlib.h>

/* Short runs that lie this close together share one read, since a system call costs more. */
#define MAX_GAP_BYTES (2 * WF_KIB)
#define STAGE_BYTES (64 * WF_KIB)
#define MAX_STAGED_RUNS 256

/* With more inputs than this, a read checks only the files that it touches. */
#define FEW_INPUTS 2

/* The least that can be moved: a block of the dtype, or a row if an op does the decoding. */
struct unit {
    uint64_t elements;
    uint64_t bytes;
};

/* Where a box lies along one axis of the result. Spans and boxes count elements. */
struct span {
    uint64_t offset;
    uint64_t extent;
    uint64_t step; /* in the input; 1 on the last axis */
};

/* A box is a series of *runs*, one for each index of the axes before the last. */
struct box {
    const struct wf_tensor *input;
    uint64_t first; /* where its first run lies in the input */
    struct span *spans;
    uint64_t start; /* where its first run lies in the result */
    uint64_t reach; /* the furthest end in the result of this box and all before it */
};

/* The boxes are sorted by their starts, and box i comes from input i. */
struct layout {
    struct unit unit;
    uint32_t rank;           /* at least 1 */
    const uint64_t *extents; /* the slowest first; they need not be the tensor's shape */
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
    return (unit.elements == 1 ? elements : elements / unit.elements) * unit.bytes;
}

struct place {
    uint64_t in_input;
    uint64_t in_result;
};

static struct place locate_run(const struct layout *layout, const struct box *box, uint64_t run)
{
    uint32_t last = layout->rank - 1;
    struct place place = {box->first, box->spans[last].offset};
    uint64_t stride = layout->extents[last];
    for (uint32_t i = last; i-- > 0; stride *= layout->extents[i]) {
        const struct span *span = &box->spans[i];
        uint64_t index = i > 0 ? run % span->extent : run;
        run = i > 0 ? run / span->extent : 0;
        place.in_input += index * span->step;
        place.in_result += (span->offset + index) * stride;
    }
    return place;
}

/* A range of the result's bytes, with the coordinates of its ends. The last axis counts bytes. */
struct request {
    const struct layout *layout;
    struct unit unit;
    uint64_t offset;
    uint64_t from[WF_MAX_RANK];
    uint64_t to[WF_MAX_RANK];
};

static void find_coordinates(const struct request *request, uint64_t offset, uint64_t *coordinates)
{
    const struct layout *layout = request->layout;
    for (uint32_t i = layout->rank - 1; i > 0; i--) {
        uint64_t extent = layout->extents[i];
        extent = i == layout->rank - 1 ? bytes_of(request->unit, extent) : extent;
        coordinates[i] = offset % extent;
        offset /= extent;
    }
    coordinates[0] = offset;
}

/* How many of the box's bytes precede that point of the result. */
static uint64_t bytes_before(const struct request *request, const struct box *box,
                             const uint64_t *coordinates)
{
    uint64_t bytes = 0;
    bool is_inside = true;
    for (uint32_t i = 0; i < request->layout->rank; i++) {
        struct span span = box->spans[i];
        if (i == request->layout->rank - 1) {
            span.offset = bytes_of(request->unit, span.offset);
            span.extent = bytes_of(request->unit, span.extent);
        }
        bytes *= span.extent;
        is_inside &= coordinates[i] >= span.offset;
        bytes += is_inside ? wf_min(coordinates[i] - span.offset, span.extent) : 0;
        is_inside &= coordinates[i] < span.offset + span.extent;
    }
    return bytes;
}

/* Reads the box's bytes `from` to `to`, each into its place. */
static bool read_box(const struct request *request, const struct box *box, uint64_t from,
                     uint64_t to, struct batch *batch, char *out, struct wf_error *error)
{
    const struct layout *layout = request->layout;
    uint64_t run_bytes = bytes_of(request->unit, box->spans[layout->rank - 1].extent);
    for (uint64_t number = from / run_bytes, skip = from % run_bytes; from < to; skip = 0) {
        struct place place = locate_run(layout, box, number++);
        struct run run = {bytes_of(request->unit, place.in_input) + skip,
                          (size_t)wf_min(run_bytes - skip, to - from),
                          out +
                              (bytes_of(request->unit, place.in_result) + skip - request->offset)};
        if (!add_run(batch, run, error))
            return false;
        from += run.bytes;
    }
    return flush(batch, error);
}

/* The index of the first box that reaches past an element. */
static size_t find_box(const struct wf_tensor *tensor, uint64_t element)
{
    const struct layout *layout = tensor->op_data;
    size_t low = 0;
    for (size_t high = tensor->input_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (layout->boxes[middle].reach <= element)
            low = middle + 1;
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
    struct request request = {layout, unit, .offset = offset};
    find_coordinates(&request, offset, request.from);
    find_coordinates(&request, offset + bytes, request.to);

    struct run runs[MAX_STAGED_RUNS];
    for (size_t i = find_box(tensor, offset / unit.bytes * unit.elements);
         i < tensor->input_count && bytes_of(unit, layout->boxes[i].start) < offset + bytes; i++) {
        const struct box *box = &layout->boxes[i];
        uint64_t from = bytes_before(&request, box, request.from);
        uint64_t to = bytes_before(&request, box, request.to);
        if (from == to)
            continue;
        struct batch batch = {decoder, box->input, as_f32, .runs = runs};
        bool ok = read_box(&request, box, from, to, &batch, out, error);
        if ((tensor->joins_many && !wf_tensor_check(box->input, error)) || !ok)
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
    if (!tensor->has_f32 && tensor->raw_bytes % tensor->elements == 0) /* such as complex numbers */
        return (struct unit){1, tensor->raw_bytes / tensor->elements};
    uint64_t row = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    uint64_t rows = tensor->elements / row;
    return tensor->raw_bytes % rows == 0 ? (struct unit){row, tensor->raw_bytes / rows}
                                         : (struct unit){tensor->elements, tensor->raw_bytes};
}

/* Whether every box can be copied, byte for byte, into a tensor that is stored as the first is. */
static bool keeps_blocks(const struct layout *layout, size_t count)
{
    const struct wf_tensor *like = layout->boxes[0].input;
    struct unit unit = unit_of(like);
    uint32_t last = layout->rank - 1;
    bool keeps = true;
    for (const struct box *box = layout->boxes; keeps && box < layout->boxes + count; box++) {
        const struct wf_tensor *input = box->input;
        keeps = strcmp(input->dtype_name, like->dtype_name) == 0 && input->dtype == like->dtype &&
                input->big_endian == like->big_endian && unit_of(input).bytes == unit.bytes &&
                unit_of(input).elements == unit.elements && box->first % unit.elements == 0 &&
                box->spans[last].extent % unit.elements == 0;
        for (uint32_t i = 0; i < last; i++)
            keeps &= box->spans[i].step % unit.elements == 0;
    }
    return keeps;
}

static bool cast_if_needed(struct wf_model *model, struct layout *layout, size_t count,
                           struct wf_error *error)
{
    bool needs_cast = !keeps_blocks(layout, count);
    for (struct box *box = layout->boxes; needs_cast && box < layout->boxes + count; box++)
        if (!(box->input = wf_map_values(model, box->input, WF_IDENTITY, error)))
            return false;
    return true;
}

static int compare_starts(const void *a, const void *b)
{
    uint64_t starts[] = {((const struct box *)a)->start, ((const struct box *)b)->start};
    return (starts[0] > starts[1]) - (starts[0] < starts[1]);
}

static void sort_boxes(struct layout *layout, size_t count)
{
    uint32_t last = layout->rank - 1;
    for (struct box *box = layout->boxes; box < layout->boxes + count; box++)
        box->start = locate_run(layout, box, 0).in_result;
    qsort(layout->boxes, count, sizeof *layout->boxes, compare_starts);
    uint64_t reach = 0;
    for (struct box *box = layout->boxes; box < layout->boxes + count; box++) {
        uint64_t runs = 1;
        for (uint32_t i = 0; i < last; i++)
            runs *= box->spans[i].extent;
        uint64_t end = locate_run(layout, box, runs - 1).in_result + box->spans[last].extent;
        box->reach = reach = wf_max(reach, end);
    }
}

static bool set_inputs(struct wf_model *model, struct wf_tensor *tensor,
                       const struct layout *layout, size_t count, struct wf_error *error)
{
    const struct wf_tensor **inputs = wf_alloc(count * sizeof *inputs, error);
    for (size_t i = 0; inputs && i < count; i++)
        inputs[i] = layout->boxes[i].input;
    bool ok = inputs && wf_model_set_inputs(model, tensor, inputs, count, error);
    free(inputs);
    return ok;
}

static struct wf_tensor *new_boxes(struct wf_model *model, struct layout *layout, size_t count,
                                   const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    static const struct wf_op of_blocks = {.read_raw = read_raw};
    static const struct wf_op of_values = {.read_raw = read_raw, .read_f32 = read_f32};
    sort_boxes(layout, count);
    const struct box *box = &layout->boxes[0];
    struct wf_tensor *tensor = cast_if_needed(model, layout, count, error)
                                   ? wf_model_new_view(model, box->input, shape, rank, error)
                                   : NULL;
    if (!tensor || (count > 1 && !set_inputs(model, tensor, layout, count, error)))
        return NULL;
    layout->unit = unit_of(box->input);
    tensor->raw_bytes = bytes_of(layout->unit, tensor->elements);
    if (tensor->elements == box->spans[layout->rank - 1].extent)
        tensor->offset += bytes_of(layout->unit, box->first);
    else
        tensor->source = NULL;
    tensor->joins_many = count > FEW_INPUTS;
    tensor->op = tensor->dtype && !tensor->joins_many ? &of_blocks : &of_values;
    tensor->op_data = layout;
    return tensor;
}

/* The caller fills in each box's input, `first` and spans. */
static struct layout *new_layout(struct wf_model *model, const uint64_t *extents, uint32_t rank,
                                 size_t count, struct wf_error *error)
{
    struct layout *layout =
        wf_model_alloc(model, 1, sizeof *layout + count * sizeof *layout->boxes, error);
    struct span *spans = wf_model_alloc(model, count, rank * sizeof *spans, error);
    extents = wf_model_copy(model, extents, rank * sizeof *extents, error);
    if (!layout || !spans || !extents)
        return NULL;
    *layout = (struct layout){.rank = rank, .extents = extents};
    for (size_t i = 0; i < count; i++)
        layout->boxes[i].spans = spans + i * rank;
    return layout;
}

static void set_box(struct layout *layout, size_t index, const struct wf_tensor *input,
                    uint64_t first, const struct span *spans)
{
    struct box *box = &layout->boxes[index];
    box->input = input;
    box->first = first;
    memcpy(box->spans, spans, layout->rank * sizeof *spans);
}

struct wf_tensor *wf_concat(struct wf_model *model, const struct wf_tensor *const *inputs,
                            size_t count, uint64_t rows, const uint64_t *shape, uint32_t rank,
                            struct wf_error *error)
{
    uint64_t columns = 0;
    for (size_t i = 0; i < count; i++)
        columns += inputs[i]->elements / rows;
    struct layout *layout = new_layout(model, (uint64_t[]){rows, columns}, 2, count, error);
    if (!layout)
        return NULL;
    for (uint64_t i = 0, column = 0, width; i < count; i++, column += width) {
        width = inputs[i]->elements / rows;
        set_box(layout, i, inputs[i], 0, (struct span[]){{0, rows, width}, {column, width, 1}});
    }
    return new_boxes(model, layout, count, shape, rank, error);
}

struct wf_tensor *wf_slice(struct wf_model *model, const struct wf_tensor *input, uint64_t rows,
                           uint64_t first, uint64_t width, const uint64_t *shape, uint32_t rank,
                           struct wf_error *error)
{
    struct layout *layout = new_layout(model, (uint64_t[]){rows, width}, 2, 1, error);
    if (!layout)
        return NULL;
    set_box(layout, 0, input, first,
            (struct span[]){{0, rows, input->elements / rows}, {0, width, 1}});
    return new_boxes(model, layout, 1, shape, rank, error);
}

struct wf_tensor *wf_regroup(struct wf_model *model, const struct wf_tensor *input, uint64_t a,
                             uint64_t b, uint64_t c, struct wf_error *error)
{
    uint64_t rest = input->elements / a / b / c;
    struct layout *layout = new_layout(model, (uint64_t[]){a, c, b, rest}, 4, 1, error);
    if (!layout)
        return NULL;
    set_box(layout, 0, input, 0,
            (struct span[]){{0, a, b * c * rest}, {0, c, rest}, {0, b, c * rest}, {0, rest, 1}});
    return new_boxes(model, layout, 1, input->shape, input->rank, error);
}

/*
 * An axis that no tile cuts is folded into the one before it, which makes the runs longer. So a
 * tensor that is split by rows has one axis, and each of its tiles is one run.
 */
struct folding {
    uint32_t rank;
    uint32_t axis_of[WF_MAX_RANK]; /* for each axis of the tensor, that of the layout */
    uint64_t extents[WF_MAX_RANK];
};

static struct folding fold_axes(const struct wf_tiling *tiling)
{
    struct folding folding = {.rank = 1, .extents = {1}};
    for (uint32_t i = 0; i < tiling->rank; i++) {
        bool is_cut = false;
        for (const struct wf_tile *tile = tiling->tiles; tile < tiling->tiles + tiling->count;
             tile++)
            is_cut |= tile->values->elements > 0 && tile->values->shape[i] != tiling->shape[i];
        if (is_cut && i > 0)
            folding.extents[folding.rank++] = 1;
        folding.axis_of[i] = folding.rank - 1;
        folding.extents[folding.rank - 1] *= tiling->shape[i];
    }
    return folding;
}

static void place_tile(struct box *box, const struct wf_tile *tile, const struct folding *folding)
{
    const struct wf_tensor *input = box->input = tile->values;
    for (uint32_t i = 0; i < folding->rank; i++)
        box->spans[i] = (struct span){.extent = 1, .step = 1};
    for (uint32_t i = 0; i < input->rank; i++) {
        struct span *span = &box->spans[folding->axis_of[i]];
        span->offset = span->offset * input->shape[i] + tile->offsets[i];
        span->extent *= input->shape[i];
    }
    for (uint32_t i = folding->rank - 1; i-- > 0;)
        box->spans[i].step = box->spans[i + 1].step * box->spans[i + 1].extent;
}

struct wf_tensor *wf_join(struct wf_model *model, const struct wf_tiling *tiling,
                          struct wf_error *error)
{
    const struct wf_tensor *first = tiling->tiles[0].values;
    if (!wf_tiling_check(tiling, error))
        return NULL;
    struct folding folding = fold_axes(tiling);
    struct layout *layout = new_layout(model, folding.extents, folding.rank, tiling->count, error);
    if (!layout)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < tiling->count; i++)
        if (tiling->tiles[i].values->elements > 0)
            place_tile(&layout->boxes[count++], &tiling->tiles[i], &folding);
    if (count == 0)
        return wf_model_new_view(model, first, tiling->shape, tiling->rank, error);
    if (keeps_blocks(layout, count))
        return new_boxes(model, layout, count, tiling->shape, tiling->rank, error);
    wf_error_set(error, "the slices of tensor %s differ in byte order, or cut blocks of %s",
                 WF_ESCAPED(first->name.stored), first->dtype_name);
    return NULL;
}
