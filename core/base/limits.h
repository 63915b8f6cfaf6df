/* What a model may ask of us. docs/errors.md lists these, and a refusal names its limit. */
#ifndef WF_LIMITS_H
#define WF_LIMITS_H

#include <stdint.h>

#define WF_MAX_HEADER_BYTES (UINT64_C(1) << 30)
#define WF_MAX_JSON_BYTES UINT64_C(100000000) /* the safetensors format's own limit */
#define WF_MAX_TENSORS 4000000U
#define WF_MAX_KEYS 4000000U
#define WF_MAX_RANK 32U
#define WF_MAX_NESTING 64U

/* Of one remote model. */
#define WF_MAX_LISTING_BYTES 16000000U
#define WF_MAX_LISTED_PATHS 200000U
#define WF_MAX_REMOTE_FILES 10000U /* that are asked for */

/* In a whole model. It keeps every size in the tree, whole-model views too, within an off_t. */
#define WF_MAX_ELEMENTS (UINT64_C(1) << 58)

#endif
