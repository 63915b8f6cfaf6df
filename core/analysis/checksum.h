/* The XXH64 of a tensor's stored bytes. */
#ifndef WF_CHECKSUM_H
#define WF_CHECKSUM_H

#include "core/analysis/pass.h"

/* It has one lane, since the hash is serial: start several to use several threads. */
struct wf_pass *wf_checksum_pass(const struct wf_tensor *tensor);

uint64_t wf_checksum_result(const struct wf_pass *pass);

#endif
