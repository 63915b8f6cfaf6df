/* The table of element types. A new type is a layout in blocks/, its kernels, and a row here. */
#include "core/dtypes/dtype.h"

#include "core/dtypes/blocks/grid.h"
#include "core/dtypes/blocks/k.h"
#include "core/dtypes/blocks/levels.h"
#include "core/dtypes/blocks/plain.h"
#include "core/dtypes/blocks/q.h"
#include "core/dtypes/blocks/ternary.h"

#if defined(__x86_64__)
#define IF_AVX2(kernel) kernel
#else
#define IF_AVX2(kernel) NULL
#endif

#if defined(__aarch64__)
#define IF_NEON(kernel) kernel
#else
#define IF_NEON(kernel) NULL
#endif

/* These list the kernels that a type has. Each macro includes the one before it. */
#define SCALAR(type) [WF_SIMD_SCALAR] = wf_##type##_scalar
#define AVX2(type) SCALAR(type), [WF_SIMD_AVX2] = IF_AVX2(wf_##type##_avx2)
#define AVX2_NEON(type) AVX2(type), [WF_SIMD_NEON] = IF_NEON(wf_##type##_neon)

#define SIZE(elements, bytes) .block_elements = (elements), .block_bytes = (bytes)
#define PLAIN(type, kind, levels)                                                                  \
    SIZE(wf_##type##_elements, wf_##type##_bytes),                                                 \
        .number = WF_NUMBER_##kind, .kernels = {levels(type)},                                     \
        .swapped = {.word_bytes = wf_##type##_bytes, .words = 1}
#define BLOCK(type, levels)                                                                        \
    SIZE(wf_##type##_elements, sizeof(struct wf_##type)), .number = WF_NUMBER_QUANTIZED,           \
                                                          .kernels = {levels(type)}

/*
 * Big-endian blocks, for the types that llama.cpp's converter handles. It swaps the scales, which
 * are words of 16 bits, and Q5's fifth bits, which ggml reads as one word.
 */
#define SWAP(type, first_scale, scales)                                                            \
    .swapped = {offsetof(struct wf_##type, first_scale), .word_bytes = 2, .words = (scales)}
#define SWAP_Q5(scales) .swapped = {.word_bytes = 2, .words = (scales), .then_u32 = true}
#define ONLY_BYTES .swapped = {.word_bytes = 1}

/* These say which formats have a type. A ggml id is valid for a range of quantization versions. */
#define GGML_VERSIONS(id, first, last)                                                             \
    .ggml_id = (id), .ggml_versions = (2U << (last)) - (1U << (first))
#define GGML_SINCE(id, first) GGML_VERSIONS(id, first, WF_GGML_CURRENT_LAYOUT)
#define GGML(id) GGML_SINCE(id, 0)
#define SAFETENSORS .in_safetensors = true
#define ONNX(id) .onnx_id = (id)

static const struct row {
    struct wf_dtype dtype;
    uint32_t ggml_id;
    uint32_t ggml_versions; /* a bit for each */
    bool in_safetensors;
    uint32_t onnx_id; /* 0 for none */
} table[] = {
    {{"F32", PLAIN(f32, FLOAT, SCALAR)}, GGML(0), SAFETENSORS, ONNX(1)},
    {{"F16", PLAIN(f16, FLOAT, AVX2_NEON)}, GGML(1), SAFETENSORS, ONNX(10)},
    {{"BF16", PLAIN(bf16, FLOAT, AVX2_NEON)}, GGML(30), SAFETENSORS, ONNX(16)},
    {{"F64", PLAIN(f64, FLOAT, AVX2_NEON)}, GGML(28), SAFETENSORS, ONNX(11)},
    {{"F8_E4M3", PLAIN(e4m3, FLOAT, AVX2_NEON)}, GGML_SINCE(43, 2), SAFETENSORS, ONNX(17)},
    {{"F8_E5M2", PLAIN(e5m2, FLOAT, AVX2_NEON)}, SAFETENSORS, ONNX(19)},
    {{"F8_E4M3FNUZ", PLAIN(e4m3fnuz, FLOAT, AVX2_NEON)}, SAFETENSORS, ONNX(18)},
    {{"F8_E5M2FNUZ", PLAIN(e5m2fnuz, FLOAT, AVX2_NEON)}, SAFETENSORS, ONNX(20)},
    {{"F8_E8M0", PLAIN(e8m0, FLOAT, AVX2_NEON)}, SAFETENSORS, ONNX(24)},
    {{"F4", PLAIN(e2m1, FLOAT, AVX2_NEON)}, SAFETENSORS, ONNX(23)},

    {{"I8", PLAIN(i8, SIGNED, AVX2)}, GGML(24), SAFETENSORS, ONNX(3)},
    {{"I16", PLAIN(i16, SIGNED, AVX2)}, GGML(25), SAFETENSORS, ONNX(5)},
    {{"I32", PLAIN(i32, SIGNED, AVX2)}, GGML(26), SAFETENSORS, ONNX(6)},
    {{"I64", PLAIN(i64, SIGNED, AVX2)}, GGML(27), SAFETENSORS, ONNX(7)},
    {{"U8", PLAIN(u8, UNSIGNED, AVX2)}, SAFETENSORS, ONNX(2)},
    {{"U16", PLAIN(u16, UNSIGNED, AVX2)}, SAFETENSORS, ONNX(4)},
    {{"U32", PLAIN(u32, UNSIGNED, AVX2)}, SAFETENSORS, ONNX(12)},
    {{"U64", PLAIN(u64, UNSIGNED, SCALAR)}, SAFETENSORS, ONNX(13)},
    {{"BOOL", PLAIN(boolean, BOOL, AVX2)}, SAFETENSORS, ONNX(9)},

    /* No kernels: safetensors gives F6 no bit order, and a complex number is not one float. */
    {{"F6_E2M3", SIZE(4, 3), .number = WF_NUMBER_FLOAT}, SAFETENSORS},
    {{"F6_E3M2", SIZE(4, 3), .number = WF_NUMBER_FLOAT}, SAFETENSORS},
    {{"C64", SIZE(1, 8), .number = WF_NUMBER_COMPLEX}, SAFETENSORS, ONNX(14)},
    {{"C128", SIZE(1, 16), .number = WF_NUMBER_COMPLEX}, ONNX(15)},

    /* ONNX packs these from the lowest bit up. */
    {{"U4", PLAIN(u4, UNSIGNED, SCALAR)}, ONNX(21)},
    {{"I4", PLAIN(i4, SIGNED, SCALAR)}, ONNX(22)},
    {{"U2", PLAIN(u2, UNSIGNED, SCALAR)}, ONNX(25)},
    {{"I2", PLAIN(i2, SIGNED, SCALAR)}, ONNX(26)},
    {{"F6_E2M3", PLAIN(e2m3, FLOAT, SCALAR)}, ONNX(27)},
    {{"F6_E3M2", PLAIN(e3m2, FLOAT, SCALAR)}, ONNX(28)},

    {{"Q1_0", BLOCK(q1_0, AVX2), SWAP(q1_0, d, 1)}, GGML_SINCE(41, 2)},
    {{"Q2_0", BLOCK(q2_0, AVX2), SWAP(q2_0, d, 1)}, GGML_SINCE(42, 2)},
    {{"Q4_0", BLOCK(q4_0, AVX2_NEON), SWAP(q4_0, d, 1)}, GGML_SINCE(2, 2)},
    {{"Q4_1", BLOCK(q4_1, AVX2), SWAP(q4_1, d, 2)}, GGML_SINCE(3, 2)},
    {{"Q5_0", BLOCK(q5_0, AVX2_NEON), SWAP_Q5(1)}, GGML_SINCE(6, 1)},
    {{"Q5_1", BLOCK(q5_1, AVX2), SWAP_Q5(2)}, GGML_SINCE(7, 1)},
    {{"Q8_0", BLOCK(q8_0, AVX2_NEON), SWAP(q8_0, d, 1)}, GGML_SINCE(8, 2)},
    {{"Q8_1", BLOCK(q8_1, AVX2)}, GGML_SINCE(9, 2)},

    {{"Q2_K", BLOCK(q2_k, AVX2_NEON), SWAP(q2_k, d, 2)}, GGML_SINCE(10, 2)},
    {{"Q3_K", BLOCK(q3_k, AVX2_NEON), SWAP(q3_k, d, 1)}, GGML_SINCE(11, 2)},
    {{"Q4_K", BLOCK(q4_k, AVX2_NEON), SWAP(q4_k, head.d, 2)}, GGML_SINCE(12, 2)},
    {{"Q5_K", BLOCK(q5_k, AVX2_NEON), SWAP(q5_k, head.d, 2)}, GGML_SINCE(13, 2)},
    {{"Q6_K", BLOCK(q6_k, AVX2_NEON), SWAP(q6_k, d, 1)}, GGML_SINCE(14, 2)},
    {{"Q8_K", BLOCK(q8_k, AVX2)}, GGML_SINCE(15, 2)},

    {{"IQ1_S", BLOCK(iq1_s, AVX2)}, GGML_SINCE(19, 2)},
    {{"IQ1_M", BLOCK(iq1_m, AVX2)}, GGML_SINCE(29, 2)},
    {{"IQ2_XXS", BLOCK(iq2_xxs, AVX2)}, GGML_SINCE(16, 2)},
    {{"IQ2_XS", BLOCK(iq2_xs, AVX2)}, GGML_SINCE(17, 2)},
    {{"IQ2_S", BLOCK(iq2_s, AVX2)}, GGML_SINCE(22, 2)},
    {{"IQ3_XXS", BLOCK(iq3_xxs, AVX2)}, GGML_SINCE(18, 2)},
    {{"IQ3_S", BLOCK(iq3_s, AVX2)}, GGML_SINCE(21, 2)},

    {{"IQ4_NL", BLOCK(iq4_nl, AVX2_NEON), SWAP(iq4_nl, d, 1)}, GGML_SINCE(20, 2)},
    {{"IQ4_XS", BLOCK(iq4_xs, AVX2_NEON), SWAP(iq4_xs, d, 2)}, GGML_SINCE(23, 2)},
    {{"MXFP4", BLOCK(mxfp4, AVX2_NEON), ONLY_BYTES}, GGML_SINCE(39, 2)},
    {{"NVFP4", BLOCK(nvfp4, AVX2), ONLY_BYTES}, GGML_SINCE(40, 2)},

    {{"TQ1_0", BLOCK(tq1_0, AVX2), SWAP(tq1_0, d, 1)}, GGML_SINCE(34, 2)},
    {{"TQ2_0", BLOCK(tq2_0, AVX2), SWAP(tq2_0, d, 1)}, GGML_SINCE(35, 2)},

    {{"Q4_0_V0", BLOCK(q4_0_v0, SCALAR)}, GGML_VERSIONS(2, 0, 0)},
    {{"Q4_0_V1", BLOCK(q4_0_v1, SCALAR)}, GGML_VERSIONS(2, 1, 1)},
    {{"Q4_1_V0", BLOCK(q4_1_v0, SCALAR)}, GGML_VERSIONS(3, 0, 0)},
    {{"Q4_1_V1", BLOCK(q4_1_v1, SCALAR)}, GGML_VERSIONS(3, 1, 1)},
    {{"Q4_2_V0", BLOCK(q4_2_v0, SCALAR)}, GGML_VERSIONS(4, 0, 0)},
    {{"Q4_3_V0", BLOCK(q4_3_v0, SCALAR)}, GGML_VERSIONS(5, 0, 0)},
    {{"Q5_0_V0", BLOCK(q5_0_v0, SCALAR)}, GGML_VERSIONS(6, 0, 0)},
    {{"Q5_1_V0", BLOCK(q5_1_v0, SCALAR)}, GGML_VERSIONS(7, 0, 0)},
    {{"Q8_0_V0", BLOCK(q8_0_v0, SCALAR)}, GGML_VERSIONS(8, 0, 1)},
};

const struct wf_dtype *wf_dtype_at(size_t index)
{
    return index < WF_COUNT(table) ? &table[index].dtype : NULL;
}

const struct wf_dtype *wf_dtype_of_ggml(uint32_t id, uint32_t quantization_version)
{
    if (quantization_version > WF_GGML_CURRENT_LAYOUT)
        return NULL;
    for (const struct row *row = table; row < table + WF_COUNT(table); row++)
        if (row->ggml_id == id && (row->ggml_versions >> quantization_version & 1))
            return &row->dtype;
    return NULL;
}

const struct wf_dtype *wf_dtype_of_safetensors(struct wf_str name)
{
    for (const struct row *row = table; row < table + WF_COUNT(table); row++)
        if (row->in_safetensors && wf_str_is(name, row->dtype.name))
            return &row->dtype;
    return NULL;
}

const struct wf_dtype *wf_dtype_of_onnx(uint64_t id)
{
    for (const struct row *row = table; id != 0 && row < table + WF_COUNT(table); row++)
        if (row->onnx_id == id)
            return &row->dtype;
    return NULL;
}

bool wf_dtype_ggml_id(const struct wf_dtype *dtype, uint32_t *id)
{
    const struct row *row = (const struct row *)dtype;
    *id = row->ggml_id;
    return row->ggml_versions >> WF_GGML_CURRENT_LAYOUT & 1;
}

wf_kernel *wf_dtype_kernel(const struct wf_dtype *dtype, enum wf_simd simd)
{
    return dtype->kernels[simd] ? dtype->kernels[simd] : dtype->kernels[WF_SIMD_SCALAR];
}

bool wf_dtype_decodes(const struct wf_dtype *dtype, bool big_endian)
{
    return dtype->kernels[WF_SIMD_SCALAR] && (!big_endian || dtype->swapped.word_bytes != 0);
}

WF_INLINE void swap_words(const struct wf_dtype *dtype, uint8_t *first, size_t count, size_t words,
                          size_t word_bytes)
{
    const size_t block_bytes = dtype->block_bytes;
    for (size_t word = 0; word < words; word++) {
        size_t offset = word * word_bytes;
        for (size_t i = 0; i < count; i++, offset += block_bytes) {
            uint64_t value = 0;
            memcpy(&value, first + offset, word_bytes);
            value = __builtin_bswap64(value) >> (64 - 8 * word_bytes);
            memcpy(first + offset, &value, word_bytes);
        }
    }
}

void wf_dtype_swap(const struct wf_dtype *dtype, uint8_t *blocks, size_t count)
{
    uint8_t *first = blocks + dtype->swapped.offset;
    size_t words = dtype->swapped.words;
    /* A constant width turns each copy into one instruction. */
    if (dtype->swapped.word_bytes == 2)
        swap_words(dtype, first, count, words, 2);
    else if (dtype->swapped.word_bytes == 4)
        swap_words(dtype, first, count, words, 4);
    else if (dtype->swapped.word_bytes == 8)
        swap_words(dtype, first, count, words, 8);
    if (dtype->swapped.then_u32)
        swap_words(dtype, first + words * dtype->swapped.word_bytes, count, 1, 4);
}
