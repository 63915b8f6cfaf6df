/*
 * The file is:
 *
 *     u64 length | JSON, in natural order | spaces up to a multiple of 64 | data
 *
 * The format allows no gaps, and torch needs each tensor aligned to its element size, so the data
 * is sorted by that size, largest first. Each tensor has a section for each size, and fills only
 * one.
 */
#include "fs/tree/safetensors.h"

#include "core/base/limits.h"
#include "core/model/expansion.h"
#include "core/model/print.h"
#include "core/ops/bytes.h"
#include "fs/tree/text.h"

#include <inttypes.h>

#define WIDTHS 4U /* 8, 4, 2 and 1 bytes */
#define DATA_ALIGNMENT 64
#define RESERVED_NAME "__metadata__"
#define JSON_START "{\"" RESERVED_NAME "\":{\"format\":\"pt\"}" /* transformers requires this */

/* The static functions get the `file` of a wf_sections, whose state is the wf_safetensors. */
static struct wf_sections *data_of(const struct wf_file *file)
{
    return &((struct wf_safetensors *)file->state)->data[file->variant];
}

struct element {
    const char *name;
    size_t bytes;
    bool as_stored;
};

static struct element element_of(const struct wf_tensor *tensor, enum wf_precision precision)
{
    static const struct element floats[] = {
        [WF_AS_F32] = {"F32", sizeof(float), false},
        [WF_AS_BF16] = {"BF16", sizeof(uint16_t), false},
        [WF_AS_F16] = {"F16", sizeof(uint16_t), false},
    };
    const struct wf_dtype *dtype = wf_tensor_plain_dtype(tensor);
    if (dtype &&
        (dtype->number != WF_NUMBER_FLOAT || strcmp(dtype->name, floats[precision].name) == 0))
        return (struct element){dtype->name, dtype->block_bytes, true};
    return floats[precision];
}

static uint32_t section_of(const struct wf_model *model, uint32_t item, struct element element)
{
    uint32_t group = WIDTHS - 1 - (uint32_t)__builtin_ctzll(element.bytes);
    return group * model->tensor_count + item;
}

static uint64_t section_bytes(const struct wf_file *file, uint32_t section)
{
    uint32_t item = section % file->model->tensor_count;
    const struct wf_tensor *tensor = file->model->tensors[item];
    struct element element = element_of(tensor, file->variant);
    bool is_here =
        wf_tensor_is_exported(tensor) && section_of(file->model, item, element) == section;
    return is_here ? tensor->elements * element.bytes : 0;
}

static void print_entry(struct wf_buffer *out, const struct wf_file *file, uint32_t item)
{
    const struct wf_tensor *tensor = file->model->tensors[item];
    struct element element = element_of(tensor, file->variant);
    uint64_t start = wf_sections_start(data_of(file), section_of(file->model, item, element));
    wf_buffer_add_char(out, ',');
    wf_escape_json(out, wf_name_for_json(&tensor->name));
    wf_buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":[", element.name);
    wf_print_shape(out, tensor, ",");
    wf_buffer_printf(out, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start,
                     start + tensor->elements * element.bytes);
}

/* wf_sections_measure must have run, because the entries hold offsets into the data. */
static bool render_json(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    uint32_t item = (uint32_t)place->step++;
    if (item == 0)
        wf_buffer_add_text(out, JSON_START);
    if (item == file->model->tensor_count) {
        wf_buffer_add_char(out, '}');
        return false;
    }
    if (wf_tensor_is_exported(file->model->tensors[item]))
        print_entry(out, file, item);
    return true;
}

struct sizes {
    uint64_t json;
    uint64_t padded_json;
    uint64_t data;
};

static bool measure(const struct wf_file *file, struct sizes *sizes, struct wf_error *error)
{
    struct wf_safetensors *whole = file->state;
    if (!wf_sections_measure(data_of(file), &sizes->data, error) ||
        !wf_header_size(file, render_json, &whole->json_bytes[file->variant], &sizes->json, error))
        return false;
    sizes->padded_json =
        wf_round_up(sizeof(uint64_t) + sizes->json, DATA_ALIGNMENT) - sizeof(uint64_t);
    return true;
}

bool wf_safetensors_size(const struct wf_safetensors *whole, const struct wf_file *file,
                         uint64_t *bytes, struct wf_error *error)
{
    struct wf_file own = whole->data[file->variant].file;
    own.is_listed = file->is_listed;
    struct sizes sizes;
    if (!measure(&own, &sizes, error))
        return false;
    *bytes = sizeof(uint64_t) + sizes.padded_json + sizes.data;
    return true;
}

