/* The TQ types: each element is -d, 0 or d, stored as the digit 0, 1 or 2. q.h explains "span". */
#ifndef WF_BLOCKS_TERNARY_H
#define WF_BLOCKS_TERNARY_H

#include "core/dtypes/kernel.h"

/*
 * A byte is a fraction of 256 whose digits in base 3 are the codes: multiplying it by 3 moves the
 * next digit out into bits 8 and 9. Each array is one span.
 */
struct wf_tq1_0 {
    uint8_t first[32];  /* 5 digits each: elements 0 to 159 */
    uint8_t second[16]; /* 5 digits each: 160 to 239 */
    uint8_t third[4];   /* 4 digits each: 240 to 255 */
    uint8_t d[2];
};
WF_DECLARE_BLOCK(tq1_0, 256, 54);

struct wf_tq2_0 {
    uint8_t codes[64]; /* 2 bits, span 32 */
    uint8_t d[2];
};
WF_DECLARE_BLOCK(tq2_0, 256, 66);

#endif
