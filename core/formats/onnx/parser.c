#include "core/formats/onnx/parser.h"

bool wf_onnx_charge(struct wf_onnx *onnx, uint64_t bytes)
{
    if (onnx->wire.failed)
        return false;
    if (bytes > WF_MAX_ONNX_MEMORY_BYTES - onnx->charged_bytes)
        return wf_wire_require(&onnx->wire,
                               wf_fail(onnx->wire.error,
                                       "its graph, names and keys pass the limit of %zu MiB",
                                       WF_MAX_ONNX_MEMORY_BYTES / WF_MIB));
    onnx->charged_bytes += bytes;
    return true;
}

void *wf_onnx_alloc(struct wf_onnx *onnx, uint64_t bytes)
{
    if (!wf_onnx_charge(onnx, wf_round_up(bytes, 8)))
        return NULL;
    void *memory = wf_arena_alloc(&onnx->model->arena, bytes, 1);
    wf_wire_require(&onnx->wire, memory || wf_fail_memory(onnx->wire.error));
    return memory;
}

void *wf_onnx_keep(struct wf_onnx *onnx, struct wf_buffer *buffer)
{
    wf_wire_require(&onnx->wire, !buffer->failed || wf_fail_memory(onnx->wire.error));
    void *copy = wf_onnx_alloc(onnx, buffer->bytes + 1);
    if (copy && buffer->bytes > 0)
        memcpy(copy, buffer->data, buffer->bytes);
    wf_buffer_free(buffer);
    return copy;
}

struct wf_str wf_onnx_string(struct wf_onnx *onnx, const struct wf_field *field)
{
    char *text = wf_onnx_alloc(onnx, wf_field_bytes(field) + 1);
    if (!text)
        return wf_str_of("");
    wf_wire_copy(&onnx->wire, field, text);
    return (struct wf_str){text, (size_t)wf_field_bytes(field)};
}

struct wf_onnx_pair wf_onnx_pair(struct wf_onnx *onnx, const struct wf_field *message)
{
    struct wf_onnx_pair pair = {wf_str_of(""), wf_str_of("")};
    WF_EACH_FIELD(field, &onnx->wire, message) {
        if (field.tag == WF_BYTES(1))
            pair.key = wf_onnx_string(onnx, &field);
        else if (field.tag == WF_BYTES(2))
            pair.value = wf_onnx_string(onnx, &field);
    }
    return pair;
}
