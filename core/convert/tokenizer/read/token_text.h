/* Whether two tokenizers mean the same by an id, however their formats spell the token. */
#ifndef WF_TOKEN_TEXT_H
#define WF_TOKEN_TEXT_H

#include "core/convert/tokenizer/read/tokenizer.h"

/* They also differ if only one has a token with that id. */
bool wf_token_texts_differ(const struct wf_tokenizer *const sides[2], uint32_t id);

#endif
