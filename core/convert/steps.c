#include "core/convert/steps.h"

#include "core/base/limits.h"
#include "core/ops/boxes.h"
#include "core/ops/computed.h"
#include "core/ops/strided.h"

/* One step on its way forwards or backwards. */
struct run {
    const struct wf_rule_step *step;
    struct wf_operands *operands;
    struct wf_model *model;
    const struct wf_tensor *input; /* the first */
    struct wf_numbers numbers;
    struct wf_error *error;
};

/* A tensor as [outer][count][row], around the axis that the step works on. */
struct rows {
    uint32_t axis;
    uint64_t outer;
    uint64_t count;
    uint64_t row;
    uint64_t shape[WF_MAX_RANK];
};

static struct rows rows_of(const struct run *run, const struct wf_tensor *tensor)
{
    bool is_last =
        run->operands->is_bias || tensor->rank == 1 || run->step->transform == WF_REGROUP_COLUMNS;
    struct rows rows = {.axis = tensor->rank - (is_last ? 1 : 2)};
    rows.count = tensor->shape[rows.axis];
    rows.row = is_last ? 1 : tensor->shape[rows.axis + 1];
    rows.outer = tensor->elements / rows.count / rows.row;
    memcpy(rows.shape, tensor->shape, tensor->rank * sizeof *rows.shape);
    return rows;
}

static bool misfit(const struct run *run)
{
    return wf_fail(run->error, "its shape does not fit the model's keys");
}

/* Makes room for the results of the step. */
static const struct wf_tensor **replace_all(const struct run *run, size_t count)
{
    const struct wf_tensor **results =
        wf_model_alloc(run->model, count, sizeof *results, run->error);
    run->operands->tensors = results;
    run->operands->count = count;
    return results;
}

/* Takes NULL for a result that could not be made. */
static bool give(const struct run *run, const struct wf_tensor *result)
{
    const struct wf_tensor **results = result ? replace_all(run, 1) : NULL;
    if (results)
        *results = result;
    return results != NULL;
}

/* Fills in the *, so that the product of the numbers is `total`. */
static bool factorize(struct wf_numbers *numbers, uint64_t total)
{
    uint64_t known = 1;
    for (uint32_t i = 0; i < numbers->count; i++)
        if (!wf_multiply(known, wf_max(numbers->values[i], 1), &known))
            return false;
    uint64_t product = 1;
    for (uint32_t i = 0; i < numbers->count; i++)
        product *= numbers->values[i] = numbers->values[i] ? numbers->values[i] : total / known;
    return product == total;
}

/* Fills in each * with an equal share, so that the sum of the numbers is `total`. */
static bool apportion(struct wf_numbers *numbers, uint64_t total)
{
    uint64_t known = 0;
    uint64_t open = 0;
    for (uint32_t i = 0; i < numbers->count; i++) {
        known += numbers->values[i];
        open += numbers->values[i] == 0;
    }
    if (open == 0 || known >= total || (total - known) % open != 0)
        return open == 0 && known == total;
    for (uint32_t i = 0; i < numbers->count; i++)
        if (numbers->values[i] == 0)
            numbers->values[i] = (total - known) / open;
    return true;
}

/* Takes a share of each input's rows in turn, `rounds` times. With 0 rounds, a share is one row. */
static bool interleave(const struct run *run, uint64_t rounds)
{
    const struct wf_operands *operands = run->operands;
    struct rows all = rows_of(run, run->input);
    rounds = rounds ? rounds : all.count;
    all.shape[all.axis] = 0;
    for (size_t i = 0; i < operands->count; i++) {
        struct rows rows = rows_of(run, operands->tensors[i]);
        if (operands->tensors[i]->rank != run->input->rank || rows.outer != all.outer ||
            rows.row != all.row || rows.count % rounds != 0)
            return misfit(run);
        all.shape[all.axis] += rows.count;
    }
    return give(run, wf_concat(run->model, operands->tensors, operands->count, all.outer * rounds,
                               all.shape, run->input->rank, run->error));
}

/* The inverse of interleave, given the number of rows in each part. */
static bool separate(const struct run *run, struct wf_numbers sizes, uint64_t rounds)
{
    struct rows rows = rows_of(run, run->input);
    if (!apportion(&sizes, rows.count))
        return misfit(run);
    rounds = rounds ? rounds : sizes.values[0];
    const struct wf_tensor **parts = replace_all(run, sizes.count);
    for (uint64_t i = 0, first = 0; parts && i < sizes.count; i++) {
        if (sizes.values[i] % rounds != 0)
            return misfit(run);
        uint64_t width = sizes.values[i] / rounds * rows.row;
        rows.shape[rows.axis] = sizes.values[i];
        parts[i] = wf_slice(run->model, run->input, rows.outer * rounds, first, width, rows.shape,
                            run->input->rank, run->error);
        if (!parts[i])
            return false;
        first += width;
    }
    return parts != NULL;
}

static bool join(struct run *run)
{
    return interleave(run, run->numbers.values[0]);
}

static bool undo_join(struct run *run)
{
    struct wf_numbers sizes = {.count = (uint32_t)run->operands->rule_inputs};
    return (!run->step->stored ||
            wf_formula_counts(run->operands->scope, run->step->stored, &sizes, run->error)) &&
           separate(run, sizes, run->numbers.values[0]);
}

static bool split(struct run *run)
{
    return separate(run, run->numbers, 1);
}

