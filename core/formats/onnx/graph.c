#include "core/formats/onnx/graph.h"

#include "core/formats/onnx/keys.h"
#include "core/formats/onnx/scope.h"
#include "core/formats/onnx/tensor.h"

enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,
    GRAPH_METADATA = 16,

    FUNCTION_NODE = 7,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_METADATA = 9,

    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_GRAPHS = 11,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,
    ATTRIBUTE_SPARSE = 22,
};

#define ATTRIBUTE_TYPE_INT 2

struct node {
    struct wf_onnx_node *operation;
    struct wf_onnx_scope *scope;
    bool has_value;
    struct wf_onnx_tensor value; /* the last attribute's value, which a Constant node defines */
};

static void read_subgraph(struct wf_onnx *onnx, const struct wf_field *message,
                          struct wf_onnx_scope *outer);

/* Makes a number or a string the node's value, or appends it if the attribute is a list. */
static void add_to_value(struct wf_onnx *onnx, struct node *node, const struct wf_field *field,
                         enum wf_onnx_type type)
{
    struct wf_onnx_tensor *value = &node->value;
    if (!node->has_value || wf_field_number(&value->data.last) != wf_field_number(field) ||
        value->type != type)
        *value = (struct wf_onnx_tensor){.type = type,
                                         .rank = wf_field_number(field) >= ATTRIBUTE_FLOATS};
    node->has_value = true;
    wf_repeated_add(&value->data, field);
    if (type == WF_ONNX_STRING || !wf_field_is_bytes(field))
        value->shape[0]++;
    else if (type == WF_ONNX_FLOAT)
        value->shape[0] += wf_field_bytes(field) / sizeof(float);
    else
        for (; wf_wire_is_within(&onnx->wire, field->end); value->shape[0]++)
            wf_wire_number(&onnx->wire, 0, field->end);
}

static void add_extent(struct wf_packed_form *form, uint64_t extent)
{
    if (form->rank < WF_MAX_RANK)
        form->shape[form->rank] = extent;
    form->rank++;
}

/* Writers put a node's type before its attributes, and an attribute's name before its value. */
static void read_packed_form(struct wf_onnx *onnx, const struct wf_field *message,
                             struct wf_onnx_node *operation)
{
    if (!operation->packed)
        operation->packed = wf_onnx_alloc(onnx, sizeof *operation->packed);
    struct wf_packed_form *form = operation->packed;
    struct wf_str name = {0};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(ATTRIBUTE_NAME))
            name = wf_onnx_string(onnx, &field);
        else if (field.tag == WF_BYTES(ATTRIBUTE_STRING) && wf_str_is(name, "format"))
            form->format = wf_onnx_string(onnx, &field);
        else if (field.tag == WF_VARINT(ATTRIBUTE_INTS) && wf_str_is(name, "shape"))
            add_extent(form, field.varint);
        else if (field.tag == WF_BYTES(ATTRIBUTE_INTS) && wf_str_is(name, "shape"))
            while (wf_wire_is_within(&onnx->wire, field.end))
                add_extent(form, wf_wire_number(&onnx->wire, 0, field.end));
    }
}

