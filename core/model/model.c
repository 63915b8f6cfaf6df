/* Building a model. finish.c finishes it. */
#include "core/model/model.h"

#include "core/base/cache.h"
#include "core/base/limits.h"
#include "core/model/graph.h"

#include <inttypes.h>
#include <stdlib.h>

void *wf_check_memory(void *pointer, struct wf_error *error)
{
    if (!pointer)
        wf_error_set_memory(error);
    return pointer;
}

void *wf_model_alloc(struct wf_model *model, uint64_t count, size_t item_bytes,
                     struct wf_error *error)
{
    return wf_check_memory(wf_arena_alloc(&model->arena, count, item_bytes), error);
}

void *wf_model_copy(struct wf_model *model, const void *data, size_t bytes, struct wf_error *error)
{
    return wf_check_memory(wf_arena_copy(&model->arena, data, bytes), error);
}

struct wf_model *wf_model_new(struct wf_error *error)
{
    struct wf_model *model = wf_check_memory(calloc(1, sizeof *model), error);
    return model ? wf_model_retain(model) : NULL;
}

struct wf_model *wf_model_retain(const struct wf_model *model)
{
    struct wf_model *counted = (struct wf_model *)model;
    counted->references++;
    return counted;
}

void wf_model_close(struct wf_model *model)
{
    if (!model || --model->references > 0)
        return;
    if (!model->base) {
        for (uint32_t i = 0; i < model->source_count; i++)
            wf_source_close(model->sources[i]);
        for (const struct wf_side_file *file = model->side_files; file; file = file->next)
            wf_source_close(file->source);
    }
    struct wf_model **held = (void *)model->held.data;
    for (size_t i = 0; i < model->held.bytes / sizeof *held; i++)
        wf_model_close(held[i]);
    free(model->sources);
    free(model->keys);
    free(model->tensors);
    wf_buffer_free(&model->held);
    wf_buffer_free(&model->imports);
    wf_buffer_free(&model->warnings.lines);
    wf_buffer_free(&model->warnings.obstacles);
    wf_arena_free(&model->arena);
    free(model);
}

/* Returns a list of pointers with room for one more, or NULL. It doubles at each power of two. */
static void *make_room(void *list, uint32_t count)
{
    if ((count & (count - 1)) != 0 || (count > 0 && count < 16))
        return list;
    return realloc(list, (size_t)wf_max(2 * (uint64_t)count, 16) * sizeof(void *));
}

bool wf_model_add_source(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_source **sources = make_room(model->sources, model->source_count);
    if (!sources) {
        wf_source_close(model->base ? NULL : source);
        return wf_fail_memory(error);
    }
    model->sources = sources;
    sources[model->source_count++] = source;
    wf_access_add(&model->access, &source->access);
    return true;
}

static bool list_key(struct wf_model *model, struct wf_key *key, struct wf_error *error)
{
    if (model->key_count == WF_MAX_KEYS)
        return wf_fail(error, "more keys than the limit of %u", WF_MAX_KEYS);
    struct wf_key **keys = make_room(model->keys, model->key_count);
    if (!keys)
        return wf_fail_memory(error);
    model->keys = keys;
    keys[model->key_count++] = key;
    return true;
}

bool wf_model_add_key(struct wf_model *model, struct wf_str name, struct wf_value value,
                      struct wf_error *error)
{
    struct wf_key *key = wf_arena_alloc(&model->arena, 1, sizeof *key);
    if (!key)
        return wf_fail_memory(error);
    key->name.stored = name;
    key->value = value;
    return list_key(model, key, error);
}

void wf_model_remove_keys(struct wf_model *model, const char *prefix)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->key_count; i++)
        if (!wf_str_starts_with(model->keys[i]->name.stored, prefix))
            model->keys[kept++] = model->keys[i];
    model->key_count = kept;
}

