/* The quantized tensors of torch and torchao, whose pickles hold codes, scales and zero points. */
#include "core/formats/pytorch/visitors.h"

#include "core/dtypes/dtype.h"
#include "core/formats/pytorch/blocked.h"
#include "core/formats/pytorch/tensor.h"

#define MISFIT "its scales or zero points do not fit it"

/* Among the arguments of _rebuild_qtensor; then the items of its parameters. */
#define SHAPE_AT 2
#define PARAMETERS_AT 4
enum {
    SCHEME,
    SCALES,
    ZEROS,
    AXIS
};

struct quantized {
    struct wf_blocked blocked; /* without its tensors */
    const char *dtype_name;
    struct wf_torch_view codes, scales, zeros; /* a table has an `element` if it is a tensor */
};

static bool has_f32(const struct wf_torch_view *view)
{
    const struct wf_dtype *dtype = wf_dtype_of_safetensors(wf_str_of(view->array.dtype_name));
    return view->array.rank <= WF_MAX_RANK && dtype && dtype->block_elements == 1 &&
           wf_dtype_decodes(dtype, view->array.big_endian && view->array.item_bytes > 1);
}

/* Both may wrap around, for shapes that the model then refuses. */
static uint64_t count_elements(const struct wf_dense *array)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < array->rank; i++)
        count *= array->shape[i];
    return count;
}

static uint64_t count_blocks(const struct wf_blocked *blocked)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < blocked->rank; i++)
        count *= blocked->blocks[i] ? blocked->shape[i] / blocked->blocks[i] : 1;
    return count;
}

static bool parse_table(const struct wf_torch_file *file, struct wf_py value,
                        struct wf_torch_view *view)
{
    const char *flaw;
    return wf_torch_parse_view(file, value, view, &flaw) && has_f32(view);
}

static bool tables_fit(const struct quantized *quantized)
{
    uint64_t blocks = count_blocks(&quantized->blocked);
    const struct wf_dense *scales = &quantized->scales.array;
    return wf_dtype_of_safetensors(wf_str_of(scales->dtype_name))->number == WF_NUMBER_FLOAT &&
           count_elements(scales) == blocks &&
           (!quantized->zeros.element || count_elements(&quantized->zeros.array) == blocks);
}

static bool add_table(struct wf_walk *walk, struct wf_str name, const struct wf_torch_view *view,
                      struct wf_plane *table)
{
    if (view->element)
        *table = wf_plane_plain(wf_torch_new_tensor(walk->file->model, name, view, walk->error));
    return !view->element || table->tensor;
}

/*
 * Lists the weight, and then as its pieces the tensors that `visit_pieces` adds. torchao's
 * `act_pre_scale` is not applied, so it stays apart, and the weight beside it gets no f32.
 */
static bool add_weight(struct wf_walk *walk, struct quantized *quantized, struct wf_py pieces,
                       wf_visitor *visit_pieces)
{
    struct wf_model *model = walk->file->model;
    struct wf_blocked *blocked = &quantized->blocked;
    struct wf_str name;
    if (!wf_walk_name_tensor(walk, &name))
        return false;
    if (walk->is_dry)
        return true;
    blocked->codes = wf_torch_new_tensor(model, name, &quantized->codes, walk->error);
    if (!blocked->codes || !add_table(walk, name, &quantized->scales, &blocked->scales) ||
        !add_table(walk, name, &quantized->zeros, &blocked->zeros))
        return false;
    struct wf_tensor *weight = wf_blocked_new(model, blocked, walk->error);
    if (!wf_walk_list(walk, weight))
        return false;
    weight->dtype_name = quantized->dtype_name;

    uint32_t first = model->tensor_count;
    bool ok = visit_pieces(walk, pieces);
    for (uint32_t i = first; i < model->tensor_count; i++)
        if (!wf_str_ends_with(model->tensors[i]->name.stored, ".act_pre_scale"))
            model->tensors[i]->part_of = weight;
    return ok;
}

static const char *parse_parameters(const struct wf_torch_file *file, struct wf_py parameters,
                                    struct quantized *quantized)
{
    struct wf_blocked *blocked = &quantized->blocked;
    struct wf_py scheme = wf_py_at(parameters, SCHEME);
    struct wf_py scales = wf_py_at(parameters, SCALES);
    struct wf_py zeros = wf_py_at(parameters, ZEROS);
    memcpy(blocked->blocks, blocked->shape, sizeof blocked->blocks);
    if (wf_py_is(scheme, WF_PY_GLOBAL, "torch.per_tensor_affine")) {
        if (scales.kind != WF_PY_FLOAT || zeros.kind != WF_PY_INTEGER)
            return WF_TORCH_MALFORMED;
        blocked->scales = wf_plane_constant((float)scales.real); /* as torch narrows it */
        blocked->zeros = wf_plane_constant((float)zeros.integer);
        return NULL;
    }
    if (!wf_py_is(scheme, WF_PY_GLOBAL, "torch.per_channel_affine") &&
        !wf_py_is(scheme, WF_PY_GLOBAL, "torch.per_channel_affine_float_qparams"))
        return "its scheme of quantization is unknown";
    uint64_t axis;
    if (!wf_py_as_natural(wf_py_at(parameters, AXIS), &axis) || axis >= blocked->rank)
        return WF_TORCH_MALFORMED;
    blocked->blocks[axis] = 1;
    return parse_table(file, scales, &quantized->scales) &&
                   parse_table(file, zeros, &quantized->zeros) && tables_fit(quantized)
               ? NULL
               : MISFIT;
}

