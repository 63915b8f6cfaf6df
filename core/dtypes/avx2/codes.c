/* These take eight codes at a time, and leave the edges and rare formats to the scalar kernels. */
#include "core/dtypes/codes.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

static const struct wf_code_kernels *const scalar = &wf_code_kernels_scalar;

/* A format's levels in registers, which have room for a table of 16. */
struct levels {
    __m256i mask;
    bool has_table;
    __m256 low, high;
};

static bool fits_registers(const struct wf_code_format *format)
{
    return !format->levels || format->bits == 4;
}

WF_AVX2_INLINE struct levels load_levels(const struct wf_code_format *format)
{
    struct levels levels = {.mask = _mm256_set1_epi32((1 << format->bits) - 1)};
    if (format->levels) {
        levels.has_table = true;
        levels.low = _mm256_loadu_ps(format->levels);
        levels.high = _mm256_loadu_ps(format->levels + 8);
    }
    return levels;
}

WF_AVX2_INLINE __m256 look_up(const struct levels *levels, __m256i low_bits)
{
    if (!levels->has_table)
        return _mm256_cvtepi32_ps(_mm256_and_si256(low_bits, levels->mask));
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(levels->low, low_bits),
                            _mm256_permutevar8x32_ps(levels->high, low_bits),
                            _mm256_castsi256_ps(_mm256_slli_epi32(low_bits, 28)));
}

/* Eight codes fill `bits` bytes. Each lane picks the two bytes that hold its code, and shifts. */
WF_AVX2 static void unpack_eights(const struct wf_code_format *format, const uint8_t *run,
                                  size_t eights, float *out)
{
    int32_t positions[8];
    for (size_t i = 0; i < 8; i++)
        positions[i] = (int32_t)wf_code_bit(format, i);
    __m256i bit = wf_avx2_load32(positions);
    __m256i byte = _mm256_srli_epi32(bit, 3);
    __m256i next_byte = _mm256_add_epi32(byte, _mm256_set1_epi32(1));
    __m256i picks = _mm256_or_si256(byte, _mm256_slli_epi32(next_byte, 8));
    __m256i shifts = _mm256_and_si256(bit, _mm256_set1_epi32(7));

    struct levels levels = load_levels(format);
    size_t step_bytes = format->bits;
    for (size_t i = 0; i < eights; i++) {
        __m256i bytes = _mm256_set1_epi64x((int64_t)wf_load_u64(run + i * step_bytes));
        __m256i codes = _mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, picks), shifts);
        _mm256_storeu_ps(out + 8 * i, look_up(&levels, codes));
    }
}

WF_AVX2 static void unpack_spans(const struct wf_code_format *format, const uint8_t *run,
                                 size_t spans, float *out)
{
    struct levels levels = load_levels(format);
    for (size_t i = 0; i < spans; i++) {
        __m256i bytes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)wf_load_u64(run + 8 * i)));
        _mm256_storeu_ps(out + 16 * i, look_up(&levels, bytes));
        _mm256_storeu_ps(out + 16 * i + 8, look_up(&levels, _mm256_srli_epi32(bytes, 4)));
    }
}

static void unpack_run(const struct wf_code_format *format, const uint8_t *run, size_t first,
                       size_t count, float *out)
{
    if (!fits_registers(format) || format->order == WF_ORDER_WHOLE_CODES) {
        scalar->unpack_run(format, run, first, count, out);
        return;
    }
    size_t period = wf_code_period(format);
    size_t head = (size_t)wf_min(count, -first % period);
    size_t periods = (count - head) / period;
    size_t done = head + period * periods;
    scalar->unpack_run(format, run, first, head, out);
    (format->order == WF_ORDER_SPAN_8 ? unpack_spans : unpack_eights)(
        format, run + (first + head) / 8 * format->bits, periods, out + head);
    scalar->unpack_run(format, run, first + done, count - done, out + done);
}

