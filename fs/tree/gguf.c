/* The header is rendered from the model. It and each tensor's bytes are padded to the alignment. */
#include "fs/tree/gguf.h"

#include "core/formats/ggml/gguf_header.h"
#include "fs/tree/text.h"

#include <stdlib.h>

#define VERSION 3
#define ARRAY_STEP_BYTES (4 * WF_KIB)

static uint64_t alignment_of(const struct wf_model *model)
{
    uint32_t index;
    uint64_t stated;
    bool is_stated = wf_model_find_key(model, "general.alignment", &index) &&
                     wf_value_as_natural(&model->keys[index]->value, &stated) && stated > 0;
    return is_stated ? stated : WF_GGUF_DEFAULT_ALIGNMENT;
}

static struct wf_gguf_file *state_of(const struct wf_file *file)
{
    return file->state;
}

static uint64_t padded(const struct wf_file *file, uint64_t bytes)
{
    return wf_round_up(bytes, state_of(file)->alignment);
}

static uint64_t section_bytes(const struct wf_file *file, uint32_t index)
{
    return padded(file, state_of(file)->tensors[index]->raw_bytes);
}

/* A pipeline may have components in other formats, whose tensors have no id of their own. */
static bool find_type(const struct wf_tensor *tensor, uint32_t *id)
{
    *id = tensor->ggml_type;
    return tensor->in_gguf ||
           (tensor->has_f32 && tensor->dtype && wf_dtype_ggml_id(tensor->dtype, id));
}

/* It also has the keys of configs, where GGUF has only a string to hold JSON. */
static void add_type(struct wf_buffer *out, enum wf_type type)
{
    wf_buffer_add_uint(out, type == WF_JSON ? WF_STRING : type, sizeof(uint32_t));
}

/* All of a value but the elements of an array. */
static void add_start(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type != WF_ARRAY) {
        wf_value_encode(out, value);
        return;
    }
    add_type(out, value->array.type);
    wf_buffer_add_uint(out, value->array.count, sizeof(uint64_t));
}

static void add_value(struct wf_buffer *out, struct wf_value value)
{
    add_start(out, &value);
    for (struct wf_value element; value.type == WF_ARRAY && wf_array_take(&value.array, &element);)
        add_value(out, element);
}

static void add_name(struct wf_buffer *out, const struct wf_name *name)
{
    wf_value_encode(out, &(struct wf_value){.type = WF_STRING, .string = name->unique});
}

/* Adds the next part of an array, or returns false at its end. Most need no new encoding. */
static bool add_elements(struct wf_buffer *out, struct wf_array *rest)
{
    struct wf_cursor *bytes = &rest->elements;
    if (rest->length_bytes == sizeof(uint64_t) && !bytes->big_endian && rest->type != WF_ARRAY) {
        struct wf_str part = wf_cursor_take(bytes, wf_min(bytes->left, ARRAY_STEP_BYTES));
        wf_buffer_add(out, part.data, part.bytes);
        return part.bytes > 0;
    }
    struct wf_value element;
    bool has_more = wf_array_take(rest, &element);
    if (has_more)
        add_value(out, element);
    return has_more;
}

/* An array goes a part at a time. Returns whether the key is complete. */
static bool add_key(struct wf_buffer *out, const struct wf_key *key, struct wf_place *place)
{
    if (place->in_array) {
        place->in_array = add_elements(out, &place->rest);
        return !place->in_array;
    }
    add_name(out, &key->name);
    add_type(out, key->value.type);
    add_start(out, &key->value);
    if (key->value.type != WF_ARRAY)
        return true;
    place->in_array = true;
    place->rest = key->value.array;
    return false;
}

static void add_tensor(struct wf_buffer *out, const struct wf_tensor *tensor, uint64_t offset)
{
    uint32_t type;
    find_type(tensor, &type);
    add_name(out, &tensor->name);
    wf_buffer_add_uint(out, tensor->rank, sizeof(uint32_t));
    for (uint32_t axis = tensor->rank; axis-- > 0;)
        wf_buffer_add_uint(out, tensor->shape[axis], sizeof(uint64_t));
    wf_buffer_add_uint(out, type, sizeof(uint32_t));
    wf_buffer_add_uint(out, offset, sizeof(uint64_t));
}

