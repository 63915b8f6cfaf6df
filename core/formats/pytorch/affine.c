#include "core/formats/pytorch/affine.h"

#include "core/ops/read.h"

#define WINDOW_ITEMS 1024

struct axis {
    uint64_t extent;
    uint64_t block;
};

struct plan {
    uint32_t code_bits;
    struct wf_affine_table scales, zeros;
    uint32_t rank;
    struct axis axes[]; /* the innermost first */
};

/* The part of a table that one read has at hand. */
struct window {
    const struct wf_affine_table *table;
    uint64_t first;
    size_t count;
    double values[WINDOW_ITEMS];
};

static bool move_window(const struct wf_decoder *decoder, struct window *window, uint64_t first,
                        struct wf_error *error)
{
    const struct wf_tensor *tensor = window->table->tensor;
    size_t count = (size_t)wf_min(WINDOW_ITEMS, tensor->elements - first);
    window->first = first;
    window->count = count;
    if (strcmp(tensor->dtype_name, "F64") == 0) {
        bool ok = wf_input_read_raw(decoder, tensor, first * sizeof(double), count * sizeof(double),
                                    window->values, error);
        if (ok && tensor->big_endian)
            wf_dtype_swap(tensor->dtype, (uint8_t *)window->values, count);
        return ok;
    }
    float narrow[WINDOW_ITEMS];
    if (!wf_input_read_f32(decoder, tensor, first, count, narrow, error))
        return false;
    for (size_t i = 0; i < count; i++)
        window->values[i] = narrow[i];
    return true;
}

static bool look_up(const struct wf_decoder *decoder, struct window *window, uint64_t block,
                    double *value, struct wf_error *error)
{
    *value = window->table->constant;
    if (!window->table->tensor)
        return true;
    if (block - window->first >= window->count &&
        !move_window(decoder, window, block - block % WINDOW_ITEMS, error))
        return false;
    *value = window->values[block - window->first];
    return true;
}

static bool read_packed(const struct wf_decoder *decoder, const struct wf_tensor *codes,
                        uint32_t bits, uint64_t first, size_t count, float *out,
                        struct wf_error *error)
{
    uint8_t bytes[16 * WF_KIB];
    for (uint64_t bit = first * bits, end = (first + count) * bits; bit < end;) {
        uint64_t offset = bit / 8;
        size_t taken = (size_t)wf_min(sizeof bytes, wf_divide_up(end, 8) - offset);
        if (!wf_input_read_raw(decoder, codes, offset, taken, bytes, error))
            return false;
        for (; bit < end && bit / 8 < offset + taken; bit += bits)
            *out++ = (float)((unsigned)bytes[bit / 8 - offset] >> bit % 8 & ((1U << bits) - 1));
    }
    return true;
}

static uint64_t block_of(const struct plan *plan, uint64_t element)
{
    uint64_t block = 0;
    uint64_t step = 1;
    for (const struct axis *axis = plan->axes; axis < plan->axes + plan->rank; axis++) {
        block += element % axis->extent / axis->block * step;
        step *= axis->extent / axis->block;
        element /= axis->extent;
    }
    return block;
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct plan *plan = tensor->layout_data;
    const struct wf_tensor *codes = tensor->inputs[0];
    if (!(plan->code_bits ? read_packed(decoder, codes, plan->code_bits, first, count, out, error)
                          : wf_input_read_f32(decoder, codes, first, count, out, error)))
        return false;

    struct window scales = {.table = &plan->scales};
    struct window zeros = {.table = &plan->zeros};
    struct axis row = plan->axes[0];
    for (size_t done = 0; done < count;) {
        uint64_t column = (first + done) % row.extent;
        uint64_t run = row.block - column % row.block;
        size_t row_end = done + (size_t)wf_min(count - done, row.extent - column);
        for (uint64_t block = block_of(plan, first + done); done < row_end;
             block++, run = row.block) {
            double scale;
            double zero;
            if (!look_up(decoder, &scales, block, &scale, error) ||
                !look_up(decoder, &zeros, block, &zero, error))
                return false;
            for (size_t end = done + (size_t)wf_min(run, row_end - done); done < end; done++)
                out[done] = (float)((double)(out[done] - (float)zero) * scale);
        }
    }
    return true;
}

static const struct wf_layout layout = {.read_f32 = read_f32};

/* An axis that lies within one block joins the next outer one, which makes the runs long. */
static const struct plan *make_plan(struct wf_model *model, const struct wf_affine *affine)
{
    struct plan *plan =
        wf_arena_alloc(&model->arena, 1, sizeof *plan + (affine->rank + 1) * sizeof *plan->axes);
    if (!plan)
        return NULL;
    *plan = (struct plan){affine->code_bits, affine->scales, affine->zeros, .rank = 1};
    struct axis *last = plan->axes;
    *last = (struct axis){1, 1};
    for (uint32_t i = affine->rank; i-- > 0;) {
        if (last->block == last->extent) {
            *last =
                (struct axis){last->extent * affine->shape[i], last->extent * affine->blocks[i]};
        } else {
            *++last = (struct axis){affine->shape[i], affine->blocks[i]};
            plan->rank++;
        }
    }
    return plan;
}

struct wf_tensor *wf_affine_new(struct wf_model *model, const struct wf_affine *affine,
                                struct wf_error *error)
{
    struct wf_tensor *tensor =
        wf_model_new_view(model, affine->codes, affine->shape, affine->rank, error);
    if (!tensor)
        return NULL;
    tensor->dtype = NULL;
    tensor->layout = &layout;
    tensor->layout_data = make_plan(model, affine);
    if (!tensor->layout_data) {
        wf_error_set_memory(error);
        return NULL;
    }
    const struct wf_tensor *inputs[3] = {affine->codes};
    size_t count = 1;
    if (affine->scales.tensor)
        inputs[count++] = affine->scales.tensor;
    if (affine->zeros.tensor)
        inputs[count++] = affine->zeros.tensor;
    return wf_model_set_inputs(model, tensor, inputs, count, error) ? tensor : NULL;
}

void wf_affine_undo(struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (tensor->part_of && tensor->part_of->layout == &layout)
            tensor->part_of = NULL;
        if (tensor->layout == &layout) {
            model->tensors[i] = (struct wf_tensor *)tensor->inputs[0]; /* no one else has it */
            model->tensors[i]->oversized = tensor->oversized;
        }
    }
}
