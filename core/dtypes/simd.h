/* Which vector instructions this machine can run, and the form of a kernel. */
#ifndef WF_SIMD_H
#define WF_SIMD_H

#include "core/base/base.h"

enum wf_simd {
    WF_SIMD_SCALAR,
    WF_SIMD_AVX2,
    WF_SIMD_NEON,
    WF_SIMD_COUNT,
};

/* Whether this build, processor and operating system can run that level. */
bool wf_simd_is_available(enum wf_simd simd);
enum wf_simd wf_simd_best(void);
const char *wf_simd_name(enum wf_simd simd);

/* Decodes `count` little-endian blocks. `blocks` has any alignment, `out` that of a float. */
typedef void wf_kernel(const uint8_t *restrict blocks, float *restrict out, size_t count);

#endif
