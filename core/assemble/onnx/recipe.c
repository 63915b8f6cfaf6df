#include "core/assemble/onnx/recipe.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/ops/affine.h"
#include "core/ops/strided.h"

#include <inttypes.h>

/* bitsandbytes' tables, which its own checkpoints store and ONNX files do not. */
static const float fp4_levels[16] = {
    0.0F,  0.0625F / 12,  8.0F / 12,  1.0F,  4.0F / 12,  0.5F,  2.0F / 12,  0.25F,
    -0.0F, -0.0625F / 12, -8.0F / 12, -1.0F, -4.0F / 12, -0.5F, -2.0F / 12, -0.25F,
};
static const float nf4_levels[16] = {
    -1.0F,
    -0.6961928009986877F,
    -0.5250730514526367F,
    -0.39491748809814453F,
    -0.28444138169288635F,
    -0.18477343022823334F,
    -0.09105003625154495F,
    0.0F,
    0.07958029955625534F,
    0.16093020141124725F,
    0.24611230194568634F,
    0.33791524171829224F,
    0.44070982933044434F,
    0.5626170039176941F,
    0.7229568362236023F,
    1.0F,
};

struct draft {
    struct wf_model *model;
    const struct wf_onnx_recipe *recipe;
    const struct wf_tensor *codes;
    struct wf_error *error;

    struct wf_affine weight;
    uint64_t shape[WF_MAX_RANK];
    uint32_t rank;
    const char *dtype_name; /* NULL if memory ran out */
};

bool wf_onnx_recipe_is_uniform(const struct wf_onnx_recipe *recipe)
{
    return recipe->packing == WF_PACKING_NONE && recipe->scales->elements == 1 &&
           (!recipe->zeros || recipe->zeros->elements == 1) &&
           (!recipe->biases || recipe->biases->elements == 1);
}

static bool forms_equal(const struct wf_packed_form *a, const struct wf_packed_form *b)
{
    return a == b || (a && b && wf_str_equal(a->format, b->format) && a->rank == b->rank &&
                      memcmp(a->shape, b->shape, sizeof a->shape) == 0);
}

bool wf_onnx_recipe_equal(const struct wf_onnx_recipe *a, const struct wf_onnx_recipe *b)
{
    return a->packing == b->packing && forms_equal(a->form, b->form) && a->scales == b->scales &&
           a->zeros == b->zeros && a->biases == b->biases && a->factor == b->factor &&
           (wf_onnx_recipe_is_uniform(a) ||
            (a->axis == b->axis && a->broadcasts == b->broadcasts)) &&
           a->block == b->block && a->bits == b->bits && a->rows == b->rows &&
           a->columns == b->columns && a->is_nf4 == b->is_nf4 && a->divides == b->divides;
}

static bool misfit(const struct draft *draft, const struct wf_tensor *tensor)
{
    return wf_fail(draft->error, "the shape or type of %s does not fit",
                   WF_ESCAPED(tensor->name.stored));
}

static bool is_bytes(const struct wf_tensor *tensor)
{
    return strcmp(tensor->dtype_name, "U8") == 0;
}

/* A plane of the tensor's own values, whatever its shape. A single value applies to all. */
static bool take_plain(struct draft *draft, const struct wf_tensor *tensor,
                       struct wf_extents extents, struct wf_plane *plane)
{
    const uint64_t shape[] = {extents.matrices, extents.rows, extents.columns};
    const struct wf_axis repeat = {extents.matrices * extents.rows * extents.columns, 0};
    const struct wf_tensor *view;
    if (tensor->elements == repeat.extent)
        view = wf_model_new_view(draft->model, tensor, shape, 3, draft->error);
    else if (tensor->elements == 1 && tensor->dtype->block_elements == 1)
        view = wf_strided_new(draft->model,
                              (struct wf_strided){tensor, tensor->dtype->block_bytes, 1, &repeat},
                              shape, 3, draft->error);
    else
        return misfit(draft, tensor);
    *plane = wf_plane_plain(view);
    return view != NULL;
}

