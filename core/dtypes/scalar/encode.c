/* The encoders with one lane, which is their definition. */
#include "core/dtypes/encode/batch.h"

bool wf_encode_scalar(uint32_t id, const struct wf_encoding *job)
{
    return wf_encode_in_lanes(id, job);
}