static void read_attribute(struct wf_onnx *onnx, const struct wf_field *message, struct node *node)
{
    struct wf_attribute attribute = {.next = node->operation->attributes};
    bool is_integer = false;
    node->has_value = false;
    WF_EACH_FIELD(field, &onnx->wire, message) {
        switch (field.tag) {
        case WF_BYTES(ATTRIBUTE_NAME):
            attribute.name = wf_onnx_string(onnx, &field);
            break;
        /* Some writers omit a value of 0, so the type counts too. */
        case WF_VARINT(ATTRIBUTE_TYPE):
            is_integer |= field.varint == ATTRIBUTE_TYPE_INT;
            break;
        case WF_BYTES(ATTRIBUTE_REFERENCE): /* A function's argument has no known value here. */
            attribute.value = wf_field_bytes(&field) > 0 ? INT64_MIN : attribute.value;
            break;
        case WF_VARINT(ATTRIBUTE_INT):
            is_integer = true;
            attribute.value = (int64_t)field.varint;
            add_to_value(onnx, node, &field, WF_ONNX_INT64);
            break;
        case WF_VARINT(ATTRIBUTE_INTS):
        case WF_BYTES(ATTRIBUTE_INTS):
            add_to_value(onnx, node, &field, WF_ONNX_INT64);
            break;
        case WF_FIXED32(ATTRIBUTE_FLOAT):
        case WF_FIXED32(ATTRIBUTE_FLOATS):
        case WF_BYTES(ATTRIBUTE_FLOATS):
            add_to_value(onnx, node, &field, WF_ONNX_FLOAT);
            break;
        case WF_BYTES(ATTRIBUTE_STRING):
        case WF_BYTES(ATTRIBUTE_STRINGS):
            add_to_value(onnx, node, &field, WF_ONNX_STRING);
            break;
        case WF_BYTES(ATTRIBUTE_TENSOR):
            wf_onnx_read_tensor(onnx, &field, &node->value);
            node->has_value = true;
            break;
        case WF_BYTES(ATTRIBUTE_SPARSE):
            wf_onnx_read_sparse(onnx, &field, &node->value);
            node->has_value = true;
            break;
        case WF_BYTES(ATTRIBUTE_GRAPH):
        case WF_BYTES(ATTRIBUTE_GRAPHS):
            read_subgraph(onnx, &field, node->scope);
            break;
        default:
            break;
        }
    }
    struct wf_attribute *kept = is_integer ? wf_onnx_alloc(onnx, sizeof *kept) : NULL;
    if (kept) {
        *kept = attribute;
        node->operation->attributes = kept;
    }
}

/* Reads torch's name scopes from a node's metadata, and skips the large stack traces there. */
static void read_scopes(struct wf_onnx *onnx, const struct wf_field *message, struct node *node)
{
    bool is_wanted = false;
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(1))
            is_wanted = wf_wire_equals(&onnx->wire, &field, "pkg.torch.onnx.name_scopes");
        else if (field.tag == WF_BYTES(2) && is_wanted)
            node->operation->scopes = wf_onnx_string(onnx, &field);
    }
}

static void add_constant(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                         const struct wf_onnx_tensor *stored)
{
    struct wf_edge *edge = wf_onnx_scope_define(onnx, scope, stored->name);
    struct wf_constant *constant = wf_onnx_add_constant(onnx, stored);
    if (edge)
        edge->constant = constant;
}

static bool is_known_domain(struct wf_str domain)
{
    return domain.bytes == 0 || wf_str_is(domain, "ai.onnx") || wf_str_is(domain, "com.microsoft");
}

static void read_node(struct wf_onnx *onnx, const struct wf_field *message,
                      struct wf_onnx_scope *scope)
{
    struct wf_onnx_node *operation = wf_onnx_alloc(onnx, sizeof *operation);
    if (!operation)
        return;
    *onnx->last_operation = operation;
    onnx->last_operation = &operation->next;

    struct node node = {.operation = operation, .scope = scope};
    struct wf_buffer inputs = {0};
    struct wf_str domain = {0};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        struct wf_edge *edge;
        switch (field.tag) {
        case WF_BYTES(NODE_INPUT):
            edge = wf_onnx_scope_use(onnx, scope, wf_onnx_string(onnx, &field));
            if (wf_onnx_charge(onnx, 2 * sizeof edge))
                wf_buffer_add(&inputs, &edge, sizeof edge);
            break;
        case WF_BYTES(NODE_OUTPUT):
            edge = wf_onnx_scope_define(onnx, scope, wf_onnx_string(onnx, &field));
            if (edge)
                edge->producer = operation;
            if (!operation->output)
                operation->output = edge;
            break;
        case WF_BYTES(NODE_NAME):
            operation->name = wf_onnx_string(onnx, &field);
            break;
        case WF_BYTES(NODE_TYPE):
            operation->type = wf_onnx_string(onnx, &field);
            break;
        case WF_BYTES(NODE_ATTRIBUTE):
            if (wf_str_is(operation->type, "DequantizePacked"))
                read_packed_form(onnx, &field, operation);
            else
                read_attribute(onnx, &field, &node);
            break;
        case WF_BYTES(NODE_DOMAIN):
            domain = wf_onnx_string(onnx, &field);
            break;
        case WF_BYTES(NODE_METADATA):
            read_scopes(onnx, &field, &node);
            break;
        default:
            break;
        }
    }
    operation->input_count = inputs.bytes / sizeof *operation->inputs;
    operation->inputs = wf_onnx_keep(onnx, &inputs);
    if (!is_known_domain(domain))
        operation->type.bytes = 0;
    if (wf_str_is(operation->type, "Constant") && node.has_value && operation->output) {
        node.value.name = operation->output->name;
        add_constant(onnx, scope, &node.value);
    }
}

