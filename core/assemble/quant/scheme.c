#include "core/assemble/quant/scheme.h"

#include <assert.h>

#define MAX_JSON_BYTES 4096

struct wf_plane wf_plane_e2m1(const struct wf_tensor *tensor)
{
    static const float levels[16] = {0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                     -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};
    struct wf_plane plane = wf_plane_packed(WF_PLANE_ROWS, tensor, 4);
    plane.format.levels = levels;
    return plane;
}

bool wf_tensor_is(const struct wf_tensor *tensor, const char *dtype_name)
{
    return tensor && tensor->dtype && strcmp(tensor->dtype->name, dtype_name) == 0;
}

bool wf_tensor_is_wide_float(const struct wf_tensor *tensor)
{
    return tensor && tensor->dtype && tensor->dtype->number == WF_NUMBER_FLOAT &&
           tensor->dtype->block_bytes > tensor->dtype->block_elements;
}

bool wf_tensor_is_fp8(const struct wf_tensor *tensor)
{
    return tensor->dtype && wf_str_starts_with(wf_str_of(tensor->dtype->name), "F8_") &&
           !wf_tensor_is(tensor, "F8_E8M0");
}

static void *find(const struct wf_module *module, const struct wf_map *map, struct wf_str stem,
                  const char *suffix)
{
    struct wf_buffer *name = &module->assembly->scratch;
    name->bytes = 0;
    wf_buffer_add(name, stem.data, stem.bytes);
    wf_buffer_add_text(name, suffix);
    return name->failed ? NULL : wf_map_get(map, (struct wf_str){name->data, name->bytes});
}

struct wf_tensor *wf_module_find(const struct wf_module *module, const char *suffix)
{
    return find(module, &module->assembly->tensors, module->stem, suffix);
}

const struct wf_key *wf_module_use_key(const struct wf_module *module, struct wf_str stem,
                                       const char *suffix)
{
    const struct wf_key *key = find(module, &module->settings->header, stem, suffix);
    if (key)
        wf_assembly_put(module->assembly, &module->assembly->used_keys, key->name.stored, key);
    return key;
}

static bool check_piece(const struct wf_tensor *tensor, struct wf_error *error)
{
    const char *fault = NULL;
    if (tensor->part_of)
        fault = "belongs to another weight";
    else if (tensor->big_endian && !tensor->in_gguf)
        fault = "is big-endian";
    else if (!tensor->has_f32 || !tensor->dtype ||
             (tensor->dtype->block_elements != 1 && !tensor->in_gguf))
        fault = "has a dtype that no scheme uses";
    else if (tensor->elements == 0)
        fault = "is empty";
    return !fault || wf_fail(error, "%s %s", WF_ESCAPED(tensor->name.stored), fault);
}

bool wf_module_take_optional(struct wf_module *module, const char *suffix,
                             const struct wf_tensor **piece, struct wf_error *error)
{
    struct wf_tensor *tensor = wf_module_find(module, suffix);
    *piece = tensor;
    if (!tensor)
        return !module->assembly->scratch.failed || wf_fail_memory(error);
    if (!check_piece(tensor, error))
        return false;
    assert(module->piece_count < WF_MAX_PIECES);
    module->pieces[module->piece_count++] = tensor;
    return true;
}

bool wf_module_take(struct wf_module *module, const char *suffix, const struct wf_tensor **piece,
                    struct wf_error *error)
{
    return wf_module_take_optional(module, suffix, piece, error) &&
           (*piece || wf_fail(error, "%s%s is missing", WF_ESCAPED(module->stem), suffix));
}

bool wf_module_need_method(const struct wf_module *module, const char *methods,
                           struct wf_error *error)
{
    struct wf_str named = module->settings->method;
    if (named.bytes == 0)
        return wf_fail(error, "no config names the quantization method, and shapes cannot tell");
    return wf_matches(named, methods) ||
           wf_fail(error, "this layout of the method %s is not supported", WF_ESCAPED(named));
}

bool wf_module_set_shape(struct wf_module *module, const uint64_t *shape, uint32_t rank,
                         struct wf_error *error)
{
    struct wf_tensor shaped = {.shape = shape, .rank = rank, .elements = 1};
    for (uint32_t i = 0; i < rank; i++) {
        module->shape[i] = shape[i];
        if (!wf_multiply(shaped.elements, shape[i], &shaped.elements) || shaped.elements == 0 ||
            shaped.elements > WF_MAX_ELEMENTS)
            return wf_fail(error, "its shape is empty, or passes the limit of 2^58 elements");
    }
    module->rank = rank;
    module->weight.extents = wf_extents_of(&shaped);
    return true;
}

bool wf_module_set_shape_like(struct wf_module *module, const struct wf_tensor *like,
                              uint64_t columns, struct wf_error *error)
{
    if (like->rank < 2)
        return wf_fail(error, "%s is not a matrix", WF_ESCAPED(like->name.stored));
    memcpy(module->shape, like->shape, like->rank * sizeof *like->shape);
    module->shape[like->rank - 1] = columns;
    return wf_module_set_shape(module, module->shape, like->rank, error);
}

bool wf_module_take_shape(struct wf_module *module, const char *suffix, struct wf_error *error)
{
    const struct wf_tensor *stored;
    if (!wf_module_take(module, suffix, &stored, error))
        return false;
    if (stored->elements < 2 || stored->elements > WF_MAX_RANK)
        return wf_fail(error, "its %s is not that of a matrix", suffix + 1);
    for (uint32_t i = 0; i < stored->elements; i++) {
        int64_t extent;
        if (!wf_module_read_integer(module, stored, i, &extent, error))
            return false;
        module->shape[i] = (uint64_t)extent;
    }
    return wf_module_set_shape(module, module->shape, (uint32_t)stored->elements, error);
}