const struct wf_value *wf_model_value(const struct wf_model *model, const char *name)
{
    for (uint32_t i = 0; i < model->key_count; i++)
        if (wf_str_is(model->keys[i]->name.stored, name))
            return &model->keys[i]->value;
    return NULL;
}

static bool count_elements(struct wf_str name, const uint64_t *shape, uint32_t rank,
                           uint64_t *elements, struct wf_error *error)
{
    if (rank > WF_MAX_RANK)
        return wf_fail(error, "tensor %s has rank %u, over the limit of %u", WF_ESCAPED(name), rank,
                       WF_MAX_RANK);
    *elements = 1;
    for (uint32_t i = 0; i < rank; i++)
        if (shape[i] == 0)
            *elements = 0;
    for (uint32_t i = 0; i < rank; i++)
        if (!wf_multiply(*elements, shape[i], elements) || *elements > WF_MAX_ELEMENTS)
            return wf_fail(error, "tensor %s has more elements than the limit of 2^58",
                           WF_ESCAPED(name));
    return true;
}

struct wf_tensor *wf_model_new_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    uint64_t elements;
    if (!count_elements(name, shape, rank, &elements, error))
        return NULL;
    struct wf_tensor *tensor = wf_model_alloc(model, 1, sizeof *tensor, error);
    const uint64_t *own_shape = wf_model_copy(model, shape, rank * sizeof *shape, error);
    if (!tensor || !own_shape)
        return NULL;
    tensor->name.stored = name;
    tensor->rank = rank;
    tensor->shape = own_shape;
    tensor->elements = elements;
    tensor->cache_owner = wf_cache_new_owner();
    return tensor;
}

bool wf_model_list_tensor(struct wf_model *model, struct wf_tensor *tensor, struct wf_error *error)
{
    if (model->tensor_count == WF_MAX_TENSORS)
        return wf_fail(error, "more tensors than the limit of %u", WF_MAX_TENSORS);
    struct wf_tensor **tensors = make_room(model->tensors, model->tensor_count);
    if (!tensors)
        return wf_fail_memory(error);
    model->tensors = tensors;
    tensors[model->tensor_count++] = tensor;
    return true;
}

struct wf_tensor *wf_model_add_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    struct wf_tensor *tensor = wf_model_new_tensor(model, name, shape, rank, error);
    return tensor && wf_model_list_tensor(model, tensor, error) ? tensor : NULL;
}

bool wf_model_set_inputs(struct wf_model *model, struct wf_tensor *tensor,
                         const struct wf_tensor *const *inputs, size_t count,
                         struct wf_error *error)
{
    tensor->inputs = wf_arena_copy(&model->arena, inputs, count * sizeof *inputs);
    if (!tensor->inputs)
        return wf_fail_memory(error);
    tensor->input_count = count;
    for (size_t i = 0; i < count; i++) {
        tensor->unreadable |= inputs[i]->unreadable;
        tensor->oversized |= inputs[i]->oversized;
        tensor->wasted_bytes = wf_max(tensor->wasted_bytes, inputs[i]->wasted_bytes);
    }
    return true;
}

struct wf_tensor *wf_model_new_view(struct wf_model *model, const struct wf_tensor *input,
                                    const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    struct wf_tensor *view = wf_model_new_tensor(model, input->name.stored, shape, rank, error);
    if (!view || !wf_model_set_inputs(model, view, &input, 1, error))
        return NULL;
    view->dtype_name = input->dtype_name;
    view->dtype = input->dtype;
    view->big_endian = input->big_endian;
    view->raw_bytes = input->raw_bytes;
    view->has_f32 = input->has_f32;
    view->source = input->source;
    view->offset = input->offset;
    return view;
}

void wf_model_add_provenance(struct wf_model *model, const struct wf_model *other)
{
    wf_access_add(&model->access, &other->access);
    wf_warnings_append(&model->warnings, &other->warnings);
    model->has_pickles |= other->has_pickles;
    wf_buffer_add(&model->imports, other->imports.data, other->imports.bytes);
    model->imports.failed |= other->imports.failed;
}

