/*
 * An ONNX file is one protobuf message, with its tensors scattered through it. The loader leaves
 * them unlisted in the model's graph. Later, core/open/onnx.c finds their external data and has
 * them listed.
 */
#include "core/formats/format.h"
#include "core/formats/onnx/graph.h"
#include "core/formats/onnx/keys.h"
#include "core/formats/onnx/scope.h"

enum {
    IR_VERSION = 1,
    PRODUCER_NAME = 2,
    PRODUCER_VERSION = 3,
    DOMAIN = 4,
    MODEL_VERSION = 5,
    DOC_STRING = 6,
    GRAPH = 7,
    OPSET_IMPORT = 8,
    METADATA = 14,
    TRAINING_INFO = 20,
    FUNCTION = 25,
};

/* ONNX has no magic. Writers begin with a small IR version, and then another field of a model. */
static bool recognizes(struct wf_str head)
{
    static const char tags[] = {
        WF_BYTES(PRODUCER_NAME),  WF_BYTES(PRODUCER_VERSION), WF_BYTES(DOMAIN),
        WF_VARINT(MODEL_VERSION), WF_BYTES(DOC_STRING),       WF_BYTES(GRAPH),
        WF_BYTES(OPSET_IMPORT),   WF_BYTES(METADATA),
    };
    return head.bytes >= 3 && head.data[0] == WF_VARINT(IR_VERSION) && (uint8_t)head.data[1] < 64 &&
           memchr(tags, head.data[2], sizeof tags);
}

static void add_number(struct wf_onnx *onnx, const char *name, const struct wf_field *field)
{
    wf_onnx_add_key(onnx, "", wf_str_of(name),
                    (struct wf_value){.type = WF_I64, .integer = (int64_t)field->varint});
}

static void read_field(struct wf_onnx *onnx, const struct wf_field *field)
{
    struct wf_model *model = onnx->model;
    switch (field->tag) {
    case WF_VARINT(IR_VERSION):
        model->version = (uint32_t)field->varint;
        add_number(onnx, "onnx.ir_version", field);
        break;
    case WF_BYTES(PRODUCER_NAME):
        wf_onnx_read_text(onnx, field, "onnx.producer_name");
        break;
    case WF_BYTES(PRODUCER_VERSION):
        wf_onnx_read_text(onnx, field, "onnx.producer_version");
        break;
    case WF_BYTES(DOMAIN):
        wf_onnx_read_text(onnx, field, "onnx.domain");
        break;
    case WF_VARINT(MODEL_VERSION):
        add_number(onnx, "onnx.model_version", field);
        break;
    case WF_BYTES(DOC_STRING):
        wf_onnx_read_text(onnx, field, "onnx.doc_string");
        break;
    case WF_BYTES(GRAPH):
        wf_onnx_read_graph(onnx, field);
        break;
    case WF_BYTES(OPSET_IMPORT):
        wf_onnx_read_opset(onnx, field);
        break;
    case WF_BYTES(METADATA):
        wf_onnx_read_property(onnx, field, "");
        break;
    case WF_BYTES(TRAINING_INFO):
        wf_model_warn_incomplete(model, model->sources[0]->path, "its training_info is skipped");
        break;
    case WF_BYTES(FUNCTION):
        wf_onnx_read_function(onnx, field);
        break;
    default:
        break;
    }
}

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    model->format = "onnx";
    model->naming = WF_NAMING_ONNX;
    model->graph = wf_arena_alloc(&model->arena, 1, sizeof *model->graph);
    if (!model->graph)
        return wf_fail_memory(error);
    struct wf_onnx onnx = {.wire.error = error,
                           .model = model,
                           .last_constant = &model->graph->constants,
                           .last_operation = &model->graph->nodes};
    wf_stream_over_file(&onnx.wire.stream, source, source->bytes);

    bool has_graph = false;
    const struct wf_field file = {.end = source->bytes};
    WF_EACH_FIELD(field, &onnx.wire, &file) {
        has_graph |= field.tag == WF_BYTES(GRAPH);
        read_field(&onnx, &field);
    }
    if (onnx.wire.failed)
        return false;
    if (!has_graph)
        return wf_fail(error, "no ONNX graph is in it: it is truncated, or another protobuf file, "
                              "such as TensorFlow's saved_model.pb");
    wf_onnx_scope_connect(model->graph);
    return true;
}

const struct wf_format wf_format_onnx = {
    .title = "ONNX",
    .recognizes = recognizes,
    .load = load,
    .extensions = {"onnx"},
    .preference = 30,
    .is_fallback = true,
};
