/*
 * Limits on untrusted models. docs/reference/errors.md lists them, and a refusal names its limit.
 */
#ifndef WF_LIMITS_H
#define WF_LIMITS_H

#include <stdint.h>

#define WF_MAX_HEADER_BYTES (UINT64_C(1) << 30)
#define WF_MAX_JSON_BYTES UINT64_C(100000000) /* the safetensors format's own limit */
#define WF_MAX_TENSORS 4000000U
#define WF_MAX_KEYS 4000000U
#define WF_MAX_RANK 32U
#define WF_MAX_NESTING 64U

/* These three apply to each remote model. */
#define WF_MAX_LISTING_BYTES 16000000U
#define WF_MAX_LISTED_PATHS 200000U
#define WF_MAX_REMOTE_FILES 10000U /* counting only files that are requested */

/* This bound on a whole model keeps the size of every file in the tree within an off_t. */
#define WF_MAX_ELEMENTS (UINT64_C(1) << 58)

#endif
