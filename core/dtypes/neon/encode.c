/* The encoders with four lanes. */
#include "core/dtypes/encode.h"

#ifdef __aarch64__
#define WF_LANES_NEON
#include "core/dtypes/encode/batch.h"

bool wf_encode_neon(uint32_t id, const struct wf_encoding *job)
{
    return wf_encode_in_lanes(id, job);
}
#endif
