/*
 * views/model.gguf: a GGUF of any version and number of parts as one file of version 3. The header
 * is rendered from the model; it and each tensor's stored bytes are padded to the alignment.
 */
#include "core/formats/ggml/gguf_header.h"
#include "fs/tree/views/views.h"

#include <stdlib.h>

#define VERSION 3


/* The model in the order of its files. */
struct wf_gguf_plan {
    uint64_t alignment;
    const void **keys; /* after the tensors, in the same allocation */
    const void *tensors[];
};

static uint64_t alignment_of(const struct wf_model *model)
{
    uint32_t index;
    uint64_t stated;
    bool is_stated = wf_model_find_key(model, "general.alignment", &index) &&
                     wf_value_as_natural(&model->keys[index]->value, &stated) && stated > 0;
    return is_stated ? stated : WF_GGUF_DEFAULT_ALIGNMENT;
}

static struct wf_gguf_plan *make_plan(const struct wf_model *model)
{
    size_t entries = (size_t)model->tensor_count + model->key_count;
    struct wf_gguf_plan *plan = malloc(sizeof *plan + entries * sizeof(void *));
    if (!plan)
        return NULL;
    plan->alignment = alignment_of(model);
    plan->keys = plan->tensors + model->tensor_count;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        plan->tensors[model->tensors[i]->sequence] = model->tensors[i];
    for (uint32_t i = 0; i < model->key_count; i++)
        plan->keys[model->keys[i]->sequence] = model->keys[i];
    return plan;
}

static const struct wf_gguf_plan *plan_of(const struct wf_tree *tree)
{
    return tree->views->gguf_plan;
}

static uint64_t padded(const struct wf_tree *tree, uint64_t bytes)
{
    return wf_round_up(bytes, plan_of(tree)->alignment);
}

static uint64_t part_bytes(const struct wf_tree *tree, uint32_t index)
{
    const struct wf_tensor *tensor = plan_of(tree)->tensors[index];
    return padded(tree, tensor->raw_bytes);
}

static void add_name(struct wf_buffer *out, const struct wf_name *name)
{
    wf_value_encode(out, &(struct wf_value){.type = WF_STRING, .string = name->unique});
}

/* An array goes an element at a time. Returns whether the key is complete. */
static bool add_key(struct wf_buffer *out, const struct wf_key *key, struct wf_place *place)
{
    if (place->in_array) {
        struct wf_value element;
        place->in_array = wf_array_take(&place->rest, &element);
        if (place->in_array)
            wf_value_encode(out, &element);
        return !place->in_array;
    }
    add_name(out, &key->name);
    wf_buffer_add_uint(out, key->value.type, sizeof(uint32_t));
    if (key->value.type != WF_ARRAY) {
        wf_value_encode(out, &key->value);
        return true;
    }
    wf_buffer_add_uint(out, key->value.array.type, sizeof(uint32_t));
    wf_buffer_add_uint(out, key->value.array.count, sizeof(uint64_t));
    place->in_array = true;
    place->rest = key->value.array;
    return false;
}

static void add_tensor(struct wf_buffer *out, const struct wf_tensor *tensor, uint64_t offset)
{
    add_name(out, &tensor->name);
    wf_buffer_add_uint(out, tensor->rank, sizeof(uint32_t));
    for (uint32_t axis = tensor->rank; axis-- > 0;)
        wf_buffer_add_uint(out, tensor->shape[axis], sizeof(uint64_t));
    wf_buffer_add_uint(out, tensor->ggml_type, sizeof(uint32_t));
    wf_buffer_add_uint(out, offset, sizeof(uint64_t));
}

/* Step 0 is the counts; then come the keys, then the tensors. The tally is the data's offset. */
static bool render_header(const struct wf_tree *tree, uint32_t item, struct wf_place *place,
                          struct wf_buffer *out)
{
    (void)item;
    const struct wf_model *model = tree->model;
    if (place->step == 0) {
        wf_buffer_add_text(out, "GGUF");
        wf_buffer_add_uint(out, VERSION, sizeof(uint32_t));
        wf_buffer_add_uint(out, model->tensor_count, sizeof(uint64_t));
        wf_buffer_add_uint(out, model->key_count, sizeof(uint64_t));
    } else if (place->step <= model->key_count) {
        if (!add_key(out, plan_of(tree)->keys[place->step - 1], place))
            return true;
    } else {
        uint32_t index = (uint32_t)(place->step - 1 - model->key_count);
        add_tensor(out, plan_of(tree)->tensors[index], place->tally);
        place->tally += part_bytes(tree, index);
    }
    return place->step++ < (uint64_t)model->key_count + model->tensor_count;
}

static bool measure(struct wf_tree *tree, uint64_t *header_bytes, uint64_t *data_bytes,
                    struct wf_error *error)
{
    if (!plan_of(tree)) {
        struct wf_gguf_plan *none = NULL;
        struct wf_gguf_plan *plan = make_plan(tree->model);
        if (!plan)
            return wf_fail_memory(error);
        if (!atomic_compare_exchange_strong(&tree->views->gguf_plan, &none, plan))
            free(plan);
    }
    return wf_parts_measure(&tree->views->gguf_data, tree, part_bytes, tree->model->tensor_count,
                            data_bytes, error) &&
           wf_header_size(tree, render_header, 0, &tree->views->gguf_header_bytes, header_bytes,
                          error);
}

static bool size(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    (void)item;
    uint64_t header_bytes;
    if (!measure(tree, &header_bytes, bytes, error))
        return false;
    *bytes += padded(tree, header_bytes);
    return true;
}

static bool read_range(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                       struct wf_error *error)
{
    (void)item;
    uint64_t header_bytes;
    uint64_t data_bytes;
    if (!measure(tree, &header_bytes, &data_bytes, error))
        return false;
    struct wf_read rest = *read;
    struct wf_read header = wf_read_take(&rest, header_bytes);
    if (header.bytes > 0 && !wf_text_read(tree, render_header, 0, &header, error))
        return false;
    wf_read_take_filler(&rest, 0, padded(tree, header_bytes) - header_bytes);

    while (rest.bytes > 0) {
        uint32_t index;
        struct wf_read part = wf_parts_take(&tree->views->gguf_data, &rest, &index);
        const struct wf_tensor *tensor = plan_of(tree)->tensors[index];
        struct wf_read raw = wf_read_take(&part, tensor->raw_bytes);
        if (!wf_tensor_read_raw(tree->decoder, tensor, raw.offset, raw.bytes, raw.out, error))
            return false;
        memset(part.out, 0, part.bytes);
    }
    return true;
}

/* Padding would pass for the data that such a tensor lacks. */
static bool is_short(const struct wf_tensor *tensor)
{
    uint64_t needed;
    return tensor->dtype && wf_dtype_bytes(tensor->dtype, tensor->elements, &needed) &&
           tensor->raw_bytes < needed;
}

bool wf_fits_gguf(const struct wf_model *model, struct wf_error *why)
{
    if (model->big_endian)
        return wf_fail(why, "the model is big-endian");
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (model->tensors[i]->unreadable || is_short(model->tensors[i]))
            return wf_fail(why, "tensor %s is cut off", model->tensors[i]->name.shown);
    return true;
}

static bool exists(const struct wf_tree *tree, uint32_t item)
{
    (void)item;
    return tree->views->has_gguf;
}

const struct wf_kind wf_kind_model_gguf = {
    .name = "model.gguf",
    .exists = exists,
    .cost = WF_COST_BULK,
    .size = size,
    .read = read_range,
};