bool wf_module_group_flat(struct wf_module *module, uint64_t size, const struct wf_tensor *numbers,
                          struct wf_plane *plane, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    struct wf_extents extents = weight->extents;
    weight->extents = (struct wf_extents){1, 1, extents.matrices * extents.rows * extents.columns};
    weight->group_rows = 1;
    weight->group_columns = size;
    *plane =
        wf_plane_plain(wf_model_new_view(module->model, numbers, &numbers->elements, 1, error));
    return plane->tensor != NULL;
}

void wf_module_set_one_group(struct wf_module *module)
{
    struct wf_affine *weight = &module->weight;
    weight->extents.rows *= weight->extents.matrices;
    weight->extents.matrices = 1;
    weight->group_rows = weight->group_columns = UINT64_MAX;
}

bool wf_module_nest(struct wf_module *module, struct wf_affine inner, struct wf_plane *plane,
                    struct wf_error *error)
{
    const uint64_t shape[] = {inner.extents.matrices, inner.extents.rows, inner.extents.columns};
    *plane =
        wf_plane_plain(wf_affine_new(module->model, inner, inner.codes.tensor, shape, 3, error));
    return plane->tensor != NULL;
}

bool wf_module_rescale(struct wf_module *module, struct wf_plane factors, bool divides,
                       struct wf_error *error)
{
    struct wf_affine scales = {
        .extents = wf_affine_groups(&module->weight),
        .group_rows = UINT64_MAX,
        .group_columns = UINT64_MAX,
        .codes = module->weight.scales,
        .scales = factors,
        .divides = divides,
    };
    return wf_module_nest(module, scales, &module->weight.scales, error);
}

bool wf_module_multiply(struct wf_module *module, const struct wf_tensor *factors,
                        struct wf_error *error)
{
    struct wf_affine product = {
        .extents = module->weight.extents,
        .group_rows = factors->elements == module->weight.extents.matrices ? UINT64_MAX : 1,
        .group_columns = UINT64_MAX,
        .scales = wf_plane_plain(factors),
    };
    if (!wf_module_nest(module, module->weight, &product.codes, error))
        return false;
    module->weight = product;
    if (factors->elements == 1)
        wf_module_set_one_group(module);
    return true;
}

bool wf_module_restore_axes(struct wf_module *module, bool has_embeddings, struct wf_error *error)
{
    const struct wf_json *config = module->assembly->checkpoint->config;
    bool is_conv1d = wf_matches(wf_json_string(wf_json_get(config, "model_type")),
                                "gpt2 openai-gpt imagegpt decision_transformer clvp") &&
                     wf_matches(module->path, "*.c_attn* *.q_attn* *.c_proj* *.c_fc*");
    bool is_embedding = has_embeddings && wf_matches(module->path, "*embed_tokens *embeddings "
                                                                   "*embedding *.embed_in *.wte");
    if (module->rank != 2 || !(is_conv1d || is_embedding))
        return true;
    const struct wf_tensor *linear =
        wf_affine_new(module->model, module->weight, module->pieces[0], module->shape, 2, error);
    if (!linear)
        return false;
    module->weight = (struct wf_affine){
        .group_rows = UINT64_MAX,
        .group_columns = UINT64_MAX,
        .codes = {WF_PLANE_PLAIN, .tensor = linear, .transposed = true},
        .scales = wf_plane_constant(1),
    };
    return wf_module_set_shape(module, (uint64_t[]){linear->shape[1], linear->shape[0]}, 2, error);
}

bool wf_module_read(struct wf_module *module, const struct wf_tensor *piece, uint64_t offset,
                    size_t bytes, void *out, struct wf_error *error)
{
    if (piece->unreadable)
        return wf_fail(error, "%s is cut off", WF_ESCAPED(piece->name.stored));
    module->file_failed =
        !wf_input_read_raw(&module->assembly->decoder, piece, offset, bytes, out, error);
    return !module->file_failed;
}

const struct wf_json *wf_module_take_json(struct wf_module *module, const char *suffix,
                                          const struct wf_known *known, struct wf_error *error)
{
    const struct wf_tensor *piece;
    char text[MAX_JSON_BYTES];
    if (!wf_module_take(module, suffix, &piece, error))
        return NULL;
    if (piece->raw_bytes > sizeof text) {
        wf_error_set(error, "%s passes the limit of %zu bytes", WF_ESCAPED(piece->name.stored),
                     sizeof text);
        return NULL;
    }
    size_t bytes = (size_t)piece->raw_bytes;
    if (!wf_module_read(module, piece, 0, bytes, text, error))
        return NULL;
    const struct wf_json *object =
        wf_json_parse((struct wf_str){text, bytes}, module->arena, error);
    if (!object)
        wf_error_prefix(error, "%s", WF_ESCAPED(piece->name.stored));
    wf_find_unknown(object, known, module->unknown_settings);
    return object;
}

bool wf_module_read_integer(struct wf_module *module, const struct wf_tensor *piece, uint64_t index,
                            int64_t *integer, struct wf_error *error)
{
    const struct wf_dtype *dtype = piece->dtype;
    if (dtype->number != WF_NUMBER_SIGNED && dtype->number != WF_NUMBER_UNSIGNED)
        return wf_fail(error, "%s is %s where an integer is expected",
                       WF_ESCAPED(piece->name.stored), dtype->name);
    uint64_t bits = 0;
    if (!wf_module_read(module, piece, index * dtype->block_bytes, dtype->block_bytes, &bits,
                        error))
        return false;
    uint64_t sign = (uint64_t)(dtype->number == WF_NUMBER_SIGNED) << (8 * dtype->block_bytes - 1);
    *integer = (int64_t)((bits ^ sign) - sign);
    return true;
}
