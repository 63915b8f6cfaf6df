/* What the parts of the ONNX parser share. Field numbers are those of onnx-ml.proto. */
#ifndef WF_ONNX_PARSER_H
#define WF_ONNX_PARSER_H

#include "core/base/limits.h"
#include "core/io/protobuf.h"
#include "core/model/graph.h"
#include "core/model/model.h"

/* For all that is kept of a file: its graph, names and keys. Two bytes can ask for a node. */
#define WF_MAX_ONNX_MEMORY_BYTES (128 * WF_MIB)

struct wf_onnx {
    struct wf_wire wire;
    struct wf_model *model;
    uint64_t charged_bytes;

    /* The ends of the graph's lists. */
    struct wf_constant **last_constant;
    struct wf_onnx_node **last_operation;
};

/* These fail as the wire does, and do nothing once it has. */

/* Counts memory against the limit, before it is taken. */
bool wf_onnx_charge(struct wf_onnx *onnx, uint64_t bytes);

/* Zeroed memory in the model's arena, or NULL. */
void *wf_onnx_alloc(struct wf_onnx *onnx, uint64_t bytes);

/* A copy of what was put together in a buffer, or NULL. It leaves the buffer empty. */
void *wf_onnx_keep(struct wf_onnx *onnx, struct wf_buffer *buffer);

/* The payload of the field that the wire has just come to, with a NUL after it. */
struct wf_str wf_onnx_string(struct wf_onnx *onnx, const struct wf_field *field);

/* A StringStringEntryProto. */
struct wf_onnx_pair {
    struct wf_str key, value;
};

struct wf_onnx_pair wf_onnx_pair(struct wf_onnx *onnx, const struct wf_field *message);

#endif
