#include "core/dtypes/encode.h"

bool wf_dtype_has_encoder(const struct wf_dtype *dtype)
{
    uint32_t id;
    return wf_dtype_ggml_id(dtype, &id) && wf_encode_scalar(id, NULL);
}

bool wf_encode(const struct wf_dtype *dtype, enum wf_simd simd, const struct wf_encoding *job)
{
    uint32_t id;
    wf_dtype_ggml_id(dtype, &id);
#if defined(__x86_64__)
    if (simd == WF_SIMD_AVX2)
        return wf_encode_avx2(id, job);
#elif defined(__aarch64__)
    if (simd == WF_SIMD_NEON)
        return wf_encode_neon(id, job);
#endif
    (void)simd;
    return wf_encode_scalar(id, job);
}