static const char *parse_qtensor(const struct wf_torch_file *file, struct wf_py arguments,
                                 struct quantized *quantized)
{
    struct wf_blocked *blocked = &quantized->blocked;
    const char *flaw = wf_torch_parse_common_arguments(file, arguments, NULL, &quantized->codes);
    if (flaw)
        return flaw;
    const struct wf_torch_element *element = quantized->codes.element;
    blocked->rank = wf_py_items(wf_py_at(arguments, SHAPE_AT)).count;
    if (!element->codes || blocked->rank > WF_MAX_RANK ||
        !wf_py_as_naturals(wf_py_at(arguments, SHAPE_AT), blocked->rank, blocked->shape))
        return WF_TORCH_MALFORMED;
    blocked->code_bits = element->code_bits;
    quantized->dtype_name = element->shown;
    quantized->codes.array.dtype_name = element->codes;
    return parse_parameters(file, wf_py_at(arguments, PARAMETERS_AT), quantized);
}

/* For a whole tensor they are numbers, and become keys. */
static bool visit_parameters(struct wf_walk *walk, struct wf_py parameters)
{
    return wf_walk_named(walk, "scale", wf_py_at(parameters, SCALES)) &&
           wf_walk_named(walk, "zero_point", wf_py_at(parameters, ZEROS));
}

bool wf_torch_visit_qtensor(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py arguments = wf_torch_unwrap(value).arguments;
    struct quantized quantized = {0};
    const char *flaw = parse_qtensor(walk->file, arguments, &quantized);
    return flaw
               ? wf_walk_flaw(walk, flaw)
               : add_weight(walk, &quantized, wf_py_at(arguments, PARAMETERS_AT), visit_parameters);
}

/* Float8Tensor goes by the shape of its scales, and Int8Tensor by its `block_size`. */
static bool parse_blocks(struct wf_py attributes, bool is_int8, struct quantized *quantized)
{
    struct wf_blocked *blocked = &quantized->blocked;
    const struct wf_dense *scales = &quantized->scales.array;
    bool is_one_block = count_elements(scales) == 1;
    if (is_int8 ? !wf_py_as_naturals(WF_PY_GET(attributes, "block_size"), blocked->rank,
                                     blocked->blocks)
                : !is_one_block && scales->rank != blocked->rank)
        return false;
    for (uint32_t i = 0; i < blocked->rank; i++) {
        if (!is_int8)
            blocked->blocks[i] =
                blocked->shape[i] / (is_one_block ? 1 : wf_max(scales->shape[i], 1));
        if (blocked->blocks[i] == 0 || blocked->shape[i] % blocked->blocks[i] != 0)
            return false;
    }
    return tables_fit(quantized);
}

static const char *parse_torchao(const struct wf_torch_file *file, struct wf_py attributes,
                                 struct quantized *quantized)
{
    struct wf_py zeros = WF_PY_GET(attributes, "zero_point");
    const struct wf_dense *codes = &quantized->codes.array;
    const char *flaw;
    if (!wf_torch_parse_view(file, WF_PY_GET(attributes, "qdata"), &quantized->codes, &flaw))
        return flaw ? flaw : WF_TORCH_MALFORMED;
    bool is_int8 = strcmp(codes->dtype_name, "I8") == 0;
    if (!has_f32(&quantized->codes) || (!is_int8 && strncmp(codes->dtype_name, "F8_", 3) != 0))
        return "its codes are neither int8 nor FP8";
    quantized->dtype_name = is_int8 ? "TORCHAO_INT8" : "TORCHAO_FP8";
    quantized->blocked.rank = codes->rank;
    memcpy(quantized->blocked.shape, codes->shape, sizeof codes->shape);
    return parse_table(file, WF_PY_GET(attributes, "scale"), &quantized->scales) &&
                   (zeros.kind == WF_PY_NONE || parse_table(file, zeros, &quantized->zeros)) &&
                   parse_blocks(attributes, is_int8, quantized)
               ? NULL
               : MISFIT;
}

/* Beside the weight's own, there may be scales for the activations. */
static bool visit_other_tensors(struct wf_walk *walk, struct wf_py attributes)
{
    for (struct wf_py_pairs pairs = {.mapping = attributes}; wf_py_next_pair(&pairs);)
        if (!wf_py_is(pairs.key, WF_PY_STRING, "qdata") &&
            !wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    return true;
}

static bool search_attributes(struct wf_walk *walk, struct wf_py attributes)
{
    return wf_walk_search(walk, attributes, visit_other_tensors);
}

bool wf_torch_visit_torchao(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py slots;
    struct wf_py attributes = wf_py_attributes(wf_torch_unwrap(value).state, &slots);
    struct quantized quantized = {0};
    const char *flaw = parse_torchao(walk->file, attributes, &quantized);
    return flaw ? wf_walk_flaw(walk, flaw)
                : add_weight(walk, &quantized, attributes, search_attributes);
}
