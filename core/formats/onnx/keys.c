#include "core/formats/onnx/keys.h"

#include "core/formats/onnx/tensor.h"

#include <inttypes.h>

static struct wf_value text_value(struct wf_str text)
{
    return (struct wf_value){.type = WF_STRING, .string = text};
}

static struct wf_str keep_text(struct wf_onnx *onnx, struct wf_buffer *buffer)
{
    size_t bytes = buffer->bytes;
    const char *text = wf_onnx_keep(onnx, buffer);
    return text ? (struct wf_str){text, bytes} : wf_str_of("");
}

void wf_onnx_add_key(struct wf_onnx *onnx, const char *prefix, struct wf_str name,
                     struct wf_value value)
{
    size_t bytes = strlen(prefix) + name.bytes;
    char *joined = wf_onnx_alloc(onnx, bytes + 1);
    if (!joined || !wf_onnx_charge(onnx, sizeof(struct wf_key)))
        return;
    memcpy(stpcpy(joined, prefix), name.data, name.bytes);
    wf_wire_require(&onnx->wire, wf_model_add_key(onnx->model, (struct wf_str){joined, bytes},
                                                  value, onnx->wire.error));
}

void wf_onnx_read_text(struct wf_onnx *onnx, const struct wf_field *field, const char *name)
{
    if (wf_field_bytes(field) > 0)
        wf_onnx_add_key(onnx, "", wf_str_of(name), text_value(wf_onnx_string(onnx, field)));
}

void wf_onnx_read_property(struct wf_onnx *onnx, const struct wf_field *message, const char *prefix)
{
    struct wf_onnx_pair pair = wf_onnx_pair(onnx, message);
    wf_onnx_add_key(onnx, prefix, pair.key, text_value(pair.value));
}

void wf_onnx_read_opset(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_str domain = wf_str_of("ai.onnx");
    struct wf_value version = {.type = WF_I64};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(1) && wf_field_bytes(&field) > 0)
            domain = wf_onnx_string(onnx, &field);
        else if (field.tag == WF_VARINT(2))
            version.integer = (int64_t)field.varint;
    }
    wf_onnx_add_key(onnx, "onnx.opset.", domain, version);
}

/* Returns a number, a symbolic name, or "?". */
static struct wf_str read_extent(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_str text = wf_str_of("?");
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_VARINT(1)) {
            struct wf_buffer number = {0};
            wf_buffer_printf(&number, "%" PRId64, (int64_t)field.varint);
            text = keep_text(onnx, &number);
        } else if (field.tag == WF_BYTES(2)) {
            text = wf_onnx_string(onnx, &field);
        }
    }
    return text;
}

static struct wf_str read_shape(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_buffer text = {0};
    const char *separator = "";
    wf_buffer_add_text(&text, " [");
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag != WF_BYTES(1))
            continue;
        struct wf_str extent = read_extent(onnx, &field);
        if (!wf_onnx_charge(onnx, 2 * (extent.bytes + sizeof ", ")))
            break;
        wf_buffer_add_text(&text, separator);
        wf_buffer_add(&text, extent.data, extent.bytes);
        separator = ", ";
    }
    wf_buffer_add_char(&text, ']');
    return keep_text(onnx, &text);
}

static struct wf_str read_tensor_type(struct wf_onnx *onnx, const struct wf_field *message)
{
    uint64_t type = 0;
    struct wf_str shape = wf_str_of("");
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_VARINT(1))
            type = field.varint;
        else if (field.tag == WF_BYTES(2))
            shape = read_shape(onnx, &field);
    }
    struct wf_buffer text = {0};
    wf_buffer_add_text(&text, wf_onnx_type_name(onnx, type));
    wf_buffer_add(&text, shape.data, shape.bytes);
    return keep_text(onnx, &text);
}

static struct wf_str read_type(struct wf_onnx *onnx, const struct wf_field *message)
{
    static const char *const kinds[] = {
        [4] = "sequence", [5] = "map", [7] = "opaque", [8] = "sparse", [9] = "optional"};
    struct wf_str text = wf_str_of("?");
    WF_EACH_FIELD(field, &onnx->wire, message) {
        uint32_t number = wf_field_number(&field);
        if (field.tag == WF_BYTES(1))
            text = read_tensor_type(onnx, &field);
        else if (number < WF_COUNT(kinds) && kinds[number])
            text = wf_str_of(kinds[number]);
    }
    return text;
}

struct wf_onnx_port wf_onnx_read_port(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_onnx_port port = {wf_str_of(""), wf_str_of("?")};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(1))
            port.name = wf_onnx_string(onnx, &field);
        else if (field.tag == WF_BYTES(2))
            port.type = read_type(onnx, &field);
    }
    return port;
}

void wf_onnx_add_ports(struct wf_onnx *onnx, const char *name, const struct wf_onnx_port *ports,
                       size_t count)
{
    struct wf_buffer lines = {0};
    for (size_t i = 0; i < count; i++) {
        size_t bytes = ports[i].name.bytes + strlen(": ") + ports[i].type.bytes;
        if (!wf_onnx_charge(onnx, 2 * (sizeof(uint64_t) + bytes)))
            break;
        wf_buffer_add_uint(&lines, bytes, sizeof(uint64_t));
        wf_buffer_add(&lines, ports[i].name.data, ports[i].name.bytes);
        wf_buffer_add_text(&lines, ": ");
        wf_buffer_add(&lines, ports[i].type.data, ports[i].type.bytes);
    }
    struct wf_str encoded = keep_text(onnx, &lines);
    wf_onnx_add_key(onnx, "", wf_str_of(name),
                    wf_value_array(WF_STRING, count, encoded.data, encoded.bytes));
}