/* A plane of codes in bytes, whose stored rows are `row_bytes` apart and may be padded. */
static bool take_packed(struct draft *draft, const struct wf_tensor *tensor,
                        struct wf_extents extents, uint64_t row_bytes, struct wf_plane *plane)
{
    uint32_t bits = (uint32_t)draft->recipe->bits;
    const uint64_t shape[] = {extents.rows, wf_divide_up(extents.columns * bits, 8)};
    const struct wf_axis axes[] = {{shape[0], row_bytes}, {shape[1], 1}};
    if (!is_bytes(tensor) || row_bytes < shape[1] || tensor->elements % extents.rows != 0 ||
        tensor->elements / extents.rows != row_bytes)
        return misfit(draft, tensor);
    *plane = wf_plane_packed(WF_PLANE_ROWS,
                             wf_strided_new(draft->model, (struct wf_strided){tensor, 1, 2, axes},
                                            shape, 2, draft->error),
                             bits);
    return plane->tensor != NULL;
}

/* Blocked scales have the shape of the codes, but for one axis. Extents of 1 do not count. */
static bool has_blocked_shape(const struct draft *draft, const struct wf_tensor *tensor,
                              uint32_t axis)
{
    uint32_t next = 0;
    for (uint32_t i = 0; i < draft->rank; i++) {
        uint64_t extent =
            wf_divide_up(draft->shape[i], i == axis ? (uint64_t)draft->recipe->block : 1);
        while (next < tensor->rank && tensor->shape[next] == 1)
            next++;
        if (extent != 1 && (next == tensor->rank || tensor->shape[next++] != extent))
            return false;
    }
    return true;
}

/* Sees the tensor as [outer, extent, inner] around the axis, and tiles that with groups. */
static bool group_along_axis(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    struct wf_affine *weight = &draft->weight;
    int64_t axis = recipe->axis < 0 ? recipe->axis + draft->rank : recipe->axis;
    if (axis < 0 || axis >= draft->rank || recipe->block < 0)
        return wf_fail(draft->error, "its axis or block size is out of range");
    uint64_t outer = 1, extent = draft->shape[axis], block = (uint64_t)recipe->block;
    for (int64_t i = 0; i < axis; i++)
        outer *= draft->shape[i];
    uint64_t inner = draft->codes->elements / outer / extent;

    if (block == 0)
        *weight = (struct wf_affine){
            .extents = {1, outer, extent * inner}, .group_rows = outer, .group_columns = inner};
    else if (inner == 1)
        *weight = (struct wf_affine){
            .extents = {1, outer, extent}, .group_rows = 1, .group_columns = block};
    else
        *weight = (struct wf_affine){
            .extents = {outer, extent, inner}, .group_rows = block, .group_columns = 1};
    return block == 0 || recipe->scales->elements == 1 ||
           has_blocked_shape(draft, recipe->scales, (uint32_t)axis) ||
           misfit(draft, recipe->scales);
}

/*
 * Broadcast scales that change along one run of axes tile [outer, run, inner] with groups. Zeros
 * and biases must then have the shape of the scales, or one number.
 */
static bool group_by_shape(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    const struct wf_tensor *scales = recipe->scales, *others[] = {recipe->zeros, recipe->biases};
    for (size_t i = 0; i < WF_COUNT(others); i++)
        if (others[i] && others[i]->elements > 1 &&
            (others[i]->rank != scales->rank ||
             memcmp(others[i]->shape, scales->shape, scales->rank * sizeof *scales->shape) != 0))
            return misfit(draft, others[i]);
    if (scales->rank > draft->rank)
        return misfit(draft, scales);

    uint64_t outer = 1, run = 1;
    uint32_t skipped = draft->rank - scales->rank;
    for (uint32_t axis = 0; axis < draft->rank && run < scales->elements; axis++) {
        uint64_t extent = axis < skipped ? 1 : scales->shape[axis - skipped];
        if (extent == 1 && run == 1)
            outer *= draft->shape[axis];
        else if (extent == draft->shape[axis])
            run *= extent;
        else
            return misfit(draft, scales);
    }
    uint64_t inner = draft->codes->elements / outer / run;
    draft->weight = (struct wf_affine){
        .extents = {1, outer, run * inner}, .group_rows = outer, .group_columns = inner};
    return true;
}