bool wf_model_adopt(struct wf_model *model, struct wf_model *other, struct wf_error *error)
{
    wf_arena_adopt(&model->arena, &other->arena);
    wf_model_add_provenance(model, other);
    if (other->graph) { /* `other` has one graph at most */
        other->graph->next = model->graph;
        model->graph = other->graph;
    }

    if (model->tensor_count == 0) { /* so a model of one file costs no copy */
        free(model->tensors);
        model->tensors = other->tensors;
        model->tensor_count = other->tensor_count;
        other->tensors = NULL;
        other->tensor_count = 0;
    }
    bool ok = true;
    for (uint32_t i = 0; ok && i < other->source_count; i++) {
        ok = wf_model_add_source(model, other->sources[i], error);
        other->sources[i] = NULL;
    }
    for (uint32_t i = 0; ok && i < other->key_count; i++)
        ok = list_key(model, other->keys[i], error);
    for (uint32_t i = 0; ok && i < other->tensor_count; i++)
        ok = wf_model_list_tensor(model, other->tensors[i], error);
    wf_model_close(other);
    return ok;
}

void wf_model_warn(struct wf_model *model, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    wf_warnings_add(&model->warnings, path, format, arguments);
    va_end(arguments);
}

void wf_model_warn_incomplete(struct wf_model *model, const char *path, const char *format, ...)
{
    wf_warnings_add_obstacle(&model->warnings, WF_INCOMPLETE, wf_str_of(""), NULL);
    va_list arguments;
    va_start(arguments, format);
    wf_warnings_add(&model->warnings, path, format, arguments);
    va_end(arguments);
}

void wf_model_mark_partial(struct wf_model *model, const char *why)
{
    wf_warnings_add_obstacle(&model->warnings, WF_PARTIAL, wf_str_of(""), why);
}

void wf_model_forbid_conversion(struct wf_model *model, const char *why)
{
    if (why)
        wf_warnings_add_obstacle(&model->warnings, WF_NO_CONVERSION, wf_str_of(""), why);
}

/* Returns the end of the last bytes that the tensor needs. The model is unfinished, so not const.
 */
static uint64_t mark_if_cut(struct wf_tensor *tensor, uint64_t file_bytes)
{
    uint64_t end = 0;
    if (tensor->input_count == 0 && tensor->raw_bytes > 0 &&
        !wf_add(tensor->offset, tensor->raw_bytes, &end))
        end = UINT64_MAX;
    for (size_t i = 0; i < tensor->input_count; i++)
        end = wf_max(end, mark_if_cut((struct wf_tensor *)tensor->inputs[i], file_bytes));
    tensor->unreadable |= end > file_bytes;
    return end;
}

bool wf_model_mark_cut(struct wf_model *model, struct wf_error *error)
{
    struct wf_source *source = model->sources[0];
    uint64_t expected_bytes = 0;
    uint32_t lost = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        uint64_t end = mark_if_cut(model->tensors[i], source->bytes);
        expected_bytes = wf_max(expected_bytes, end);
        lost += end > source->bytes;
    }
    if (lost == 0)
        return true;
    wf_model_warn(model, source->path,
                  "truncated: found %" PRIu64 " bytes, expected %" PRIu64
                  "; %u %s cannot be read. Is the download complete?",
                  source->bytes, expected_bytes, lost, lost == 1 ? "tensor" : "tensors");
    return wf_source_allow_growth(source, error);
}

bool wf_model_check(const struct wf_model *model, enum wf_check check, struct wf_error *error)
{
    for (uint32_t i = 0; i < model->source_count; i++)
        if (!wf_source_check(model->sources[i], check, error) ||
            (check == WF_CHECK_FULLY && !wf_source_check_members(model->sources[i], error)))
            return false;
    return true;
}
