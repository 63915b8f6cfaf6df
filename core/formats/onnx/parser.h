/* What the parts of the ONNX parser share. Field numbers are those of onnx-ml.proto. */
#ifndef WF_ONNX_PARSER_H
#define WF_ONNX_PARSER_H

#include "core/base/limits.h"
#include "core/io/protobuf.h"
#include "core/model/graph.h"
#include "core/model/model.h"

/* This bounds the memory for a file's graph, names and keys. Two bytes of file can make a node. */
#define WF_MAX_ONNX_MEMORY_BYTES (128 * WF_MIB)

struct wf_onnx {
    struct wf_wire wire;
    struct wf_model *model;
    uint64_t charged_bytes;

    /* The ends of the graph's lists. */
    struct wf_constant **last_constant;
    struct wf_onnx_node **last_operation;
};

/* A failure of the calls below is recorded in the wire. After one, they do nothing. */

/* Counts memory against the limit. Call it before allocating. */
bool wf_onnx_charge(struct wf_onnx *onnx, uint64_t bytes);

/* Returns zeroed memory in the model's arena, or NULL. */
void *wf_onnx_alloc(struct wf_onnx *onnx, uint64_t bytes);

/* Moves the contents of a buffer into the arena, and frees the buffer. Returns NULL on failure. */
void *wf_onnx_keep(struct wf_onnx *onnx, struct wf_buffer *buffer);

/* Returns the payload of the current field, with a NUL after it. */
struct wf_str wf_onnx_string(struct wf_onnx *onnx, const struct wf_field *field);

/* A StringStringEntryProto. */
struct wf_onnx_pair {
    struct wf_str key, value;
};

struct wf_onnx_pair wf_onnx_pair(struct wf_onnx *onnx, const struct wf_field *message);

#endif
