/*
 * Finds the bytes of each tensor of a GGUF file. An entry gives an offset but no size, and forks of
 * ggml use the same type ids for other block formats. So the size that a type implies is trusted
 * only if it agrees with the room before the next tensor.
 */
#include "core/formats/ggml/gguf_header.h"

#include "core/dtypes/dtype.h"
#include "core/formats/ggml/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_OFFSET (UINT64_C(1) << 60) /* Sums with such an offset cannot overflow. */

struct section {
    struct wf_model *model;
    struct wf_source *source;
    uint64_t alignment;
    uint64_t start;
    uint64_t misfit_types; /* a bit for each type id whose implied size has proved wrong */
};

static bool locate_section(struct section *section, const struct wf_gguf_header *header,
                           struct wf_error *error)
{
    const struct wf_value *stated = wf_model_value(section->model, "general.alignment");
    section->alignment = WF_GGUF_DEFAULT_ALIGNMENT;
    if (stated && (!wf_value_as_natural(stated, &section->alignment) || section->alignment == 0 ||
                   section->alignment > UINT32_MAX))
        return wf_fail(error, "general.alignment is not an integer from 1 to 2^32 - 1, so the "
                              "tensors cannot be found");
    section->start = wf_round_up(header->bytes, section->alignment);
    return true;
}

static bool add_entry(const struct section *section, struct wf_cursor *entries,
                      uint8_t length_bytes, struct wf_error *error)
{
    struct wf_ggml_tensor stored = {.quantization_version = WF_GGML_CURRENT_LAYOUT,
                                    .big_endian = entries->big_endian};
    stored.name = wf_value_decode(entries, WF_STRING, length_bytes).string;
    stored.rank = wf_cursor_u32(entries);
    for (uint32_t axis = stored.rank; axis-- > 0;)
        stored.shape[axis] = wf_cursor_uint(entries, length_bytes);
    stored.type = wf_cursor_u32(entries);

    uint64_t offset = wf_cursor_u64(entries);
    if (offset > MAX_OFFSET)
        return wf_fail(error, "damaged: tensor %s has the offset %" PRIu64 ", past any file's end",
                       WF_ESCAPED(stored.name), offset);
    stored.offset = section->start + offset;
    struct wf_tensor *tensor = wf_ggml_tensor_add(section->model, section->source, &stored, error);
    if (tensor)
        tensor->in_gguf = true;
    return tensor != NULL;
}

static uint64_t type_bit(const struct wf_tensor *tensor)
{
    return UINT64_C(1) << (tensor->ggml_type % 64); /* All known type ids are below 64. */
}

/* Checks a tensor's size against `bound`, which is the next tensor's start or the file's end. */
static void fit_before(struct section *section, struct wf_tensor *tensor, uint64_t bound)
{
    uint64_t room = bound - tensor->offset;
    uint64_t implied = tensor->raw_bytes;
    if (implied == 0) {
        tensor->raw_bytes = room;
        return;
    }
    if (implied <= room && room - implied < section->alignment)
        return;

    /* Forks agree on the plain types, but they had taken the id of F8_E4M3 before ggml did. */
    bool trusts_type = implied <= room && tensor->dtype->block_elements == 1 &&
                       strcmp(tensor->dtype_name, "F8_E4M3") != 0;
    wf_model_warn(section->model, section->source->path,
                  "tensor %s takes %" PRIu64 " bytes as %s, but the file gives it %" PRIu64 "%s",
                  WF_ESCAPED(tensor->name.stored), implied, tensor->dtype_name, room,
                  trusts_type ? "" : "; it has no f32, as this may be a fork's type");
    if (trusts_type)
        return;
    tensor->raw_bytes = room;
    tensor->has_f32 = false;
    section->misfit_types |= type_bit(tensor);
}

/* The file's end says little about the last tensor: it may be cut, or other bytes may follow. */
static void fit_last(struct section *section, struct wf_tensor *tensor)
{
    uint64_t file_bytes = section->source->bytes;
    if (tensor->raw_bytes == 0) /* Its size is unknown, since empty tensors are left out. */
        fit_before(section, tensor, wf_max(file_bytes, tensor->offset + 1));
    else if ((section->misfit_types & type_bit(tensor)) &&
             tensor->offset + tensor->raw_bytes <= file_bytes)
        fit_before(section, tensor, file_bytes);
}

/* The tensors are sorted by offset, and none is empty. */
static void fit_all(struct section *section, struct wf_tensor **tensors, uint32_t count)
{
    for (uint32_t i = 0, next = 0; i < count; i++) {
        if (i < next)
            wf_model_warn(
                section->model, section->source->path, "tensors %s and %s start at the same byte",
                WF_ESCAPED(tensors[i - 1]->name.stored), WF_ESCAPED(tensors[i]->name.stored));
        while (next < count && tensors[next]->offset == tensors[i]->offset)
            next++;
        if (next < count)
            fit_before(section, tensors[i], tensors[next]->offset);
        else
            fit_last(section, tensors[i]);
    }
}

static int compare_offsets(const void *a, const void *b)
{
    uint64_t left = (*(struct wf_tensor *const *)a)->offset;
    uint64_t right = (*(struct wf_tensor *const *)b)->offset;
    return (left > right) - (left < right);
}

static bool fit_tensors(struct section *section, struct wf_error *error)
{
    const struct wf_model *model = section->model;
    struct wf_tensor **sorted = calloc(model->tensor_count, sizeof(struct wf_tensor *));
    if (!sorted)
        return wf_fail_memory(error);

    uint32_t count = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (model->tensors[i]->elements > 0)
            sorted[count++] = model->tensors[i];
    qsort(sorted, count, sizeof(struct wf_tensor *), compare_offsets);
    fit_all(section, sorted, count);
    free(sorted);
    return true;
}

bool wf_gguf_add_tensors(struct wf_model *model, const struct wf_gguf_header *header,
                         struct wf_error *error)
{
    if (header->tensor_count == 0)
        return true;
    struct section section = {.model = model, .source = header->source};
    if (!locate_section(&section, header, error))
        return false;

    struct wf_cursor entries = header->entries;
    for (uint32_t i = 0; i < header->tensor_count; i++)
        if (!add_entry(&section, &entries, header->length_bytes, error))
            return false;
    return fit_tensors(&section, error) && wf_model_mark_cut(model, error);
}
