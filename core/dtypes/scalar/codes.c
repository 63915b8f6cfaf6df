#include "core/dtypes/codes.h"

static void unpack_run(const struct wf_code_format *format, const uint8_t *run, size_t first,
                       size_t count, float *out)
{
    const struct wf_code_format own = *format; /* Stores to `out` cannot alias this copy. */
    for (size_t i = 0; i < count; i++) {
        uint64_t bit = wf_code_bit(&own, first + i);
        out[i] = wf_code_level(&own, (uint32_t)wf_load_u16(run + bit / 8) >> bit % 8);
    }
}

static void unpack_field(const struct wf_code_format *format, const uint8_t *words, uint32_t shift,
                         size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = wf_code_level(format, wf_load_u32(words + 4 * i) >> shift);
}

static void apply_runs(struct wf_groups groups, size_t count, size_t size, float *restrict values)
{
    for (size_t group = 0; group < count; group++, values += size)
        for (size_t i = 0; i < size; i++)
            values[i] = wf_groups_apply(groups, group, values[i]);
}

static void apply_each(struct wf_groups groups, size_t count, float *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = wf_groups_apply(groups, i, values[i]);
}

static void apply_indexed(struct wf_groups groups, size_t group_count, const uint32_t *index,
                          size_t count, float *values)
{
    (void)group_count;
    for (size_t i = 0; i < count; i++)
        values[i] = wf_groups_apply(groups, index[i], values[i]);
}

const struct wf_code_kernels wf_code_kernels_scalar = {
    unpack_run, unpack_field, apply_runs, apply_each, apply_indexed,
};
