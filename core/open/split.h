/*
 * A split GGUF: PREFIX-00001-of-00003.gguf and so on. Each part is a whole GGUF file that knows its
 * place from its split.* keys, and the first has the model's keys.
 */
#ifndef WF_SPLIT_H
#define WF_SPLIT_H

#include "core/open/search.h"

/*
 * `*model` is that of the GGUF file at `path`. If it is a part, it is replaced by the whole model.
 * Either way it loses its split.* keys.
 */
bool wf_split_join(struct wf_search *search, const char *path, struct wf_model **model);

#endif
