/*
 * Renaming only moves values, in regular patterns. Tracing the start of each row back shows them,
 * so this needs to know no architecture. Llama's Q, for one, is two blocks a head: the first half
 * of its rows are the even stored ones, and the second half the odd ones.
 */
#include "core/combine/lora/restore.h"

#include "core/convert/names.h"
#include "core/ops/computed.h"

#include <stdlib.h>

#define STAGE_ELEMENTS 16384

/* For a whole model, so that opening it takes seconds at most. A row costs one trace. */
#define MAX_TRACES (UINT64_C(1) << 27)
#define MAX_BLOCKS (UINT64_C(1) << 20)

/* Element (i, j) of a rectangle in `from` is stored at to + i * row_step + j * column_step. */
struct block {
    const struct wf_tensor *from;
    uint64_t first; /* in `from` */
    uint64_t width; /* of the rows of `from` */
    uint64_t rows;
    uint64_t columns;
    uint64_t to;
    uint64_t row_step;
    uint64_t column_step;
};

struct blocks {
    const struct block *items;
    size_t count;
    bool cover_all;
};

/* Of the steps from `start` on, how many come before `limit`. */
static uint64_t steps_before(uint64_t limit, uint64_t start, uint64_t step, uint64_t most)
{
    return limit > start ? wf_min(wf_divide_up(limit - start, step), most) : 0;
}

static bool read_spread(const struct wf_decoder *decoder, const struct wf_tensor *from,
                        uint64_t first, size_t count, float *out, size_t step,
                        struct wf_error *error)
{
    if (step == 1)
        return wf_input_read_f32(decoder, from, first, count, out, error);
    float stage[STAGE_ELEMENTS];
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = (size_t)wf_min(count - done, STAGE_ELEMENTS);
        if (!wf_input_read_f32(decoder, from, first + done, taken, stage, error))
            return false;
        for (size_t i = 0; i < taken; i++)
            out[(done + i) * step] = stage[i];
    }
    return true;
}

static bool read_block(const struct wf_decoder *decoder, const struct block *block, uint64_t first,
                       uint64_t end, float *out, struct wf_error *error)
{
    uint64_t row_end = block->to + (block->columns - 1) * block->column_step;
    uint64_t stop = steps_before(end, block->to, block->row_step, block->rows);
    for (uint64_t i = steps_before(first, row_end, block->row_step, block->rows); i < stop; i++) {
        uint64_t start = block->to + i * block->row_step;
        uint64_t skip = steps_before(first, start, block->column_step, block->columns);
        uint64_t count = steps_before(end, start, block->column_step, block->columns) - skip;
        if (count > 0 &&
            !read_spread(decoder, block->from, block->first + i * block->width + skip,
                         (size_t)count, out + (start + skip * block->column_step - first),
                         (size_t)block->column_step, error))
            return false;
    }
    return true;
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct blocks *blocks = tensor->layout_data;
    bool ok = blocks->cover_all ||
              wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error);
    for (size_t i = 0; ok && i < blocks->count; i++)
        ok = read_block(decoder, &blocks->items[i], first, first + count, out, error);
    return ok;
}

struct tracing {
    struct wf_buffer *blocks; /* for each stored tensor */
    uint64_t traces;
    uint64_t block_count;
};

/* Elements of one stored tensor, at even steps. */
struct line {
    const struct wf_tensor *stored;
    uint64_t start;
    uint64_t step;
    uint64_t count;
};

/* The longest line that the elements `first`, `first + stride` and so on begin with. */
static struct line trace_line(struct tracing *tracing, const struct wf_tensor *tensor,
                              uint64_t first, uint64_t stride, uint64_t most)
{
    struct line line = {.start = first, .step = 1, .count = 1};
    line.stored = wf_names_trace(tensor, &line.start);
    for (; line.count < most && ++tracing->traces <= MAX_TRACES; line.count++) {
        uint64_t element = first + line.count * stride;
        if (wf_names_trace(tensor, &element) != line.stored || element <= line.start)
            break;
        if (line.count == 1)
            line.step = element - line.start;
        if (element != line.start + line.count * line.step)
            break;
    }
    return line;
}

