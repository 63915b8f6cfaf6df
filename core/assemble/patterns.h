/* Lists of names in one string, such as "bias input_* *_scale *quant*". */
#ifndef WF_PATTERNS_H
#define WF_PATTERNS_H

#include "core/base/base.h"

/* Spaces separate the patterns, and a * at either end of one matches any text. Case is ignored. */
bool wf_matches(struct wf_str name, const char *patterns);

/* Cuts the last part off a name, with the dot before it, and returns that part. */
struct wf_str wf_take_last_part(struct wf_str *name);

#endif
