/* A tensor: where its bytes come from, and how they become numbers. core/ops/read.h reads it. */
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
    /* How the blocks of `raw` decode. NULL if the type is unknown, or if `op` does the decoding. */
    const struct wf_dtype *dtype;
    uint32_t ggml_type; /* the stored id, if `in_gguf` */
    bool in_gguf;
    bool big_endian;
    bool has_f32;    /* false too where its stored numbers are known not to be the weight */
    bool unreadable; /* its bytes, or those of an input, lie past the end of a file */
    bool oversized;  /* it can be read, but is too large for statistics: see expansion.h */
    /*
     * Its inputs are parts of it, in its order, and may lie in hundreds of files. So its op checks
     * those that a read has touched, and wf_tensor_check does not check them all.
     */
    bool joins_many;
    uint64_t raw_bytes;
    uint64_t wasted_bytes; /* how much reading all of it inflates in vain, by its strides */

    /* Where its first stored byte lies. `source` is NULL if it is computed or reordered. */
    struct wf_source *source;
    uint64_t offset;
    uint64_t wrapping_bytes; /* of a container that begins at `offset`, beyond `raw_bytes` */

    /*
     * A tensor without inputs is one run of bytes in its source, or if it has an `op`, is wrapped
     * in a container that the op reads. Any other is the result of `op` on its inputs. If `op` is
     * NULL, it is its one input under another name or shape.
     */
    const struct wf_tensor *const *inputs;
    size_t input_count;
    const struct wf_op *op;
    const void *op_data;
    uint64_t cache_owner; /* the key of its chunks in a cache, and of those of its op */

    const struct wf_sharding *sharding; /* NULL unless it is one rank's slice of a DTensor */

    /* If this is a stored piece of a quantized weight, such as its scales: that weight. */
    const struct wf_tensor *part_of;

    /* In a derived model: the tensor of the base that this was made from; the first, if several. */
    const struct wf_tensor *origin;
};

/*
 * The inputs in the order in which a reader needs them. Of most ops the last go first: they are
 * scales and the like, which the very first read needs.
 */
static inline const struct wf_tensor *wf_input_in_turn(const struct wf_tensor *tensor, size_t turn)
{
    return tensor->inputs[tensor->joins_many ? turn : tensor->input_count - 1 - turn];
}

/* For a message: the path of its file, or of the first of its files. */
static inline const char *wf_tensor_path(const struct wf_tensor *tensor)
{
    while (tensor->input_count > 0)
        tensor = tensor->inputs[0];
    return tensor->source->path;
}

/* The dtypes of weights that a module computes from its parameters, which are their pieces. */
#define WF_DTYPE_WEIGHT_NORM "WEIGHT_NORM"
#define WF_DTYPE_PRUNED "PRUNED"

static inline bool wf_tensor_is_parametrized(const struct wf_tensor *tensor)
{
    return !tensor->dtype && (strcmp(tensor->dtype_name, WF_DTYPE_WEIGHT_NORM) == 0 ||
                              strcmp(tensor->dtype_name, WF_DTYPE_PRUNED) == 0);
}

/* Whether a checkpoint that loads as the original did holds it. */
static inline bool wf_tensor_is_exported(const struct wf_tensor *tensor)
{
    return tensor->part_of ? wf_tensor_is_parametrized(tensor->part_of)
                           : !wf_tensor_is_parametrized(tensor);
}

/* Whether it is a piece of a weight that has an f32, and so adds nothing to that weight's values.
 */
static inline bool wf_tensor_is_decoded_piece(const struct wf_tensor *tensor)
{
    return tensor->part_of && tensor->part_of->has_f32;
}

#endif
