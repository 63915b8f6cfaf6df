/*
 * The Q types: one scale `d` for a block, and in the _1 types an offset `m`. Both are f16.
 *
 * Here and in the other layouts, "B bits, span S" says how small fields are packed. Consecutive
 * fields go to the low bits of S consecutive bytes, the next S fields to the next bits of the same
 * bytes, and so on until those are full. For 4 bits, span 16:
 *
 *     byte         0    1        15 | 16   17
 *     bits 0-3     0    1   ...  15 | 32   33   ...
 *     bits 4-7    16   17   ...  31 | 48   49   ...
 *
 * So span 1 is the plain order, lowest bits first.
 */
#ifndef WF_BLOCKS_Q_H
#define WF_BLOCKS_Q_H

#include "core/dtypes/kernel.h"

struct wf_q1_0 {
    uint8_t d[2];
    uint8_t codes[16]; /* 1 bit, span 1 */
};
WF_DECLARE_BLOCK(q1_0, 128, 18);

struct wf_q2_0 {
    uint8_t d[2];
    uint8_t codes[16]; /* 2 bits, span 1 */
};
WF_DECLARE_BLOCK(q2_0, 64, 18);

struct wf_q4_0 {
    uint8_t d[2];
    uint8_t codes[16]; /* 4 bits, span 16 */
};
WF_DECLARE_BLOCK(q4_0, 32, 18);

struct wf_q4_1 {
    uint8_t d[2], m[2];
    uint8_t codes[16]; /* 4 bits, span 16 */
};
WF_DECLARE_BLOCK(q4_1, 32, 20);

struct wf_q5_codes {
    uint8_t high[4]; /* 1 bit, span 1 */
    uint8_t low[16]; /* 4 bits, span 16 */
};

struct wf_q5_0 {
    uint8_t d[2];
    struct wf_q5_codes codes;
};
WF_DECLARE_BLOCK(q5_0, 32, 22);

struct wf_q5_1 {
    uint8_t d[2], m[2];
    struct wf_q5_codes codes;
};
WF_DECLARE_BLOCK(q5_1, 32, 24);

struct wf_q8_0 {
    uint8_t d[2];
    int8_t codes[32];
};
WF_DECLARE_BLOCK(q8_0, 32, 34);

struct wf_q8_1 {
    uint8_t d[2];
    uint8_t sum[2]; /* used only by ggml's dot products */
    int8_t codes[32];
};
WF_DECLARE_BLOCK(q8_1, 32, 36);

/*
 * The layouts of early 2023, named after the first quantization version that had them. Version 1
 * moved the nibbles from span 1 to span 16, and version 2 narrowed every f32 scale to f16.
 */

struct wf_q4_0_v0 {
    uint8_t d[4];
    uint8_t codes[16];
};
WF_DECLARE_BLOCK(q4_0_v0, 32, 20);

struct wf_q4_0_v1 {
    uint8_t d[4];
    uint8_t codes[16];
};
WF_DECLARE_BLOCK(q4_0_v1, 32, 20);

struct wf_q4_1_v0 {
    uint8_t d[4], m[4];
    uint8_t codes[16];
};
WF_DECLARE_BLOCK(q4_1_v0, 32, 24);

struct wf_q4_1_v1 {
    uint8_t d[4], m[4];
    uint8_t codes[16];
};
WF_DECLARE_BLOCK(q4_1_v1, 32, 24);

struct wf_q4_2_v0 {
    uint8_t d[2];
    uint8_t codes[8];
};
WF_DECLARE_BLOCK(q4_2_v0, 16, 10);

struct wf_q4_3_v0 {
    uint8_t d[2], m[2];
    uint8_t codes[8];
};
WF_DECLARE_BLOCK(q4_3_v0, 16, 12);

struct wf_q5_0_v0 {
    uint8_t d[2];
    struct wf_q5_codes codes;
};
WF_DECLARE_BLOCK(q5_0_v0, 32, 22);

struct wf_q5_1_v0 {
    uint8_t d[2], m[2];
    struct wf_q5_codes codes;
};
WF_DECLARE_BLOCK(q5_1_v0, 32, 24);

struct wf_q8_0_v0 {
    uint8_t d[4];
    int8_t codes[32];
};
WF_DECLARE_BLOCK(q8_0_v0, 32, 36);

#endif
