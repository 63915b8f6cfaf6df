/*
 * A square of n rows, one vector each, is transposed by log2(n) rounds of interleaving its upper
 * half with its lower. Compilers turn that into the baseline CPU's unpack or zip instructions.
 */
#include "core/dtypes/transpose.h"

#define VECTOR_BYTES 16
#define MAX_SIDE 8

/* Inlining makes the sizes constant, so that loops unroll and the square stays in registers. */
#define INLINE static inline __attribute__((always_inline))

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

INLINE void interleave(size_t item_bytes, words a, words b, words *out)
{
    if (item_bytes == sizeof(uint32_t)) {
        out[0] = (words){a[0], b[0], a[1], b[1]};
        out[1] = (words){a[2], b[2], a[3], b[3]};
        return;
    }
    halves c = (halves)a;
    halves d = (halves)b;
    out[0] = (words)(halves){c[0], d[0], c[1], d[1], c[2], d[2], c[3], d[3]};
    out[1] = (words)(halves){c[4], d[4], c[5], d[5], c[6], d[6], c[7], d[7]};
}

INLINE void transpose_square(struct wf_transposition job, const char *in, char *out)
{
    size_t side = VECTOR_BYTES / job.item_bytes;
    words rows[MAX_SIDE];
    words mixed[MAX_SIDE];
#pragma GCC unroll 8
    for (size_t i = 0; i < side; i++)
        memcpy(&rows[i], in + i * job.in_row_bytes, VECTOR_BYTES);
#pragma GCC unroll 3
    for (int round = 0; round < __builtin_ctzll(side); round++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < side / 2; i++)
            interleave(job.item_bytes, rows[i], rows[side / 2 + i], &mixed[2 * i]);
#pragma GCC unroll 8
        for (size_t i = 0; i < side; i++)
            rows[i] = mixed[i];
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < side; i++)
        memcpy(out + i * job.out_row_bytes, &rows[i], VECTOR_BYTES);
}

INLINE size_t transpose(struct wf_transposition job, size_t item_bytes, const char *in, char *out)
{
    size_t side = VECTOR_BYTES / item_bytes;
    job.item_bytes = item_bytes;
    for (size_t column = 0; column + side <= job.columns; column += side)
        for (size_t row = 0; row + side <= job.rows; row += side)
            transpose_square(job, in + row * job.in_row_bytes + column * item_bytes,
                             out + column * job.out_row_bytes + row * item_bytes);
    return side;
}

size_t wf_transpose_squares(const struct wf_transposition *job, const char *in, char *out)
{
    if (job->item_bytes == sizeof(uint16_t))
        return transpose(*job, sizeof(uint16_t), in, out);
    if (job->item_bytes == sizeof(uint32_t))
        return transpose(*job, sizeof(uint32_t), in, out);
    return 0;
}
