/*
 * views/model.f32.safetensors and views/model.bf16.safetensors:
 *
 *     u64 length | JSON, in natural order | spaces up to a multiple of 64 | data
 *
 * The format allows no gaps in the data, and torch needs each tensor aligned to its element. So the
 * data goes through the tensors four times, widest elements first, and has a part for each visit.
 */
#include "core/analysis/plain.h"
#include "core/base/limits.h"
#include "fs/tree/convert.h"
#include "fs/tree/print.h"
#include "fs/tree/views/views.h"

#include <inttypes.h>

#define WIDTHS 4U /* 8, 4, 2 and 1 bytes */
#define DATA_ALIGNMENT 64
#define RESERVED_NAME "__metadata__"
#define JSON_START "{\"" RESERVED_NAME "\":{\"format\":\"pt\"}" /* which transformers asks for */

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
    };
    const struct wf_dtype *dtype = wf_tensor_plain_dtype(tensor);
    if (dtype &&
        (dtype->number != WF_NUMBER_FLOAT || strcmp(dtype->name, floats[precision].name) == 0))
        return (struct element){dtype->name, dtype->block_bytes, true};
    return floats[precision];
}

static uint32_t part_of_item(const struct wf_model *model, uint32_t item, struct element element)
{
    uint32_t visit = WIDTHS - 1 - (uint32_t)__builtin_ctzll(element.bytes);
    return visit * model->tensor_count + item;
}

static uint64_t part_bytes(const struct wf_model *model, enum wf_precision precision, uint32_t part)
{
    uint32_t item = part % model->tensor_count;
    const struct wf_tensor *tensor = model->tensors[item];
    struct element element = element_of(tensor, precision);
    bool is_here = !tensor->part_of && part_of_item(model, item, element) == part;
    return is_here ? tensor->elements * element.bytes : 0;
}

static uint64_t f32_part_bytes(const struct wf_tree *tree, uint32_t part)
{
    return part_bytes(tree->model, WF_AS_F32, part);
}

static uint64_t bf16_part_bytes(const struct wf_tree *tree, uint32_t part)
{
    return part_bytes(tree->model, WF_AS_BF16, part);
}

static void print_entry(struct wf_buffer *out, const struct wf_tree *tree,
                        enum wf_precision precision, uint32_t item)
{
    const struct wf_tensor *tensor = tree->model->tensors[item];
    struct element element = element_of(tensor, precision);
    uint64_t start = wf_parts_start(&tree->views->safetensors_data[precision],
                                    part_of_item(tree->model, item, element));
    wf_buffer_add_char(out, ',');
    wf_escape_json(out, wf_name_for_json(&tensor->name));
    wf_buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":[", element.name);
    wf_print_shape(out, tensor, ",");
    wf_buffer_printf(out, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start,
                     start + tensor->elements * element.bytes);
}

/* Its item is the precision. The data has been measured. */
static bool render_json(const struct wf_tree *tree, uint32_t precision, struct wf_place *place,
                        struct wf_buffer *out)
{
    uint32_t item = (uint32_t)place->step++;
    if (item == 0)
        wf_buffer_add_text(out, JSON_START);
    if (item == tree->model->tensor_count) {
        wf_buffer_add_char(out, '}');
        return false;
    }
    if (!tree->model->tensors[item]->part_of)
        print_entry(out, tree, precision, item);
    return true;
}

struct sizes {
    uint64_t json;
    uint64_t padded_json;
    uint64_t data;
};

static bool measure(struct wf_tree *tree, enum wf_precision precision, struct sizes *sizes,
                    struct wf_error *error)
{
    if (!wf_parts_measure(&tree->views->safetensors_data[precision], tree,
                          precision == WF_AS_F32 ? f32_part_bytes : bf16_part_bytes,
                          WIDTHS * tree->model->tensor_count, &sizes->data, error) ||
        !wf_header_size(tree, render_json, precision,
                        &tree->views->safetensors_json_bytes[precision], &sizes->json, error))
        return false;
    sizes->padded_json =
        wf_round_up(sizeof(uint64_t) + sizes->json, DATA_ALIGNMENT) - sizeof(uint64_t);
    return true;
}

static bool size_as(struct wf_tree *tree, enum wf_precision precision, uint64_t *bytes,
                    struct wf_error *error)
{
    struct sizes sizes;
    if (!measure(tree, precision, &sizes, error))
        return false;
    *bytes = sizeof(uint64_t) + sizes.padded_json + sizes.data;
    return true;
}

