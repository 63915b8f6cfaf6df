/* Turns the metadata of an ONNX model into keys. docs/reference/onnx.md lists them. */
#ifndef WF_ONNX_KEYS_H
#define WF_ONNX_KEYS_H

#include "core/formats/onnx/parser.h"

/* The key's name is `prefix` followed by `name`. */
void wf_onnx_add_key(struct wf_onnx *onnx, const char *prefix, struct wf_str name,
                     struct wf_value value);

/* These read the current field, and add a key for it. An empty string makes no key. */
void wf_onnx_read_text(struct wf_onnx *onnx, const struct wf_field *field, const char *name);
void wf_onnx_read_property(struct wf_onnx *onnx, const struct wf_field *message,
                           const char *prefix);
void wf_onnx_read_opset(struct wf_onnx *onnx, const struct wf_field *message);

/* An input or output of a graph. */
struct wf_onnx_port {
    struct wf_str name;
    struct wf_str type; /* such as "F32 [batch, 3]" */
};

struct wf_onnx_port wf_onnx_read_port(struct wf_onnx *onnx, const struct wf_field *message);

/* Adds a key that is an array, with the string "NAME: TYPE" for each port. */
void wf_onnx_add_ports(struct wf_onnx *onnx, const char *name, const struct wf_onnx_port *ports,
                       size_t count);

#endif
