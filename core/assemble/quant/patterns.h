/* Lists of names in one string, such as "bias input_* *_scale *quant*". */
#ifndef WF_QUANT_PATTERNS_H
#define WF_QUANT_PATTERNS_H

#include "core/base/base.h"

/* Spaces separate the patterns, and a * at either end of one matches any text. Case is ignored. */
bool wf_matches(struct wf_str name, const char *patterns);

#endif
