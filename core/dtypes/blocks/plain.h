/* Types without scales. A block is one element, unless elements are narrower than a byte. */
#ifndef WF_BLOCKS_PLAIN_H
#define WF_BLOCKS_PLAIN_H

#include "core/dtypes/kernel.h"

#define WF_DECLARE_PLAIN(type, elements, bytes)                                                    \
    enum {                                                                                         \
        wf_##type##_elements = (elements),                                                         \
        wf_##type##_bytes = (bytes)                                                                \
    };                                                                                             \
    WF_DECLARE_KERNELS(type)

WF_DECLARE_PLAIN(f64, 1, 8);
WF_DECLARE_PLAIN(f32, 1, 4);
WF_DECLARE_PLAIN(f16, 1, 2);
WF_DECLARE_PLAIN(bf16, 1, 2);
WF_DECLARE_PLAIN(e4m3, 1, 1);
WF_DECLARE_PLAIN(e5m2, 1, 1);
WF_DECLARE_PLAIN(e4m3fnuz, 1, 1);
WF_DECLARE_PLAIN(e5m2fnuz, 1, 1);
WF_DECLARE_PLAIN(e8m0, 1, 1);
WF_DECLARE_PLAIN(e2m1, 2, 1); /* the low nibble comes first, as in PyTorch */
WF_DECLARE_PLAIN(e2m3, 4, 3);
WF_DECLARE_PLAIN(e3m2, 4, 3);

WF_DECLARE_PLAIN(i64, 1, 8);
WF_DECLARE_PLAIN(i32, 1, 4);
WF_DECLARE_PLAIN(i16, 1, 2);
WF_DECLARE_PLAIN(i8, 1, 1);
WF_DECLARE_PLAIN(u64, 1, 8);
WF_DECLARE_PLAIN(u32, 1, 4);
WF_DECLARE_PLAIN(u16, 1, 2);
WF_DECLARE_PLAIN(u8, 1, 1);
WF_DECLARE_PLAIN(boolean, 1, 1);
WF_DECLARE_PLAIN(i4, 2, 1);
WF_DECLARE_PLAIN(u4, 2, 1);
WF_DECLARE_PLAIN(i2, 4, 1);
WF_DECLARE_PLAIN(u2, 4, 1);

#endif
