/* The affine op knows blocks of rows and columns. This maps blocks of any rank onto those. */
#include "core/formats/pytorch/blocked.h"

#include "core/ops/strided.h"

struct axes {
    uint32_t count; /* at least 2 */
    struct axis {
        uint64_t extent;
        uint64_t block;
    } at[WF_MAX_RANK + 1]; /* the innermost first */
};

/* An axis that lies within one block joins the next outer one, which makes the rows long. */
static struct axes join_axes(const struct wf_blocked *blocked)
{
    struct axes axes = {2, {{1, 1}, {1, 1}}};
    struct axis *last = axes.at;
    for (uint32_t i = blocked->rank; i-- > 0;) {
        if (last->block != last->extent)
            *++last = (struct axis){1, 1};
        *last = (struct axis){last->extent * blocked->shape[i], last->extent * blocked->blocks[i]};
        axes.count = (uint32_t)wf_max(axes.count, (uint64_t)(last - axes.at) + 1);
    }
    return axes;
}

/* Gives each matrix its own numbers, by repeating them where a block spans several matrices. */
static bool spread(struct wf_model *model, const struct axes *axes, struct wf_extents groups,
                   struct wf_plane *plane, struct wf_error *error)
{
    if (!plane->tensor)
        return true;
    uint32_t item_bytes = plane->tensor->dtype->block_bytes;
    struct wf_axis steps[2 * WF_MAX_RANK + 1];
    struct wf_axis *end = steps + WF_COUNT(steps);
    struct wf_axis *first = end;
    *--first = (struct wf_axis){groups.rows * groups.columns, item_bytes};
    uint64_t step = first->extent * item_bytes;
    for (const struct axis *axis = axes->at + 2; axis < axes->at + axes->count; axis++) {
        *--first = (struct wf_axis){axis->block, 0};
        *--first = (struct wf_axis){axis->extent / axis->block, step};
        step *= first->extent;
    }
    uint32_t rank = wf_axes_simplify(first, (uint32_t)(end - first));
    if (rank > WF_MAX_RANK)
        return wf_fail(error, "its blocks have too many axes");
    const uint64_t shape[] = {groups.matrices, groups.rows, groups.columns};
    plane->tensor = wf_strided_new(
        model, (struct wf_strided){plane->tensor, item_bytes, rank, first}, shape, 3, error);
    return plane->tensor != NULL;
}

/* Packed codes run on from one row to the next, so they are unpacked as a single long row. */
static const struct wf_tensor *levels_of(struct wf_model *model, const struct wf_blocked *blocked,
                                         const uint64_t shape[3], struct wf_error *error)
{
    if (blocked->code_bits == 0)
        return wf_model_new_view(model, blocked->codes, shape, 3, error);
    uint64_t count = shape[0] * shape[1] * shape[2];
    struct wf_affine row = {{1, 1, count},
                            1,
                            count,
                            wf_plane_packed(WF_PLANE_ROWS, blocked->codes, blocked->code_bits),
                            .scales = wf_plane_constant(1)};
    return wf_affine_new(model, row, blocked->codes, shape, 3, error);
}

struct wf_tensor *wf_blocked_new(struct wf_model *model, const struct wf_blocked *blocked,
                                 struct wf_error *error)
{
    const struct wf_tensor *codes = blocked->codes;
    struct wf_tensor *whole = wf_model_new_view(model, codes, blocked->shape, blocked->rank, error);
    if (!whole)
        return NULL;
    if (whole->elements == 0) { /* it is never read */
        whole->dtype = NULL;
        whole->op = &wf_op_affine;
        whole->op_data = wf_model_alloc(model, 1, sizeof(struct wf_affine), error);
        return whole->op_data ? whole : NULL;
    }
    struct axes axes = join_axes(blocked);
    struct axis columns = axes.at[0];
    struct axis rows = axes.at[1];
    const uint64_t shape[] = {whole->elements / rows.extent / columns.extent, rows.extent,
                              columns.extent};
    const struct wf_tensor *scales = blocked->scales.tensor;
    struct wf_affine weight = {
        .extents = {shape[0], shape[1], shape[2]},
        .group_rows = rows.block,
        .group_columns = columns.block,
        .codes = wf_plane_plain(levels_of(model, blocked, shape, error)),
        .scales = blocked->scales,
        .zeros = blocked->zeros,
        .multiplies_in_f64 = scales && strcmp(scales->dtype_name, "F64") == 0,
    };
    struct wf_extents groups = wf_affine_groups(&weight);
    if (!weight.codes.tensor || !spread(model, &axes, groups, &weight.scales, error) ||
        !spread(model, &axes, groups, &weight.zeros, error))
        return NULL;
    return wf_affine_new(model, weight, codes, blocked->shape, blocked->rank, error);
}

void wf_blocked_undo(struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (tensor->part_of && tensor->part_of->op == &wf_op_affine)
            tensor->part_of = NULL;
        if (tensor->op == &wf_op_affine) {
            model->tensors[i] = (struct wf_tensor *)tensor->inputs[0]; /* no one else has it */
            model->tensors[i]->oversized = tensor->oversized;
        }
    }
}
