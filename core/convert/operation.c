#include "core/convert/operation.h"

#include "core/base/limits.h"
#include "core/ops/computed.h"
#include "core/ops/rows.h"
#include "core/ops/strided.h"

#include <math.h>

/* A tensor as [outer][rows][row], around the axis that an operation works on. */
struct rows {
    uint32_t axis;
    uint64_t outer;
    uint64_t count;
    uint64_t row;
    uint64_t shape[WF_MAX_RANK];
};

static struct rows rows_of(const struct wf_operands *operands, const struct wf_tensor *tensor)
{
    bool is_last =
        operands->is_bias || tensor->rank == 1 || operands->operation == WF_REGROUP_COLUMNS;
    struct rows rows = {.axis = tensor->rank - (is_last ? 1 : 2)};
    rows.count = tensor->shape[rows.axis];
    rows.row = is_last ? 1 : tensor->shape[rows.axis + 1];
    rows.outer = tensor->elements / rows.count / rows.row;
    memcpy(rows.shape, tensor->shape, tensor->rank * sizeof *rows.shape);
    return rows;
}

static const struct wf_tensor *misfit(struct wf_error *error)
{
    wf_error_set(error, "its shape does not fit the model's keys");
    return NULL;
}

/* Fills in what is left, so that the product of the numbers is `total`. */
static bool factorize(const struct wf_operands *operands, uint64_t total, uint64_t *factors)
{
    uint64_t known = 1;
    for (uint32_t i = 0; i < operands->count; i++)
        if (!wf_multiply(known, wf_max(operands->numbers[i], 1), &known))
            return false;
    uint64_t product = 1;
    for (uint32_t i = 0; i < operands->count; i++) {
        factors[i] = operands->numbers[i] ? operands->numbers[i] : total / known;
        product *= factors[i];
    }
    return product == total;
}

/* For what cuts across rows, and so across blocks. */
static const struct wf_tensor *as_plain(struct wf_model *model, const struct wf_tensor *tensor,
                                        struct wf_error *error)
{
    return wf_tensor_plain_dtype(tensor) ? tensor : wf_computed_map(model, tensor, NULL, error);
}

static const struct wf_tensor *join(const struct wf_operands *operands,
                                    const struct wf_tensor *const *inputs, size_t count,
                                    struct wf_error *error)
{
    struct rows all = rows_of(operands, inputs[0]);
    uint64_t rounds = operands->numbers[0] ? operands->numbers[0] : all.count;
    all.shape[all.axis] = 0;
    for (size_t i = 0; i < count; i++) {
        struct rows rows = rows_of(operands, inputs[i]);
        if (inputs[i]->rank != inputs[0]->rank || rows.outer != all.outer || rows.row != all.row ||
            rows.count % rounds != 0)
            return misfit(error);
        all.shape[all.axis] += rows.count;
    }
    return wf_rows_join(operands->model, inputs, count, all.outer * rounds, all.shape,
                        inputs[0]->rank, error);
}

static const struct wf_tensor *regroup(const struct wf_operands *operands,
                                       const struct wf_tensor *input, struct wf_error *error)
{
    struct rows rows = rows_of(operands, input);
    uint64_t n[WF_MAX_NUMBERS] = {0};
    if (!factorize(operands, rows.count, n))
        return misfit(error);
    if (n[1] == 1 || n[2] == 1)
        return input;
    if (operands->operation == WF_REGROUP_COLUMNS)
        input = as_plain(operands->model, input, error);
    uint64_t run = n[3] * rows.row;
    struct wf_pick pick = {
        .run = run,
        .axes = {{rows.outer * n[0], n[1] * n[2] * run}, {n[2], run}, {n[1], n[2] * run}},
    };
    return input ? wf_rows_pick(operands->model, input, pick, rows.shape, input->rank, error)
                 : NULL;
}

static const struct wf_tensor *split(const struct wf_operands *operands,
                                     const struct wf_tensor *input, uint64_t part,
                                     struct wf_error *error)
{
    struct rows rows = rows_of(operands, input);
    uint64_t known = 0;
    uint64_t open = 0; /* the parts that share what is left */
    for (uint32_t i = 0; i < operands->count; i++) {
        known += operands->numbers[i];
        open += operands->numbers[i] == 0;
    }
    if (open ? known >= rows.count || (rows.count - known) % open != 0 : known != rows.count)
        return misfit(error);

