/* A plane is a stack of matrices, such as the codes or scales of a weight, in any packing. */
#ifndef WF_PLANE_H
#define WF_PLANE_H

#include "core/dtypes/codes.h"
#include "core/model/model.h"
#include "core/ops/read.h"

enum wf_storage {
    WF_PLANE_ABSENT,
    WF_PLANE_CONSTANT,
    WF_PLANE_PLAIN,   /* the tensor's own values */
    WF_PLANE_ROWS,    /* each row is a run of codes, padded to a whole element of the tensor */
    WF_PLANE_COLUMNS, /* each column is a run of codes in 32-bit words */
    /*
     * The codes are one run. Of the tensor's n bytes, or n words if codes have 3 bits, the lowest
     * fields hold the first n codes, the next fields the next n, and so on. There are no levels.
     */
    WF_PLANE_FIELDS,
};

/* At -O2, gcc vectorizes only loops of a fixed length. */
#define WF_LANES 16

struct wf_extents {
    uint64_t matrices, rows, columns;
};

struct wf_plane {
    enum wf_storage storage;
    float constant;
    const struct wf_tensor *tensor;
    bool transposed; /* the tensor has its last two axes exchanged */

    struct wf_code_format format;
    bool high_first;                      /* in fields: they are filled from the highest down */
    bool less_one;                        /* in columns: GPTQ v1 stores its zero points so */
    const struct wf_dtype *byte_type;     /* in rows: what 8-bit codes are, instead of levels */
    const struct wf_tensor *level_tensor; /* in rows: holds the levels */

    struct wf_extents extents; /* set by wf_plane_fit */
};

static inline struct wf_plane wf_plane_constant(float constant)
{
    return (struct wf_plane){.storage = WF_PLANE_CONSTANT, .constant = constant};
}

static inline struct wf_plane wf_plane_plain(const struct wf_tensor *tensor)
{
    return (struct wf_plane){.storage = WF_PLANE_PLAIN, .tensor = tensor};
}

static inline struct wf_plane wf_plane_packed(enum wf_storage storage,
                                              const struct wf_tensor *tensor, uint32_t bits)
{
    return (struct wf_plane){.storage = storage, .tensor = tensor, .format = {.bits = bits}};
}

/* Each byte of the tensor is a number of the safetensors type `type`. */
static inline struct wf_plane wf_plane_bytes(const struct wf_tensor *tensor, const char *type)
{
    struct wf_plane plane = wf_plane_packed(WF_PLANE_ROWS, tensor, 8);
    plane.byte_type = wf_dtype_of_safetensors(wf_str_of(type));
    return plane;
}

/* The last two extents of a tensor and the product of the others. Missing ones count as 1. */
struct wf_extents wf_extents_of(const struct wf_tensor *tensor);

/* Whether the tensor has the shape that a plane of these extents, none of them 0, needs. */
bool wf_plane_fits(const struct wf_plane *plane, struct wf_extents extents);

/* Readies a plane for reading, or says why it does not fit. */
bool wf_plane_fit(struct wf_plane *plane, struct wf_extents extents, struct wf_model *model,
                  struct wf_error *error);

/* A rectangle of one matrix. */
struct wf_window {
    uint64_t matrix, row, column;
    size_t rows, columns;
};

/* Fills `out` row by row. `stage` is the caller's to reuse and to free. */
bool wf_plane_read(const struct wf_decoder *decoder, const struct wf_plane *plane,
                   struct wf_window window, struct wf_buffer *stage, float *out,
                   struct wf_error *error);

#endif
