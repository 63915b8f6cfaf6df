/* A tensor: where its bytes come from, and how they become numbers. See core/ops/read.h. */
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
    /* How the blocks of `raw` decode. NULL for an unknown type, and where a layout decodes. */
    const struct wf_dtype *dtype;
    uint32_t ggml_type; /* the stored id, if `in_gguf` */
    bool in_gguf;
    bool big_endian;
    bool has_f32;
    bool unreadable; /* its bytes, or those of an input, lie past the end of a file */
    bool oversized;  /* it reads, but no pass goes through it: see expansion.h */
    uint64_t raw_bytes;

    /* Where its first stored byte lies. NULL if it is computed, or a derivation reordered it. */
    struct wf_source *source;
    uint64_t offset;

    /*
     * A tensor without inputs is one run of its source. Any other is made from its inputs, which
     * may be made from others in turn: by its layout, or with none as the first input's bytes.
     */
    const struct wf_tensor *const *inputs;
    size_t input_count;
    const struct wf_layout *layout;
    const void *layout_data;

    /* For a stored piece of a quantized weight: that weight. */
    const struct wf_tensor *part_of;

    /* In a derived model: the tensor of the base that it stands for; the first, if several. */
    const struct wf_tensor *origin;
};

#endif