/* For `columns` columns that are a line in the first row, and so are taken to be one in each. */
static bool trace_columns(struct tracing *tracing, const struct wf_tensor *tensor,
                          struct block block)
{
    for (uint64_t rows = tensor->elements / block.width; rows > 0;) {
        struct line down = trace_line(tracing, tensor, block.first, block.width, rows);
        struct line along = trace_line(tracing, tensor, block.first, 1, wf_min(block.columns, 2));
        uint64_t last = block.first + down.count * block.width - (block.width - block.columns) - 1;
        if (wf_names_trace(tensor, &last) != down.stored || ++tracing->block_count > MAX_BLOCKS ||
            last != down.start + (down.count - 1) * down.step + (block.columns - 1) * along.step)
            return false;

        struct block found = block;
        found.rows = down.count;
        found.to = down.start;
        found.row_step = down.step;
        found.column_step = along.step;
        if (along.step == 1 && down.step == block.width && block.columns == block.width) {
            found.columns *= found.rows; /* one run, so one read */
            found.rows = 1;
        }
        wf_buffer_add(&tracing->blocks[down.stored->sequence], &found, sizeof found);
        block.first += down.count * block.width;
        rows -= down.count;
    }
    return tracing->traces <= MAX_TRACES;
}

static bool trace_tensor(struct tracing *tracing, const struct wf_tensor *tensor,
                         const struct wf_tensor *changed, struct wf_error *error)
{
    if (tensor->elements == 0)
        return true;
    struct block block = {.from = changed};
    block.width = tensor->rank > 1 ? tensor->shape[tensor->rank - 1] : 1;
    for (; block.first < block.width; block.first += block.columns) {
        block.columns =
            trace_line(tracing, tensor, block.first, 1, block.width - block.first).count;
        if (!trace_columns(tracing, tensor, block))
            return wf_fail(error,
                           "%s is too scattered in the base to be merged under the stored "
                           "names; add --names hf",
                           tensor->name.shown);
    }
    return true;
}

static const struct wf_tensor *assemble(struct wf_model *model, const struct wf_tensor *stored,
                                        const struct wf_buffer *found, struct wf_error *error)
{
    static const struct wf_layout layout = {.read_raw = wf_computed_read_raw, .read_f32 = read_f32};
    struct blocks blocks = {.count = found->bytes / sizeof *blocks.items};
    blocks.items = found->failed ? NULL : wf_arena_copy(&model->arena, found->data, found->bytes);
    const struct wf_tensor **inputs =
        blocks.items ? calloc(blocks.count + 1, sizeof *inputs) : NULL;
    if (!inputs) {
        wf_error_set_memory(error);
        return NULL;
    }
    size_t count = 0;
    uint64_t covered = 0;
    inputs[count++] = stored;
    for (size_t i = 0; i < blocks.count; i++) {
        covered += blocks.items[i].rows * blocks.items[i].columns;
        if (blocks.items[i].from != inputs[count - 1])
            inputs[count++] = blocks.items[i].from;
    }
    blocks.cover_all = covered == stored->elements;
    const struct wf_tensor *tensor =
        wf_computed_new(model, &layout, &blocks, sizeof blocks, inputs, count, error);
    free(inputs);
    return tensor;
}

bool wf_restore(struct wf_model *model, const struct wf_model *renamed,
                const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                struct wf_error *error)
{
    uint32_t count = model->base->tensor_count;
    struct tracing tracing = {.blocks = calloc(count + 1, sizeof *tracing.blocks)};
    if (!tracing.blocks)
        return wf_fail_memory(error);
    bool ok = true;
    for (uint32_t i = 0; ok && i < renamed->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->tensors[i];
        ok = !changed[tensor->sequence] ||
             trace_tensor(&tracing, tensor, changed[tensor->sequence], error);
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct wf_tensor *tensor = model->base->tensors[i];
        struct wf_buffer *found = &tracing.blocks[tensor->sequence];
        if (ok && (found->bytes > 0 || found->failed)) {
            stored[tensor->sequence] = assemble(model, tensor, found, error);
            ok = stored[tensor->sequence] != NULL;
        }
        wf_buffer_free(found);
    }
    free(tracing.blocks);
    return ok;
}
