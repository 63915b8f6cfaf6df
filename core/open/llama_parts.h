/*
 * Meta published its larger Llama models as consolidated.00.pth, consolidated.01.pth and so on, and
 * llama.cpp first kept them as NAME, NAME.1 and so on. Each part has every name, with an equal
 * slice of each matrix and a copy of each norm.
 */
#ifndef WF_LLAMA_PARTS_H
#define WF_LLAMA_PARTS_H

#include "core/formats/format.h"
#include "core/open/file_set.h"

/* Returns the name that part 0 would have if that file is a part, and else `name`. */
const char *wf_llama_first_part(struct wf_search *search, const char *name,
                                const struct wf_format *format);

/*
 * `*model` is that of the set's one file. If it is a part, this replaces it by the whole model, and
 * the set by all the parts. The caller closes `*model`, also if this fails.
 */
bool wf_llama_parts_join(struct wf_search *search, struct wf_file_set *set,
                         struct wf_model **model);

#endif
