/* Reads a tensor that is stored as varints, or as numbers spread over several protobuf fields. */
#ifndef WF_ONNX_REPEATED_H
#define WF_ONNX_REPEATED_H

#include "core/formats/onnx/parser.h"

/* The occurrences of one field in a message. Other fields may lie between them. */
struct wf_repeated {
    uint64_t count;
    uint64_t start; /* the offset of the first one */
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

/* The numbers that the fields should hold. `raw` is the low `bits` bits of each, concatenated. */
struct wf_onnx_entries {
    uint64_t count;
    uint32_t bits;        /* 6, 8, 16, 32 or 64 */
    uint32_t fixed_bytes; /* the size of each in the file; 0 for varints */
};

/*
 * Takes a tensor whose bytes are the encoded fields, and makes it read as the decoded entries.
 * There must be at least one. Nothing is read yet, so a wrong count shows only when the tensor is
 * read.
 */
void wf_repeated_decode(struct wf_onnx *onnx, struct wf_tensor *tensor, uint32_t number,
                        struct wf_onnx_entries entries);

#endif