/* The scales times their factor are a weight themselves. */
static bool apply_factor(struct draft *draft)
{
    struct wf_plane *scales = &draft->weight.scales;
    struct wf_affine product = {.extents = wf_affine_groups(&draft->weight),
                                .group_rows = UINT64_MAX,
                                .group_columns = UINT64_MAX,
                                .codes = *scales};
    if (!take_plain(draft, draft->recipe->factor, wf_affine_groups(&product), &product.scales))
        return false;
    scales->tensor = wf_affine_new(draft->model, product, scales->tensor, scales->tensor->shape, 3,
                                   draft->error);
    return scales->tensor != NULL;
}

static bool describe_unpacked(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    struct wf_affine *weight = &draft->weight;
    uint64_t elements = draft->codes->elements;
    draft->dtype_name = wf_arena_printf(&draft->model->arena, "ONNX_%s", draft->codes->dtype_name);
    if (wf_onnx_recipe_is_uniform(recipe))
        *weight = (struct wf_affine){
            .extents = {1, 1, elements}, .group_rows = 1, .group_columns = elements};
    else if (!(recipe->broadcasts ? group_by_shape : group_along_axis)(draft))
        return false;
    weight->divides = recipe->divides;
    struct wf_extents groups = wf_affine_groups(weight);
    return take_plain(draft, draft->codes, weight->extents, &weight->codes) &&
           take_plain(draft, recipe->scales, groups, &weight->scales) &&
           (!recipe->zeros || take_plain(draft, recipe->zeros, groups, &weight->zeros)) &&
           (!recipe->biases || take_plain(draft, recipe->biases, groups, &weight->biases)) &&
           (!recipe->factor || apply_factor(draft));
}

/* For packed codes: takes the shape that they unpack to, as rows that are cut into blocks. */
static bool group_rows(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    uint64_t rows = (uint64_t)recipe->rows, columns = (uint64_t)recipe->columns, elements;
    if (recipe->bits != 2 && recipe->bits != 4 && recipe->bits != 8)
        return wf_fail(draft->error, "codes of %" PRId64 " bits are not supported", recipe->bits);
    if (recipe->packing != WF_PACKING_ROWS) {
        draft->rank = 2;
        draft->shape[0] = rows;
        draft->shape[1] = columns;
    } else if (draft->rank > 0 && (recipe->axis == -1 || recipe->axis == draft->rank - 1)) {
        rows = draft->codes->elements / draft->shape[draft->rank - 1];
        columns = draft->shape[draft->rank - 1] *= 8 / (uint64_t)recipe->bits;
    } else {
        return wf_fail(draft->error, "its blocks do not run along the last axis");
    }
    if (!wf_multiply(rows, columns, &elements) || elements == 0 || elements > WF_MAX_ELEMENTS ||
        recipe->block <= 0 || recipe->block > INT32_MAX)
        return wf_fail(draft->error, "its shape or block size is out of range");
    draft->weight = (struct wf_affine){
        .extents = {1, rows, columns}, .group_rows = 1, .group_columns = (uint64_t)recipe->block};
    return true;
}

static bool describe_n_bits(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    struct wf_affine *weight = &draft->weight;
    if (!group_rows(draft))
        return false;
    struct wf_extents groups = wf_affine_groups(weight);
    uint64_t bits = (uint64_t)recipe->bits;
    uint64_t row_codes = recipe->packing == WF_PACKING_ROWS
                             ? weight->extents.columns
                             : groups.columns * weight->group_columns;
    draft->dtype_name = wf_arena_printf(&draft->model->arena, "ONNX_NBITS_%" PRIu64, bits);
    weight->zeros = wf_plane_constant((float)(1U << (bits - 1)));
    if (!take_packed(draft, draft->codes, weight->extents, row_codes * bits / 8, &weight->codes) ||
        !take_plain(draft, recipe->scales, groups, &weight->scales))
        return false;
    if (!recipe->zeros)
        return true;
    return is_bytes(recipe->zeros)
               ? take_packed(draft, recipe->zeros, groups, wf_divide_up(groups.columns * bits, 8),
                             &weight->zeros)
               : take_plain(draft, recipe->zeros, groups, &weight->zeros);
}