/* Step 0 is the counts; then come the keys, then the tensors. The tally is the data's offset. */
static bool render_header(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    const struct wf_model *model = file->model;
    if (place->step == 0) {
        wf_buffer_add_text(out, "GGUF");
        wf_buffer_add_uint(out, VERSION, sizeof(uint32_t));
        wf_buffer_add_uint(out, model->tensor_count, sizeof(uint64_t));
        wf_buffer_add_uint(out, model->key_count, sizeof(uint64_t));
    } else if (place->step <= model->key_count) {
        if (!add_key(out, state_of(file)->keys[place->step - 1], place))
            return true;
    } else {
        uint32_t index = (uint32_t)(place->step - 1 - model->key_count);
        add_tensor(out, state_of(file)->tensors[index], place->tally);
        place->tally += section_bytes(file, index);
    }
    return place->step++ < (uint64_t)model->key_count + model->tensor_count;
}

static bool measure(const struct wf_file *file, uint64_t *header_bytes, uint64_t *data_bytes,
                    struct wf_error *error)
{
    return wf_sections_measure(&state_of(file)->data, data_bytes, error) &&
           wf_header_size(file, render_header, &state_of(file)->header_bytes, header_bytes, error);
}

bool wf_gguf_file_size(struct wf_gguf_file *gguf, const struct wf_file *asked, uint64_t *bytes,
                       struct wf_error *error)
{
    struct wf_file own = gguf->data.file;
    const struct wf_file *file = &own;
    own.is_listed = asked->is_listed;
    uint64_t header_bytes;
    if (!measure(file, &header_bytes, bytes, error))
        return false;
    *bytes += padded(file, header_bytes);
    return true;
}

bool wf_gguf_file_read(struct wf_gguf_file *gguf, const struct wf_read *read,
                       struct wf_error *error)
{
    const struct wf_file *file = &gguf->data.file;
    uint64_t header_bytes;
    uint64_t data_bytes;
    if (!measure(file, &header_bytes, &data_bytes, error))
        return false;
    struct wf_read rest = *read;
    struct wf_read header = wf_read_take(&rest, header_bytes);
    if (header.bytes > 0 && !wf_text_read(file, render_header, &header, error))
        return false;
    wf_read_take_filler(&rest, 0, padded(file, header_bytes) - header_bytes);

    while (rest.bytes > 0) {
        uint32_t index;
        struct wf_read section = wf_sections_take(&state_of(file)->data, &rest, &index);
        const struct wf_tensor *tensor = state_of(file)->tensors[index];
        struct wf_read raw = wf_read_take(&section, tensor->raw_bytes);
        if (!wf_tensor_read_raw(read->decoder, tensor, raw.offset, raw.bytes, raw.out, error))
            return false;
        memset(section.out, 0, section.bytes);
    }
    return true;
}

static bool model_fits(const struct wf_model *model, struct wf_error *why)
{
    if (model->warnings.why_partial)
        return wf_fail(why, "%s", model->warnings.why_partial);
    if (model->big_endian)
        return wf_fail(why, "the model is big-endian");
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (wf_tensor_lacks_data(tensor))
            return wf_fail(why, "tensor %s is cut off", tensor->name.shown);
        if (tensor->big_endian)
            return wf_fail(why, "tensor %s is big-endian", tensor->name.shown);
        if (!find_type(tensor, &(uint32_t){0}))
            return wf_fail(why, "GGUF has no type for tensor %s, which is %s", tensor->name.shown,
                           tensor->dtype_name);
    }
    return true;
}

bool wf_gguf_file_open(struct wf_gguf_file *gguf, const struct wf_model *model,
                       struct wf_common *common, struct wf_error *why)
{
    if (!model_fits(model, why))
        return false;
    gguf->alignment = alignment_of(model);
    gguf->data = (struct wf_sections){
        {model, common, .state = gguf}, section_bytes, .count = model->tensor_count};
    gguf->tensors = calloc(model->tensor_count + 1, sizeof *gguf->tensors);
    gguf->keys = calloc(model->key_count + 1, sizeof *gguf->keys);
    if (!gguf->tensors || !gguf->keys)
        return wf_fail_memory(why);
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        gguf->tensors[model->tensors[i]->sequence] = model->tensors[i];
        gguf->is_computed |= !model->tensors[i]->source;
    }
    for (uint32_t i = 0; i < model->key_count; i++)
        gguf->keys[model->keys[i]->sequence] = model->keys[i];
    return true;
}

void wf_gguf_file_close(struct wf_gguf_file *gguf)
{
    wf_sections_free(&gguf->data);
    free(gguf->tensors);
    free(gguf->keys);
}