static bool read_tensor(struct wf_tree *tree, const struct wf_tensor *tensor,
                        enum wf_precision precision, struct wf_read read, struct wf_error *error)
{
    if (element_of(tensor, precision).as_stored)
        return wf_read_plain_bytes(tree->decoder, tensor, read, error);
    if (precision == WF_AS_BF16)
        return wf_read_bf16_bytes(tree->decoder, tensor, read, error);
    return wf_read_f32_bytes(tree, tensor, &read, error);
}

static bool read_as(struct wf_tree *tree, enum wf_precision precision, struct wf_read rest,
                    struct wf_error *error)
{
    struct sizes sizes;
    if (!measure(tree, precision, &sizes, error))
        return false;
    wf_read_take_from(&rest, &sizes.padded_json, sizeof(uint64_t));
    struct wf_read json = wf_read_take(&rest, sizes.json);
    if (json.bytes > 0 && !wf_text_read(tree, render_json, precision, &json, error))
        return false;
    wf_read_take_filler(&rest, ' ', sizes.padded_json - sizes.json);

    while (rest.bytes > 0) {
        uint32_t part;
        struct wf_read data =
            wf_parts_take(&tree->views->safetensors_data[precision], &rest, &part);
        const struct wf_tensor *tensor = tree->model->tensors[part % tree->model->tensor_count];
        if (!read_tensor(tree, tensor, precision, data, error))
            return false;
    }
    return true;
}

/* A name that is not UTF-8 goes into JSON escaped, which may be how another tensor is called. */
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
static uint64_t most_entry_bytes(const struct wf_tensor *tensor)
{
    return 6 * tensor->name.unique.bytes + 21 * (uint64_t)tensor->rank + 128;
}

static bool header_fits(struct wf_tree *tree, struct wf_error *why)
{
    for (unsigned precision = 0; precision < WF_PRECISION_COUNT; precision++) {
        struct sizes sizes;
        if (!measure(tree, precision, &sizes, why))
            return false;
        if (sizes.padded_json > WF_MAX_JSON_BYTES)
            return wf_fail(why, "its header would pass the format's limit of 100 MB");
    }
    return true;
}

bool wf_fits_safetensors(struct wf_tree *tree, struct wf_error *why)
{
    uint64_t most_bytes = sizeof JSON_START + DATA_ALIGNMENT;
    for (uint32_t i = 0; i < tree->model->tensor_count; i++) {
        const struct wf_tensor *tensor = tree->model->tensors[i];
        if (tensor->part_of)
            continue;
        if (tensor->unreadable)
            return wf_fail(why, "tensor %s is cut off", tensor->name.shown);
        if (!tensor->has_f32)
            return wf_fail(why, "tensor %s has no f32", tensor->name.shown);
        if (!has_usable_name(tree->model, tensor))
            return wf_fail(why, "the format cannot hold the name of tensor %s", tensor->name.shown);
        most_bytes += most_entry_bytes(tensor);
    }
    return most_bytes <= WF_MAX_JSON_BYTES || header_fits(tree, why);
}

static bool exists(const struct wf_tree *tree, uint32_t item)
{
    (void)item;
    return tree->views->has_safetensors;
}

#define DEFINE_VIEW(kind, file_name, precision)                                                    \
    static bool kind##_size(struct wf_tree *tree, uint32_t item, uint64_t *bytes,                  \
                            struct wf_error *error)                                                \
    {                                                                                              \
        (void)item;                                                                                \
        return size_as(tree, precision, bytes, error);                                             \
    }                                                                                              \
    static bool kind##_read(struct wf_tree *tree, uint32_t item, struct wf_read *read,             \
                            struct wf_error *error)                                                \
    {                                                                                              \
        (void)item;                                                                                \
        return read_as(tree, precision, *read, error);                                             \
    }                                                                                              \
    const struct wf_kind wf_kind_##kind = {                                                        \
        .name = (file_name),                                                                       \
        .exists = exists,                                                                          \
        .cost = WF_COST_BULK,                                                                      \
        .size = kind##_size,                                                                       \
        .read = kind##_read,                                                                       \
    }

DEFINE_VIEW(model_f32, "model.f32.safetensors", WF_AS_F32);
DEFINE_VIEW(model_bf16, "model.bf16.safetensors", WF_AS_BF16);
