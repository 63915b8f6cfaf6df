/* Building a model. model_finish.c finishes it. */
#include "core/model/model.h"

#include "core/base/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A hostile header can hold millions of oddities. */
#define MAX_WARNING_BYTES (4 * WF_MIB)

struct wf_model *wf_model_new(struct wf_error *error)
{
    struct wf_model *model = calloc(1, sizeof *model);
    if (!model)
        wf_error_set_memory(error);
    return model;
}

void wf_model_close(struct wf_model *model)
{
    if (!model)
        return;
    for (uint32_t i = 0; i < model->source_count; i++)
        wf_source_close(model->sources[i]);
    free(model->sources);
    free(model->keys);
    free(model->tensors);
    wf_buffer_free(&model->warnings);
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

static const char *absolute_path(struct wf_arena *arena, const char *path, struct wf_error *error)
{
    char folder[4096] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder)) {
        wf_error_set_errno(error, errno, "%s: cannot find the current folder", path);
        return NULL;
    }
    while (path[0] == '.' && path[1] == '/' && path[2] != '/')
        path += 2;
    const char *separator = path[0] == '/' || strcmp(folder, "/") == 0 ? "" : "/";
    const char *absolute = wf_arena_printf(arena, "%s%s%s", folder, separator, path);
    if (!absolute)
        wf_error_set_memory(error);
    return absolute;
}

struct wf_source *wf_model_add_source(struct wf_model *model, const char *path,
                                      struct wf_error *error)
{
    struct wf_source *source = wf_arena_alloc(&model->arena, 1, sizeof *source);
    struct wf_source **sources = source ? make_room(model->sources, model->source_count) : NULL;
    if (!sources) {
        wf_error_set_memory(error);
        return NULL;
    }
    model->sources = sources;

    source->changed = &model->changed;
    source->path = absolute_path(&model->arena, path, error);
    if (!source->path || !wf_source_open(source, error))
        return NULL;
    wf_access_add(&model->access, source);
    sources[model->source_count++] = source;
    return source;
}

bool wf_model_add_key(struct wf_model *model, struct wf_str name, struct wf_value value,
                      struct wf_error *error)
{
    if (model->key_count == WF_MAX_KEYS)
        return wf_fail(error, "more keys than the limit of %u", WF_MAX_KEYS);
    struct wf_key *key = wf_arena_alloc(&model->arena, 1, sizeof *key);
    struct wf_key **keys = key ? make_room(model->keys, model->key_count) : NULL;
    if (!keys)
        return wf_fail_memory(error);
    model->keys = keys;

    key->name.stored = name;
    key->value = value;
    keys[model->key_count++] = key;
    return true;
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

struct wf_tensor *wf_model_add_tensor(struct wf_model *model, struct wf_str name,
                                      const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    uint64_t elements;
    if (!count_elements(name, shape, rank, &elements, error))
        return NULL;
    if (model->tensor_count == WF_MAX_TENSORS) {
        wf_error_set(error, "more tensors than the limit of %u", WF_MAX_TENSORS);
        return NULL;
    }

    struct wf_tensor *tensor = wf_arena_alloc(&model->arena, 1, sizeof *tensor);
    const uint64_t *own_shape = wf_arena_copy(&model->arena, shape, rank * sizeof *shape);
    struct wf_tensor **tensors =
        tensor && own_shape ? make_room(model->tensors, model->tensor_count) : NULL;
    if (!tensors) {
        wf_error_set_memory(error);
        return NULL;
    }
    model->tensors = tensors;

    tensor->name.stored = name;
    tensor->rank = rank;
    tensor->shape = own_shape;
    tensor->elements = elements;
    tensors[model->tensor_count++] = tensor;
    return tensor;
}

void wf_model_drop_tensors(struct wf_model *model,
                           bool (*unwanted)(const struct wf_tensor *tensor, void *context),
                           void *context)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!unwanted(model->tensors[i], context))
            model->tensors[kept++] = model->tensors[i];
    model->tensor_count = kept;
}

WF_PRINTF(2, 3) static void add_safe_text(struct wf_buffer *out, const char *format, ...)
{
    char text[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(text, format, arguments);
    va_end(arguments);
    wf_buffer_add_text(out, text);
}

void wf_model_warn(struct wf_model *model, const char *path, const char *format, ...)
{
    if (model->warnings.bytes >= MAX_WARNING_BYTES)
        return;

    char text[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(text, format, arguments);
    va_end(arguments);

    add_safe_text(&model->warnings, "%s", path);
    wf_buffer_printf(&model->warnings, ": %s\n", text);
    if (model->warnings.bytes >= MAX_WARNING_BYTES)
        wf_buffer_add_text(&model->warnings, "too many warnings; any further ones are left out\n");
}

bool wf_model_mark_cut(struct wf_model *model, struct wf_source *source, uint32_t first,
                       struct wf_error *error)
{
    uint64_t expected_bytes = 0;
    uint32_t lost = 0;
    for (uint32_t i = first; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        uint64_t end;
        if (!wf_add(tensor->offset, tensor->raw_bytes, &end))
            end = UINT64_MAX;
        if (tensor->source != source || tensor->raw_bytes == 0 || end <= source->bytes)
            continue;
        tensor->unreadable = true;
        expected_bytes = wf_max(expected_bytes, end);
        lost++;
    }
    if (lost == 0)
        return true;
    wf_model_warn(model, source->path,
                  "truncated: found %" PRIu64 " bytes, expected %" PRIu64
                  "; %u %s cannot be read. Is the download complete?",
                  source->bytes, expected_bytes, lost, lost == 1 ? "tensor" : "tensors");
    return wf_source_allow_growth(source, error);
}

bool wf_model_check(const struct wf_model *model, struct wf_error *error)
{
    for (uint32_t i = 0; i < model->source_count; i++)
        if (!wf_source_check(model->sources[i], error))
            return false;
    return true;
}
