#include "core/ops/sample.h"

#include <math.h>

#define SAMPLED_VALUES 256

bool wf_tensors_look_equal(const struct wf_tensor *a, const struct wf_tensor *b, bool *are_equal,
                           struct wf_error *error)
{
    *are_equal =
        a->elements == b->elements && a->has_f32 && b->has_f32 && !a->unreadable && !b->unreadable;
    if (!*are_equal)
        return true;
    float values[2][SAMPLED_VALUES] = {0};
    size_t count = (size_t)wf_min(a->elements, SAMPLED_VALUES);
    uint64_t first = (a->elements - count) / 2;
    struct wf_decoder decoder = {.cache = wf_cache_new(0, error), .threads = 1};
    bool ok = decoder.cache && wf_tensor_read_f32(&decoder, a, first, count, values[0], error) &&
              wf_tensor_read_f32(&decoder, b, first, count, values[1], error);
    wf_cache_free(decoder.cache);
    for (size_t i = 0; i < count; i++)
        *are_equal &= values[0][i] == values[1][i] || (isnan(values[0][i]) && isnan(values[1][i]));
    return ok;
}