    uint64_t first = 0;
    uint64_t count = 0;
    for (uint32_t i = 0; i <= part; i++) {
        first += count;
        count =
            operands->numbers[i] ? operands->numbers[i] : (rows.count - known) / wf_max(open, 1);
    }
    rows.shape[rows.axis] = count;
    struct wf_pick pick = {
        first * rows.row, count * rows.row, {{1, 0}, {1, 0}, {rows.outer, rows.count * rows.row}}};
    return wf_rows_pick(operands->model, input, pick, rows.shape, input->rank, error);
}

static const struct wf_tensor *unstack(const struct wf_operands *operands,
                                       const struct wf_tensor *input, uint64_t expert,
                                       struct wf_error *error)
{
    if (input->rank != (operands->is_bias ? 2 : 3))
        return misfit(error);
    uint64_t run = input->elements / input->shape[0];
    struct wf_pick pick = {expert * run, run, {{1, 0}, {1, 0}, {1, 0}}};
    return wf_rows_pick(operands->model, input, pick, input->shape + 1, input->rank - 1, error);
}

static const struct wf_tensor *transpose(const struct wf_operands *operands,
                                         const struct wf_tensor *input, struct wf_error *error)
{
    if (operands->is_bias)
        return input;
    if (input->rank < 2)
        return misfit(error);
    struct rows rows = rows_of(operands, input);
    rows.shape[rows.axis] = rows.row;
    rows.shape[rows.axis + 1] = rows.count;
    input = as_plain(operands->model, input, error);
    if (!input)
        return NULL;

    uint32_t item = input->dtype->block_bytes;
    const struct wf_axis axes[] = {{rows.outer, rows.count * rows.row * item},
                                   {rows.row, item},
                                   {rows.count, rows.row * item}};
    struct wf_tensor *tensor =
        wf_strided_new(operands->model, (struct wf_strided){input, item, WF_COUNT(axes), axes},
                       rows.shape, input->rank, error);
    if (tensor && tensor->layout)
        tensor->source = NULL;
    return tensor;
}

static const struct wf_tensor *reshape(const struct wf_operands *operands,
                                       const struct wf_tensor *input, struct wf_error *error)
{
    uint64_t shape[WF_MAX_NUMBERS];
    return factorize(operands, input->elements, shape)
               ? wf_model_new_view(operands->model, input, shape, operands->count, error)
               : misfit(error);
}

static void subtract_one(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] -= 1;
}

/* Through a double, since logf's last bit depends on the C library. */
static void log_of_negative(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)log(-(double)values[i]);
}

const struct wf_tensor *wf_operate(const struct wf_operands *operands,
                                   const struct wf_tensor *const *inputs, size_t count,
                                   uint64_t part, struct wf_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (inputs[i]->rank == 0 || inputs[i]->elements == 0)
            return misfit(error);
        if (!inputs[i]->has_f32) {
            wf_error_set(error, "values of type %s cannot be decoded", inputs[i]->dtype_name);
            return NULL;
        }
    }
    switch (operands->operation) {
    case WF_JOIN:
        return join(operands, inputs, count, error);
    case WF_REGROUP:
    case WF_REGROUP_COLUMNS:
        return regroup(operands, inputs[0], error);
    case WF_TRANSPOSE:
        return transpose(operands, inputs[0], error);
    case WF_RESHAPE:
        return reshape(operands, inputs[0], error);
    case WF_SUBTRACT_ONE:
        return operands->is_bias ? inputs[0]
                                 : wf_computed_map(operands->model, inputs[0], subtract_one, error);
    case WF_LOG_OF_NEGATIVE:
        return wf_computed_map(operands->model, inputs[0], log_of_negative, error);
    case WF_SPLIT:
        return split(operands, inputs[0], part, error);
    case WF_UNSTACK:
        return unstack(operands, inputs[0], part, error);
    default:
        return inputs[0];
    }
}
