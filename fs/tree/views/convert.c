#include "fs/tree/views/convert.h"

#include "fs/tree/views/parts.h"

#define STAGE_BYTES (128 * WF_KIB)
#define GROUP 16 /* a fixed count, which compilers turn into vector instructions even at -O2 */

/* `out` has any alignment. Inlined into each caller, so as to be compiled for its SIMD level. */
__attribute__((always_inline)) static inline void round_groups(const float *restrict values,
                                                               char *restrict out, size_t groups)
{
    for (size_t group = 0; group < groups; group++, values += GROUP) {
        uint16_t rounded[GROUP];
        for (size_t i = 0; i < GROUP; i++) {
            uint32_t bits = wf_load_u32(&values[i]);
            uint32_t nearest_even = bits + 0x7fff + (bits >> 16 & 1);
            uint32_t quiet_nan = bits | 0x400000;
            bool is_nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
            rounded[i] = (uint16_t)((is_nan ? quiet_nan : nearest_even) >> 16);
        }
        memcpy(out + group * sizeof rounded, rounded, sizeof rounded);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void round_groups_avx2(const float *restrict values,
                                                              char *restrict out, size_t groups)
{
    round_groups(values, out, groups);
}
#endif

/* Rounds whole groups, so both arrays have room for `count` rounded up to one. */
static void round_to_bf16(enum wf_simd simd, float *values, char *out, size_t count)
{
    size_t groups = (size_t)wf_divide_up(count, GROUP);
    memset(values + count, 0, (groups * GROUP - count) * sizeof *values);
#ifdef __x86_64__
    if (simd == WF_SIMD_AVX2) {
        round_groups_avx2(values, out, groups);
        return;
    }
#endif
    (void)simd;
    round_groups(values, out, groups);
}

/* The whole elements that cover the start of a read. Offsets in it then count from the first. */
static size_t cover(struct wf_read *read, size_t element_bytes, size_t most)
{
    read->offset %= element_bytes;
    return (size_t)wf_min(wf_divide_up(read->offset + read->bytes, element_bytes), most);
}

bool wf_read_bf16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        struct wf_read read, struct wf_error *error)
{
    _Alignas(64) float values[STAGE_BYTES / sizeof(float)];
    _Alignas(64) char rounded[WF_COUNT(values) * sizeof(uint16_t)];
    for (uint64_t first = read.offset / sizeof(uint16_t); read.bytes > 0;) {
        size_t count = cover(&read, sizeof(uint16_t), WF_COUNT(values));
        if (!wf_tensor_read_f32(decoder, tensor, first, count, values, error))
            return false;
        round_to_bf16(decoder->simd, values, rounded, count);
        wf_read_take_from(&read, rounded, count * sizeof(uint16_t));
        first += count;
    }
    return true;
}

bool wf_read_plain_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_read read, struct wf_error *error)
{
    if (!tensor->big_endian)
        return wf_tensor_read_raw(decoder, tensor, read.offset, read.bytes, read.out, error);

    uint8_t stage[STAGE_BYTES];
    size_t width = tensor->dtype->block_bytes;
    for (uint64_t first = read.offset / width; read.bytes > 0;) {
        size_t count = cover(&read, width, sizeof stage / width);
        if (!wf_tensor_read_raw(decoder, tensor, first * width, count * width, stage, error))
            return false;
        wf_dtype_swap(tensor->dtype, stage, count);
        wf_read_take_from(&read, stage, count * width);
        first += count;
    }
    return true;
}
