/* The TQ types: (digit - 1) x d. */
#include "core/dtypes/blocks/ternary.h"
#include "core/dtypes/scalar/scalar.h"

WF_INLINE void unpack_base_3(uint8_t *restrict codes, const uint8_t *restrict packed, size_t span,
                             size_t digits)
{
    for (size_t digit = 0, power = 1; digit < digits; digit++, power *= 3) {
        for (size_t i = 0; i < span; i++) {
            uint8_t fraction = (uint8_t)(packed[i] * power);
            codes[digit * span + i] = (uint8_t)(fraction * 3 >> 8);
        }
    }
}

WF_INLINE void tq1_0(const struct wf_tq1_0 *block, float *out)
{
    uint8_t codes[256];
    unpack_base_3(codes, block->first, 32, 5);
    unpack_base_3(codes + 160, block->second, 16, 5);
    unpack_base_3(codes + 240, block->third, 4, 4);
    wf_scale_centered(out, codes, 256, 1, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(tq1_0)

WF_INLINE void tq2_0(const struct wf_tq2_0 *block, float *out)
{
    uint8_t codes[256];
    wf_unpack(codes, 256, block->codes, 2, 32);
    wf_scale_centered(out, codes, 256, 1, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(tq2_0)