static bool undo_split(struct run *run)
{
    return interleave(run, 1);
}

static bool unstack(struct run *run)
{
    const struct wf_tensor *stack = run->input;
    if (stack->rank != (run->operands->is_bias ? 2 : 3))
        return misfit(run);
    uint64_t width = stack->elements / stack->shape[0];
    const struct wf_tensor **experts = replace_all(run, (size_t)stack->shape[0]);
    for (uint64_t i = 0; experts && i < stack->shape[0]; i++) {
        experts[i] = wf_slice(run->model, stack, 1, i * width, width, stack->shape + 1,
                              stack->rank - 1, run->error);
        if (!experts[i])
            return false;
    }
    return experts != NULL;
}

static bool undo_unstack(struct run *run)
{
    const struct wf_operands *operands = run->operands;
    uint32_t rank = run->input->rank;
    for (size_t i = 0; i < operands->count; i++)
        if (rank > 2 || operands->tensors[i]->rank != rank ||
            memcmp(operands->tensors[i]->shape, run->input->shape, rank * sizeof(uint64_t)) != 0)
            return misfit(run);
    uint64_t shape[] = {operands->count, run->input->shape[0], run->input->shape[rank - 1]};
    return give(run, wf_concat(run->model, operands->tensors, operands->count, 1, shape, rank + 1,
                               run->error));
}

static bool exchange_groups(struct run *run, bool is_undone)
{
    struct rows rows = rows_of(run, run->input);
    const uint64_t *n = run->numbers.values;
    if (!factorize(&run->numbers, rows.count))
        return misfit(run);
    if (n[1] == 1 || n[2] == 1)
        return true;
    const struct wf_tensor *input = run->step->transform == WF_REGROUP_COLUMNS
                                        ? wf_as_plain(run->model, run->input, run->error)
                                        : run->input;
    return input && give(run, wf_regroup(run->model, input, rows.outer * n[0], n[1 + is_undone],
                                         n[2 - is_undone], run->error));
}

static bool regroup(struct run *run)
{
    return exchange_groups(run, false);
}

static bool undo_regroup(struct run *run)
{
    return exchange_groups(run, true);
}

static bool transpose(struct run *run)
{
    if (run->operands->is_bias)
        return true;
    return run->input->rank < 2 ? misfit(run)
                                : give(run, wf_transpose(run->model, run->input, run->error));
}

static bool reshape(struct run *run)
{
    return factorize(&run->numbers, run->input->elements)
               ? give(run, wf_model_new_view(run->model, run->input, run->numbers.values,
                                             run->numbers.count, run->error))
               : misfit(run);
}

static bool undo_reshape(struct run *run)
{
    return !run->step->stored ||
           (wf_formula_counts(run->operands->scope, run->step->stored, &run->numbers, run->error) &&
            reshape(run));
}

static bool map_values(const struct run *run, enum wf_function function)
{
    bool skips_bias = run->step->transform == WF_SUBTRACT_ONE && run->operands->is_bias;
    return skips_bias || give(run, wf_map_values(run->model, run->input, function, run->error));
}

static const struct {
    bool (*run[2])(struct run *run); /* forwards, and backwards */
    enum wf_function functions[2];   /* if there is no `run` */
} transforms[] = {
    [WF_JOIN] = {.run = {join, undo_join}},
    [WF_SPLIT] = {.run = {split, undo_split}},
    [WF_UNSTACK] = {.run = {unstack, undo_unstack}},
    [WF_REGROUP] = {.run = {regroup, undo_regroup}},
    [WF_REGROUP_COLUMNS] = {.run = {regroup, undo_regroup}},
    [WF_TRANSPOSE] = {.run = {transpose, transpose}},
    [WF_RESHAPE] = {.run = {reshape, undo_reshape}},
    [WF_SUBTRACT_ONE] = {.functions = {WF_X_MINUS_1, WF_X_PLUS_1}},
    [WF_LOG_OF_NEGATIVE] = {.functions = {WF_LOG_MINUS_X, WF_MINUS_EXP_X}},
};

static bool run_step(const struct wf_rule_step *step, struct wf_operands *operands, bool is_undone,
                     struct wf_error *error)
{
    struct run run = {step, operands, operands->model, operands->tensors[0], .error = error};
    if (step->transform == WF_NO_STEP)
        return true;
    if (!wf_formula_counts(operands->scope, step->numbers, &run.numbers, error))
        return false;
    bool takes_scalar = is_undone && step->transform == WF_RESHAPE;
    for (size_t i = 0; i < operands->count; i++) {
        const struct wf_tensor *tensor = operands->tensors[i];
        if ((tensor->rank == 0 && !takes_scalar) || tensor->elements == 0)
            return misfit(&run);
        if (!tensor->has_f32)
            return wf_fail(error, "values of type %s cannot be decoded", tensor->dtype_name);
    }
    return transforms[step->transform].run[is_undone]
               ? transforms[step->transform].run[is_undone](&run)
               : map_values(&run, transforms[step->transform].functions[is_undone]);
}

bool wf_step_apply(const struct wf_rule_step *step, struct wf_operands *operands,
                   struct wf_error *error)
{
    return run_step(step, operands, false, error);
}

bool wf_step_undo(const struct wf_rule_step *step, struct wf_operands *operands,
                  struct wf_error *error)
{
    return run_step(step, operands, true, error);
}