/* Reads a node or an initializer, which the main graph and subgraphs have alike. */
static void read_content(struct wf_onnx *onnx, const struct wf_field *field,
                         struct wf_onnx_scope *scope)
{
    struct wf_onnx_tensor stored;
    if (field->tag == WF_BYTES(GRAPH_NODE)) {
        read_node(onnx, field, scope);
    } else if (field->tag == WF_BYTES(GRAPH_INITIALIZER)) {
        wf_onnx_read_tensor(onnx, field, &stored);
        add_constant(onnx, scope, &stored);
    } else if (field->tag == WF_BYTES(GRAPH_SPARSE_INITIALIZER)) {
        wf_onnx_read_sparse(onnx, field, &stored);
        add_constant(onnx, scope, &stored);
    }
}

static void read_subgraph(struct wf_onnx *onnx, const struct wf_field *message,
                          struct wf_onnx_scope *outer)
{
    struct wf_onnx_scope scope = {.outer = outer, .depth = outer->depth + 1};
    wf_wire_require(&onnx->wire, scope.depth <= WF_MAX_NESTING ||
                                     wf_fail(onnx->wire.error,
                                             "subgraphs are nested deeper than the limit of %u",
                                             WF_MAX_NESTING));
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(GRAPH_INPUT))
            wf_onnx_scope_define(onnx, &scope, wf_onnx_read_port(onnx, &field).name);
        else
            read_content(onnx, &field, &scope);
    }
    wf_onnx_scope_end(onnx, &scope);
}

static void read_port(struct wf_onnx *onnx, const struct wf_field *message, struct wf_buffer *ports)
{
    struct wf_onnx_port port = wf_onnx_read_port(onnx, message);
    if (wf_onnx_charge(onnx, 2 * sizeof port))
        wf_buffer_add(ports, &port, sizeof port);
}

/* Older files list every initializer as an input too. If `scope` is given, those are left out. */
static void add_ports(struct wf_onnx *onnx, const char *key, struct wf_buffer *buffer,
                      struct wf_onnx_scope *scope)
{
    size_t count = buffer->bytes / sizeof(struct wf_onnx_port), kept = 0;
    struct wf_onnx_port *ports = wf_onnx_keep(onnx, buffer);
    for (size_t i = 0; ports && i < count; i++) {
        const struct wf_edge *edge = scope ? wf_onnx_scope_use(onnx, scope, ports[i].name) : NULL;
        if (!edge || !edge->constant)
            ports[kept++] = ports[i];
    }
    wf_onnx_add_ports(onnx, key, ports, kept);
}

void wf_onnx_read_graph(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_onnx_scope scope = {0};
    struct wf_buffer inputs = {0}, outputs = {0};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(GRAPH_NAME))
            wf_onnx_read_text(onnx, &field, "onnx.graph_name");
        else if (field.tag == WF_BYTES(GRAPH_METADATA))
            wf_onnx_read_property(onnx, &field, "onnx.graph.");
        else if (field.tag == WF_BYTES(GRAPH_INPUT))
            read_port(onnx, &field, &inputs);
        else if (field.tag == WF_BYTES(GRAPH_OUTPUT))
            read_port(onnx, &field, &outputs);
        else
            read_content(onnx, &field, &scope);
    }
    add_ports(onnx, "onnx.inputs", &inputs, &scope);
    add_ports(onnx, "onnx.outputs", &outputs, NULL);
    wf_onnx_scope_end(onnx, &scope);
}

void wf_onnx_read_function(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_onnx_scope scope = {0};
    WF_EACH_FIELD(field, &onnx->wire, message)
        if (field.tag == WF_BYTES(FUNCTION_NODE))
            read_node(onnx, &field, &scope);
    wf_onnx_scope_end(onnx, &scope);
}
