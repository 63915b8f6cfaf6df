/* From floats to F16, BF16 and ggml's quantized blocks, with the bytes that an x86-64 build of ggml
 * makes. */
#ifndef WF_ENCODE_H
#define WF_ENCODE_H

#include "core/dtypes/dtype.h"

/* A matrix to encode. Without importances its shape does not matter, and it may be one long row. */
struct wf_encoding {
    const float *values;
    size_t rows;
    size_t columns;          /* a whole number of blocks */
    const float *importance; /* NULL, or that of each column, from an imatrix */
    uint8_t *out;
};

bool wf_dtype_has_encoder(const struct wf_dtype *dtype);

/*
 * Returns false if a value is NaN, infinite, or too large for the type or its scales. The bytes do
 * not depend on the SIMD level.
 */
bool wf_encode(const struct wf_dtype *dtype, enum wf_simd simd, const struct wf_encoding *job);

/* The same for each level, by ggml's id of the type. With no job, they say whether it is known. */
typedef bool wf_encoder(uint32_t id, const struct wf_encoding *job);
wf_encoder wf_encode_scalar, wf_encode_avx2, wf_encode_neon;

#endif