WF_AVX2 static void unpack_field(const struct wf_code_format *format, const uint8_t *words,
                                 uint32_t shift, size_t count, float *out)
{
    size_t i = 0;
    if (fits_registers(format)) {
        struct levels levels = load_levels(format);
        __m256i shifts = _mm256_set1_epi32((int32_t)shift);
        for (; i + 8 <= count; i += 8) {
            __m256i eight = wf_avx2_load32(words + 4 * i);
            _mm256_storeu_ps(out + i, look_up(&levels, _mm256_srlv_epi32(eight, shifts)));
        }
    }
    scalar->unpack_field(format, words + 4 * i, shift, count - i, out + i);
}

WF_AVX2_INLINE void apply(__m256 zeros, __m256 scales, __m256 biases, float *values)
{
    __m256 centered = _mm256_sub_ps(_mm256_loadu_ps(values), zeros);
    _mm256_storeu_ps(values, _mm256_add_ps(_mm256_mul_ps(centered, scales), biases));
}

WF_AVX2 static void apply_runs(struct wf_groups groups, size_t count, size_t size, float *values)
{
    size_t whole = size - size % 8;
    for (size_t group = 0; group < count; group++, values += size) {
        __m256 zero = _mm256_set1_ps(groups.zeros[group]);
        __m256 scale = _mm256_set1_ps(groups.scales[group]);
        __m256 bias = _mm256_set1_ps(groups.biases[group]);
        for (size_t i = 0; i < whole; i += 8)
            apply(zero, scale, bias, values + i);
        for (size_t i = whole; i < size; i++)
            values[i] = wf_groups_apply(groups, group, values[i]);
    }
}

WF_AVX2 static void apply_each(struct wf_groups groups, size_t count, float *values)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        apply(_mm256_loadu_ps(groups.zeros + i), _mm256_loadu_ps(groups.scales + i),
              _mm256_loadu_ps(groups.biases + i), values + i);
    scalar->apply_each(wf_groups_from(groups, i), count - i, values + i);
}

/* Zeros and scales of up to this many groups are paired on the stack. Real weights have fewer. */
#define MAX_PAIRS 2048

/* Loads the pairs for indexes 0, 1, 4 and 5. Most processors do that faster than a gather. */
WF_AVX2_INLINE __m256 load_pairs(const float *pairs, const uint32_t *index)
{
    __m256 found[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        const float *pair = pairs + 2 * (size_t)index[i / 2 * 4 + i % 2];
        found[i] = _mm256_castpd_ps(_mm256_set1_pd(wf_load_f64(pair)));
    }
    return _mm256_blend_ps(_mm256_blend_ps(found[0], found[1], 0x0C),
                           _mm256_blend_ps(found[2], found[3], 0xC0), 0xF0);
}

/* With each zero next to its scale, one load fetches both. */
WF_AVX2 static void apply_indexed(struct wf_groups groups, size_t group_count,
                                  const uint32_t *index, size_t count, float *values)
{
    size_t i = 0;
    if (group_count <= wf_min(count, MAX_PAIRS)) {
        float pairs[2 * MAX_PAIRS];
        for (size_t group = 0; group < group_count; group++) {
            pairs[2 * group] = groups.zeros[group];
            pairs[2 * group + 1] = groups.scales[group];
        }
        __m256 bias = _mm256_set1_ps(groups.biases[0]);
        for (; i + 8 <= count; i += 8) {
            __m256 first = load_pairs(pairs, index + i), second = load_pairs(pairs, index + i + 2);
            apply(_mm256_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0)),
                  _mm256_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1)), bias, values + i);
        }
    }
    scalar->apply_indexed(groups, group_count, index + i, count - i, values + i);
}

const struct wf_code_kernels wf_code_kernels_avx2 = {
    unpack_run, unpack_field, apply_runs, apply_each, apply_indexed,
};

#endif
