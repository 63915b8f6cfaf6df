/* The IQ1, IQ2 and IQ3 types. blocks/grid.h takes their blocks apart into runs of 8 elements. */
#include "core/dtypes/blocks/grid.h"
#include "core/dtypes/scalar/scalar.h"

WF_INLINE void store_run(float *out, float d, struct wf_grid_run run, unsigned level_bits)
{
    static const float signs[] = {1, -1};
    uint32_t fields = run.points[0] | run.points[1] << 4 * level_bits;
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++) {
        float level = run.levels[fields >> level_bits * i & ((1U << level_bits) - 1)];
        out[i] = d * run.factor * level * signs[run.signs >> i & 1];
    }
}

#define KERNEL(type, d, level_bits)                                                                \
    WF_INLINE WF_GRID_BLOCK(type, d, store_run, level_bits) WF_SCALAR_KERNEL(type)

KERNEL(iq1_s, wf_load_f16(block->d), 2)
KERNEL(iq1_m, wf_iq1_m_d(block), 2)
KERNEL(iq2_xxs, wf_load_f16(block->d), 2)
KERNEL(iq2_xs, wf_load_f16(block->d), 2)
KERNEL(iq2_s, wf_load_f16(block->d), 2)
KERNEL(iq3_xxs, wf_load_f16(block->d), 3)
KERNEL(iq3_s, wf_load_f16(block->d), 3)
