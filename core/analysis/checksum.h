/* The XXH64 of a tensor's stored bytes. */
#ifndef WF_CHECKSUM_H
#define WF_CHECKSUM_H

#include "core/analysis/pass.h"

/* Hashing is serial, so the pass has one lane. To use several threads, start several passes. */
struct wf_pass *wf_checksum_pass(const struct wf_tensor *tensor);

uint64_t wf_checksum_result(const struct wf_pass *pass);

#endif
