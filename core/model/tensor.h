/* A tensor: where its bytes lie, and how they become numbers. core/decode/read.h reads one. */
#ifndef WF_TENSOR_H
#define WF_TENSOR_H

#include "core/io/source.h"
#include "core/model/name.h"

struct wf_tensor {
    struct wf_name name;
    uint32_t sequence; /* its place in the order of the model's files */
    uint32_t rank;
    const uint64_t *shape; /* in numpy order */
    uint64_t elements;

    const char *dtype_name; /* safe to print */
    /* How the blocks of `raw` decode. NULL for an unknown type, or where a layout decodes. */
    const struct wf_dtype *dtype;
    uint32_t ggml_type; /* the stored id, in ggml's containers */
    bool big_endian;

    struct wf_source *source;
    uint64_t offset; /* of the first stored byte, from the start of the file */
    uint64_t raw_bytes;

    bool has_f32;
    bool unreadable; /* its bytes, or those of a piece that it needs, lie past the end of a file */

    /* NULL where `raw` is one run of the file and `dtype` decodes it. */
    const struct wf_layout *layout;
    const void *layout_data;

    /* For a stored piece of a quantized weight: that weight. */
    const struct wf_tensor *part_of;
};

#endif
