/* Rows of embeddings are merged by their ids, so an id must be one token in all models. */
#ifndef WF_MERGE_TOKEN_IDS_H
#define WF_MERGE_TOKEN_IDS_H

#include "core/model/model.h"

/*
 * Compares the vocabularies of `others` and of the base of `merged` with the first that there is.
 * An id that only one of two has is no conflict. `merged` gets a warning for a broken tokenizer.
 */
bool wf_check_token_ids(struct wf_model *merged, struct wf_model *const *others, size_t count,
                        struct wf_error *error);

#endif
