/*
 * Element types, and the kernels that turn their blocks into float32.
 *
 * To add a type:
 * 1. Describe its block as a struct in blocks/, with WF_DECLARE_BLOCK.
 * 2. Decode one block in scalar/, which is the type's definition. Multiply in ggml's order, since
 *    regrouping changes the sign of zero. Kernels in avx2/ and neon/ are optional, and must give
 *    the same bits.
 * 3. Add a row to dtype.c, an outside reference to tests/support/dtype_cases.py, and its name to
 *    tests/core/dtypes/test_dtypes.py.
 */
#ifndef WF_DTYPE_H
#define WF_DTYPE_H

#include "core/dtypes/simd.h"

enum wf_number {
    WF_NUMBER_QUANTIZED, /* blocks of codes with their scales */
    WF_NUMBER_FLOAT,
    WF_NUMBER_SIGNED,
    WF_NUMBER_UNSIGNED,
    WF_NUMBER_BOOL,
    WF_NUMBER_COMPLEX,
};

#define WF_MAX_BLOCK_ELEMENTS 256

struct wf_dtype {
    const char *name;
    uint32_t block_elements; /* a power of two, up to WF_MAX_BLOCK_ELEMENTS */
    uint32_t block_bytes;
    enum wf_number number;
    wf_kernel *kernels[WF_SIMD_COUNT]; /* all NULL where no decoding is defined */

    /* The words of a block that a big-endian file reverses. All zero if no writer defines that. */
    struct {
        uint32_t offset, word_bytes, words;
        bool then_u32; /* a word of 32 bits follows them */
    } swapped;
};

/* Returns the type at an index of the table, or NULL past its end. */
const struct wf_dtype *wf_dtype_at(size_t index);

/* The quantization version of today's block layouts; 0 and 1 are those of early 2023. */
#define WF_GGML_CURRENT_LAYOUT 2U

/* Each returns NULL for a type that is unknown or retired. Equal types are equal pointers. */
const struct wf_dtype *wf_dtype_of_ggml(uint32_t id, uint32_t quantization_version);
const struct wf_dtype *wf_dtype_of_safetensors(struct wf_str name);
const struct wf_dtype *wf_dtype_of_onnx(uint64_t id);

/* The id that today's ggml has for the type, if any. */
bool wf_dtype_ggml_id(const struct wf_dtype *dtype, uint32_t *id);

/* Returns the kernel for an available `simd`, or else the scalar one, or else NULL. */
wf_kernel *wf_dtype_kernel(const struct wf_dtype *dtype, enum wf_simd simd);

/* Whether there is a kernel and, for big-endian data, a known way to swap a block. */
bool wf_dtype_decodes(const struct wf_dtype *dtype, bool big_endian);

/* Turns big-endian blocks into little-endian ones. wf_dtype_decodes must allow it. */
void wf_dtype_swap(const struct wf_dtype *dtype, uint8_t *blocks, size_t count);

/* The stored size. False if `elements` is not a whole number of blocks, or on overflow. */
static inline bool wf_dtype_bytes(const struct wf_dtype *dtype, uint64_t elements, uint64_t *bytes)
{
    return elements % dtype->block_elements == 0 &&
           wf_multiply(elements / dtype->block_elements, dtype->block_bytes, bytes);
}

#endif
