/* The layout of a tensor that is stored as varints, or as numbers in several fields. */
#ifndef WF_ONNX_REPEATED_H
#define WF_ONNX_REPEATED_H

#include "core/formats/onnx/parser.h"

/* Where a message has the fields of one number. Others may lie between them. */
struct wf_repeated {
    uint64_t count; /* of fields */
    uint64_t start; /* of the first */
    uint64_t payload_bytes;
    struct wf_field last;
};

static inline void wf_repeated_add(struct wf_repeated *repeated, const struct wf_field *field)
{
    if (repeated->count++ == 0)
        repeated->start = field->start;
    repeated->payload_bytes += wf_field_bytes(field);
    repeated->last = *field;
}

/* The numbers that those fields should hold. The low bits of each, end to end, are `raw`. */
struct wf_onnx_entries {
    uint64_t count;
    uint32_t bits;        /* 6, 8, 16, 32 or 64 */
    uint32_t fixed_bytes; /* of each in the file; 0 for varints */
};

/*
 * Turns a tensor whose bytes are the fields into one whose bytes are the entries, of which there
 * are some. Nothing is read until the tensor is, so only then does a wrong count show.
 */
void wf_repeated_decode(struct wf_onnx *onnx, struct wf_tensor *tensor, uint32_t number,
                        struct wf_onnx_entries entries);

#endif