static bool read_tensor(const struct wf_tensor *tensor, enum wf_precision precision,
                        struct wf_read read, struct wf_error *error)
{
    if (element_of(tensor, precision).as_stored)
        return wf_read_plain_bytes(read.decoder, tensor, read.offset, read.bytes, read.out, error);
    if (precision == WF_AS_BF16)
        return wf_read_bf16_bytes(read.decoder, tensor, read.offset, read.bytes, read.out, error);
    if (precision == WF_AS_F16)
        return wf_read_f16_bytes(read.decoder, tensor, read.offset, read.bytes, read.out, error);
    return wf_read_f32_bytes(read.decoder, tensor, read.offset, read.bytes, read.out, error);
}

bool wf_safetensors_read(const struct wf_safetensors *whole, const struct wf_file *file,
                         const struct wf_read *read, struct wf_error *error)
{
    file = &whole->data[file->variant].file;
    struct wf_read rest = *read;
    struct sizes sizes;
    if (!measure(file, &sizes, error))
        return false;
    wf_read_take_from(&rest, &sizes.padded_json, sizeof(uint64_t));
    struct wf_read json = wf_read_take(&rest, sizes.json);
    if (json.bytes > 0 && !wf_text_read(file, render_json, &json, error))
        return false;
    wf_read_take_filler(&rest, ' ', sizes.padded_json - sizes.json);

    while (rest.bytes > 0) {
        uint32_t section;
        struct wf_read data = wf_sections_take(data_of(file), &rest, &section);
        const struct wf_tensor *tensor = file->model->tensors[section % file->model->tensor_count];
        if (!read_tensor(tensor, file->variant, data, error))
            return false;
    }
    return true;
}

/* A name that is not UTF-8 is escaped for JSON, and may then equal another tensor's name. */
static bool has_usable_name(const struct wf_model *model, const struct wf_tensor *tensor)
{
    if (wf_str_is(tensor->name.unique, tensor->name.shown))
        return !wf_str_is(tensor->name.unique, RESERVED_NAME);
    struct wf_str name = wf_name_for_json(&tensor->name);
    uint32_t other;
    return wf_str_equal(name, tensor->name.unique) ||
           !wf_model_find_tensor(model, WF_ESCAPED(name), &other);
}

/* No entry is longer than this, with every byte of its name as \u00XX and numbers of 20 digits. */
static uint64_t max_entry_bytes(const struct wf_tensor *tensor)
{
    return 6 * tensor->name.unique.bytes + 21 * (uint64_t)tensor->rank + 128;
}

static bool header_fits(const struct wf_safetensors *whole, struct wf_error *why)
{
    for (unsigned precision = 0; precision < WF_PRECISIONS; precision++) {
        struct sizes sizes;
        if (!measure(&whole->data[precision].file, &sizes, why))
            return false;
        if (sizes.padded_json > WF_MAX_JSON_BYTES)
            return wf_fail(why, "its header would pass the format's limit of 100 MB");
    }
    return true;
}

static bool model_fits(const struct wf_file *file, struct wf_error *why)
{
    if (file->model->warnings.why_partial)
        return wf_fail(why, "%s", file->model->warnings.why_partial);
    uint64_t max_bytes = sizeof JSON_START + DATA_ALIGNMENT;
    if (file->model->warnings.is_rotated) /* the file would not say so */
        return wf_fail(why, WF_ROTATED);
    for (uint32_t i = 0; i < file->model->tensor_count; i++) {
        const struct wf_tensor *tensor = file->model->tensors[i];
        if (!wf_tensor_is_exported(tensor))
            continue;
        if (tensor->unreadable)
            return wf_fail(why, "tensor %s is cut off", tensor->name.shown);
        if (wf_tensor_is_too_scattered(tensor))
            return wf_tensor_check_expansion(tensor, why);
        if (!tensor->has_f32)
            return wf_fail(why, "tensor %s has no f32", tensor->name.shown);
        if (!has_usable_name(file->model, tensor))
            return wf_fail(why, "the format cannot hold the name of tensor %s", tensor->name.shown);
        max_bytes += max_entry_bytes(tensor);
    }
    return max_bytes <= WF_MAX_JSON_BYTES || header_fits(file->state, why);
}

bool wf_safetensors_open(struct wf_safetensors *whole, const struct wf_model *model,
                         struct wf_common *common, struct wf_error *why)
{
    for (unsigned precision = 0; precision < WF_PRECISIONS; precision++)
        whole->data[precision] = (struct wf_sections){{model, common, whole, .variant = precision},
                                                      section_bytes,
                                                      .count = WIDTHS * model->tensor_count};
    return model_fits(&whole->data[0].file, why);
}

void wf_safetensors_close(struct wf_safetensors *whole)
{
    for (unsigned precision = 0; precision < WF_PRECISIONS; precision++)
        wf_sections_free(&whole->data[precision]);
}
