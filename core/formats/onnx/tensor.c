#include "core/formats/onnx/tensor.h"

#include "core/base/text.h"
#include "core/dtypes/dtype.h"

#include <inttypes.h>

enum {
    DIMS = 1,
    DATA_TYPE = 2,
    SEGMENT = 3,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    STRING_DATA = 6,
    INT64_DATA = 7,
    NAME = 8,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    EXTERNAL_DATA = 13,
    DATA_LOCATION = 14,
};

/* Returns the field that holds a type's values if there is no raw_data. */
static uint32_t field_of(uint64_t type)
{
    switch (type) {
    case WF_ONNX_FLOAT:
    case WF_ONNX_COMPLEX64:
        return FLOAT_DATA;
    case WF_ONNX_DOUBLE:
    case WF_ONNX_COMPLEX128:
        return DOUBLE_DATA;
    case WF_ONNX_INT64:
        return INT64_DATA;
    case WF_ONNX_UINT32:
    case WF_ONNX_UINT64:
        return UINT64_DATA;
    case WF_ONNX_STRING:
        return STRING_DATA;
    default:
        return INT32_DATA;
    }
}

static void add_extent(struct wf_onnx *onnx, struct wf_onnx_tensor *stored, uint64_t extent)
{
    if (extent > INT64_MAX)
        wf_wire_fail_damaged(&onnx->wire, "a tensor has a negative extent");
    else if (stored->rank < WF_MAX_RANK)
        stored->shape[stored->rank++] = extent;
    else
        wf_wire_require(
            &onnx->wire,
            wf_fail(onnx->wire.error, "a tensor's rank is over the limit of %u", WF_MAX_RANK));
}

static void read_external_entry(struct wf_onnx *onnx, const struct wf_field *message,
                                struct wf_onnx_tensor *stored)
{
    struct wf_onnx_pair pair = wf_onnx_pair(onnx, message);
    if (wf_str_is(pair.key, "location"))
        stored->location = pair.value;
    else if (wf_str_is(pair.key, "offset"))
        stored->offset = pair.value;
    else if (wf_str_is(pair.key, "length"))
        stored->length = pair.value;
}

void wf_onnx_read_tensor(struct wf_onnx *onnx, const struct wf_field *message,
                         struct wf_onnx_tensor *stored)
{
    struct wf_wire *wire = &onnx->wire;
    struct wf_repeated by_number[UINT64_DATA + 1] = {0};
    *stored = (struct wf_onnx_tensor){.name = wf_str_of("")};
    WF_EACH_FIELD(field, wire, message) {
        switch (field.tag) {
        case WF_VARINT(DIMS):
            add_extent(onnx, stored, field.varint);
            break;
        case WF_BYTES(DIMS):
            while (wf_wire_is_within(wire, field.end))
                add_extent(onnx, stored, wf_wire_number(wire, 0, field.end));
            break;
        case WF_VARINT(DATA_TYPE):
            stored->type = field.varint;
            break;
        case WF_BYTES(SEGMENT):
            stored->unread_kind = "segmented";
            break;
        case WF_BYTES(NAME):
            stored->name = wf_onnx_string(onnx, &field);
            break;
        case WF_BYTES(EXTERNAL_DATA):
            read_external_entry(onnx, &field, stored);
            break;
        case WF_VARINT(DATA_LOCATION):
            stored->is_external = field.varint == 1;
            break;
        case WF_FIXED32(FLOAT_DATA):
        case WF_BYTES(FLOAT_DATA):
        case WF_FIXED64(DOUBLE_DATA):
        case WF_BYTES(DOUBLE_DATA):
        case WF_VARINT(INT32_DATA):
        case WF_BYTES(INT32_DATA):
        case WF_VARINT(INT64_DATA):
        case WF_BYTES(INT64_DATA):
        case WF_VARINT(UINT64_DATA):
        case WF_BYTES(UINT64_DATA):
        case WF_BYTES(STRING_DATA):
        case WF_BYTES(RAW_DATA):
            wf_repeated_add(&by_number[wf_field_number(&field)], &field);
            break;
        default:
            break;
        }
    }
    stored->is_raw = by_number[RAW_DATA].count > 0 && stored->type != WF_ONNX_STRING;
    stored->data = by_number[stored->is_raw ? RAW_DATA : field_of(stored->type)];
}

void wf_onnx_read_sparse(struct wf_onnx *onnx, const struct wf_field *message,
                         struct wf_onnx_tensor *stored)
{
    *stored = (struct wf_onnx_tensor){.name = wf_str_of("")};
    WF_EACH_FIELD(field, &onnx->wire, message)
        if (field.tag == WF_BYTES(1))
            wf_onnx_read_tensor(onnx, &field, stored);
    stored->unread_kind = "sparse";
}

const char *wf_onnx_type_name(struct wf_onnx *onnx, uint64_t type)
{
    const struct wf_dtype *dtype = wf_dtype_of_onnx(type);
    if (dtype || type == WF_ONNX_STRING)
        return dtype ? dtype->name : "STRING";
    struct wf_buffer name = {0};
    wf_buffer_printf(&name, "UNKNOWN_%" PRIu64, type);
    const char *kept = wf_onnx_keep(onnx, &name);
    return kept ? kept : "";
}

/* Elements that are narrower than a byte follow each other with no padding. */
static uint64_t needed_bytes(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    return dtype ? wf_divide_up(tensor->elements * dtype->block_bytes, dtype->block_elements) : 0;
}

