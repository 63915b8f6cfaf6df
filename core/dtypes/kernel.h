/* How kernels are named, declared and built from a function that decodes one block. */
#ifndef WF_KERNEL_H
#define WF_KERNEL_H

#include "core/dtypes/minifloat.h"
#include "core/dtypes/simd.h"

/* For helpers that are fast only once their constant arguments are folded in. */
#define WF_INLINE static inline __attribute__((always_inline))

/* The table in dtype.c says which of the three exist. */
#define WF_DECLARE_KERNELS(type) wf_kernel wf_##type##_scalar, wf_##type##_avx2, wf_##type##_neon

/* Put this after `struct wf_TYPE`. Its members are all bytes, so a block needs no alignment. */
#define WF_DECLARE_BLOCK(type, elements, bytes)                                                    \
    _Static_assert(sizeof(struct wf_##type) == (bytes), "the size of a block of " #type);          \
    _Static_assert(_Alignof(struct wf_##type) == 1, "the alignment of a block of " #type);         \
    enum {                                                                                         \
        wf_##type##_elements = (elements)                                                          \
    };                                                                                             \
    WF_DECLARE_KERNELS(type)

/* Defines wf_TYPE_LEVEL, given `void TYPE(const struct wf_TYPE *block, float *out)`. */
#define WF_BLOCK_KERNEL(type, level)                                                               \
    void wf_##type##_##level(const uint8_t *restrict blocks, float *restrict out, size_t count)    \
    {                                                                                              \
        for (size_t i = 0; i < count; i++)                                                         \
            type((const struct wf_##type *)blocks + i, out + i * wf_##type##_elements);            \
    }

/*
 * Defines wf_TYPE_LEVEL for a plain type, given `void TYPE(const uint8_t *bytes, float *out)`,
 * which turns `step_bytes` into `step_elements`. The last few elements use it too, so that
 * the bits of a NaN do not depend on where a read begins or ends.
 */
#define WF_VECTOR_KERNEL(type, level, step_bytes, step_elements)                                   \
    void wf_##type##_##level(const uint8_t *restrict blocks, float *restrict out, size_t count)    \
    {                                                                                              \
        const size_t step_blocks = (size_t)(step_bytes) / wf_##type##_bytes;                       \
        for (; count >= step_blocks; count -= step_blocks) {                                       \
            type(blocks, out);                                                                     \
            blocks += (step_bytes);                                                                \
            out += (step_elements);                                                                \
        }                                                                                          \
        if (count > 0) {                                                                           \
            uint8_t last_bytes[step_bytes] = {0};                                                  \
            float last_values[step_elements];                                                      \
            memcpy(last_bytes, blocks, count *wf_##type##_bytes);                                  \
            type(last_bytes, last_values);                                                         \
            memcpy(out, last_values, count *wf_##type##_elements * sizeof *out);                   \
        }                                                                                          \
    }

#endif
