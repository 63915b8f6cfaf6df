#include "core/dtypes/simd.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <stdatomic.h>

static bool detect_avx2(void)
{
    /* The builtin also checks that the system saves the wide registers. F16C needs a CPUID call. */
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C) && (ecx & bit_FMA);
}

static enum wf_simd detect_best(void)
{
    /* CPUID traps in a virtual machine, so ask once. Threads that race store the same answer. */
    static _Atomic enum wf_simd best = WF_SIMD_COUNT;
    if (best == WF_SIMD_COUNT)
        best = detect_avx2() ? WF_SIMD_AVX2 : WF_SIMD_SCALAR;
    return best;
}
#endif

enum wf_simd wf_simd_best(void)
{
#if defined(__x86_64__)
    return detect_best();
#elif defined(__aarch64__)
    return WF_SIMD_NEON; /* part of the baseline */
#else
    return WF_SIMD_SCALAR;
#endif
}

bool wf_simd_is_available(enum wf_simd simd)
{
    return simd == WF_SIMD_SCALAR || simd == wf_simd_best();
}

const char *wf_simd_name(enum wf_simd simd)
{
    static const char *const names[WF_SIMD_COUNT] = {
        [WF_SIMD_SCALAR] = "scalar",
        [WF_SIMD_AVX2] = "avx2",
        [WF_SIMD_NEON] = "neon",
    };
    return names[simd];
}