static bool describe_bnb(struct draft *draft)
{
    struct wf_affine *weight = &draft->weight;
    if (!group_rows(draft))
        return false;
    uint64_t elements = weight->extents.rows * weight->extents.columns;
    weight->extents = (struct wf_extents){1, 1, elements};
    if (!take_packed(draft, draft->codes, weight->extents, wf_divide_up(elements, 2),
                     &weight->codes))
        return false;
    weight->codes.format.order = WF_ORDER_HIGH_FIRST;
    weight->codes.format.levels = draft->recipe->is_nf4 ? nf4_levels : fp4_levels;
    draft->dtype_name = draft->recipe->is_nf4 ? "ONNX_BNB_NF4" : "ONNX_BNB_FP4";
    return take_plain(draft, draft->recipe->scales, wf_affine_groups(weight), &weight->scales);
}

static bool describe(struct draft *draft)
{
    const struct wf_onnx_recipe *recipe = draft->recipe;
    const struct wf_tensor *pieces[] = {draft->codes, recipe->scales, recipe->zeros, recipe->biases,
                                        recipe->factor};
    for (size_t i = 0; i < WF_COUNT(pieces); i++)
        if (pieces[i] && (!pieces[i]->has_f32 || pieces[i]->elements == 0))
            return misfit(draft, pieces[i]);
    memcpy(draft->shape, draft->codes->shape, draft->rank * sizeof *draft->shape);
    bool ok = recipe->packing == WF_PACKING_NONE  ? describe_unpacked(draft)
              : recipe->packing == WF_PACKING_BNB ? describe_bnb(draft)
                                                  : describe_n_bits(draft);
    return ok && (draft->dtype_name || wf_fail_memory(draft->error));
}

/* "gguf:q4_k" is Q4_K. */
static const struct wf_dtype *find_block_type(struct wf_str format)
{
    const struct wf_dtype *dtype = NULL;
    bool is_ggml = wf_str_strip_prefix(&format, "gguf:");
    for (size_t i = 0; is_ggml && (dtype = wf_dtype_at(i)); i++)
        if (dtype->number == WF_NUMBER_QUANTIZED && wf_dtype_ggml_id(dtype, &(uint32_t){0}) &&
            wf_str_is_any_case(format, dtype->name))
            break;
    return dtype;
}

static struct wf_tensor *view_as_blocks(const struct draft *draft)
{
    const struct wf_packed_form *form = draft->recipe->form;
    const struct wf_dtype *dtype = find_block_type(form->format);
    if (!dtype) {
        wf_error_set(draft->error, "its format \"%s\" is not supported", WF_ESCAPED(form->format));
        return NULL;
    }
    struct wf_tensor *weight =
        wf_model_new_view(draft->model, draft->codes, form->shape,
                          (uint32_t)wf_min(form->rank, WF_MAX_RANK + 1), draft->error);
    uint64_t bytes;
    if (!weight)
        return NULL;
    if (!draft->codes->has_f32 || !is_bytes(draft->codes) ||
        !wf_dtype_bytes(dtype, weight->elements, &bytes) || bytes != weight->raw_bytes) {
        misfit(draft, draft->codes);
        return NULL;
    }
    weight->dtype = dtype;
    weight->dtype_name = dtype->name;
    return weight;
}

struct wf_tensor *wf_onnx_recipe_apply(struct wf_model *model, const struct wf_onnx_recipe *recipe,
                                       const struct wf_tensor *codes, struct wf_error *error)
{
    struct draft draft = {model, recipe, codes, error, .rank = codes->rank};
    if (recipe->packing == WF_PACKING_GGML)
        return view_as_blocks(&draft);
    if (!describe(&draft))
        return NULL;
    struct wf_tensor *weight =
        wf_affine_new(model, draft.weight, codes, draft.shape, draft.rank, error);
    if (weight)
        weight->dtype_name = draft.dtype_name;
    return weight;
}
