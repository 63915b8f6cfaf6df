/* The encoders with eight lanes. */
#include "core/dtypes/encode.h"

#ifdef __x86_64__
#define WF_LANES_AVX2
#include "core/dtypes/encode/batch.h"

WF_LANE_TARGET bool wf_encode_avx2(uint32_t id, const struct wf_encoding *job)
{
    return wf_encode_in_lanes(id, job);
}
#endif