/* The tensor has a dtype. A complex number is two entries, and a byte of packed codes is one. */
static struct wf_onnx_entries entries_of(const struct wf_tensor *tensor, uint64_t type)
{
    uint32_t block_bytes = tensor->dtype->block_bytes;
    if (block_bytes == 3)
        return (struct wf_onnx_entries){.count = tensor->elements, .bits = 6};
    uint32_t field = field_of(type);
    uint32_t fixed_bytes = field == FLOAT_DATA ? 4 : field == DOUBLE_DATA ? 8 : 0;
    uint32_t bytes = fixed_bytes > 0 ? fixed_bytes : block_bytes;
    return (struct wf_onnx_entries){needed_bytes(tensor) / bytes, 8 * bytes, fixed_bytes};
}

/* An absent number is 0. */
static uint64_t parse_decimal(struct wf_onnx *onnx, const struct wf_tensor *tensor,
                              struct wf_str text)
{
    uint64_t number = 0;
    if (text.bytes > 0 && !onnx->wire.failed && !wf_str_to_natural(text, &number))
        onnx->wire.failed =
            !wf_fail(onnx->wire.error, "tensor %s has the offset or length %s in its external data",
                     WF_ESCAPED(tensor->name.stored), WF_ESCAPED(text));
    return number;
}

/* Sets where the tensor's bytes lie. Returns whether their size fits its dtype and shape. */
static bool place(struct wf_onnx *onnx, struct wf_tensor *tensor,
                  const struct wf_onnx_tensor *stored)
{
    const struct wf_repeated *data = &stored->data;
    if (stored->is_external) {
        uint64_t length = parse_decimal(onnx, tensor, stored->length);
        tensor->offset = parse_decimal(onnx, tensor, stored->offset);
        tensor->raw_bytes = length > 0 ? length : needed_bytes(tensor);
        return tensor->raw_bytes == needed_bytes(tensor);
    }

    struct wf_onnx_entries entries = {0};
    if (tensor->dtype)
        entries = entries_of(tensor, stored->type);
    bool is_run = stored->is_raw || (entries.fixed_bytes > 0 && data->count == 1);
    tensor->source = onnx->model->sources[0];
    tensor->offset = is_run ? data->last.payload : data->start;
    tensor->raw_bytes = data->last.end - tensor->offset;
    if (is_run)
        return tensor->raw_bytes == needed_bytes(tensor);

    uint64_t least = entries.count * wf_max(entries.fixed_bytes, 1);
    uint64_t most = entries.fixed_bytes > 0 ? least : least * WF_MAX_VARINT_BYTES;
    if (data->payload_bytes < least || data->payload_bytes > most)
        return false;
    if (entries.count > 0)
        wf_repeated_decode(onnx, tensor, wf_field_number(&data->last), entries);
    else
        tensor->raw_bytes = 0;
    return true;
}

static struct wf_tensor *new_tensor(struct wf_onnx *onnx, const struct wf_onnx_tensor *stored)
{
    struct wf_model *model = onnx->model;
    if (!wf_onnx_charge(onnx, sizeof(struct wf_tensor) + stored->rank * sizeof(uint64_t)))
        return NULL;
    struct wf_tensor *tensor =
        wf_model_new_tensor(model, stored->name, stored->shape, stored->rank, onnx->wire.error);
    if (!wf_wire_require(&onnx->wire, tensor) || !tensor)
        return NULL;
    tensor->dtype = wf_dtype_of_onnx(stored->type);
    tensor->dtype_name = wf_onnx_type_name(onnx, stored->type);

    const char *path = model->sources[0]->path;
    bool fits = place(onnx, tensor, stored);
    if (tensor->dtype && !fits) {
        wf_model_warn(
            model, path,
            "tensor %s has no f32: its %" PRIu64 " bytes are not %" PRIu64 " elements of %s",
            WF_ESCAPED(stored->name), tensor->raw_bytes, tensor->elements, tensor->dtype_name);
        tensor->dtype = NULL;
    } else if (!tensor->dtype && stored->type != WF_ONNX_STRING) {
        wf_model_warn(model, path, "tensor %s has no f32: its type %" PRIu64 " is unknown",
                      WF_ESCAPED(stored->name), stored->type);
    }
    tensor->has_f32 = tensor->dtype && wf_dtype_decodes(tensor->dtype, false);
    return tensor;
}

struct wf_constant *wf_onnx_add_constant(struct wf_onnx *onnx, const struct wf_onnx_tensor *stored)
{
    struct wf_constant *constant = wf_onnx_alloc(onnx, sizeof *constant);
    if (!constant)
        return NULL;
    if (stored->unread_kind) {
        wf_model_mark_partial(onnx->model, WF_PARTIAL_SKIPPED);
        wf_model_warn_incomplete(onnx->model, onnx->model->sources[0]->path,
                                 "the %s tensor %s is skipped", stored->unread_kind,
                                 WF_ESCAPED(stored->name));
        return NULL;
    }
    if (stored->is_external)
        constant->location = stored->location.data ? stored->location : wf_str_of("");
    constant->tensor = new_tensor(onnx, stored);
    constant->index = onnx->model->graph->constant_count++;
    *onnx->last_constant = constant;
    onnx->last_constant = &constant->next;
    return constant;
}
