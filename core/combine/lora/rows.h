/* The op that replaces single rows of a matrix, such as the embeddings of some tokens. */
#ifndef WF_LORA_ROWS_H
#define WF_LORA_ROWS_H

#include "core/ops/computed.h"

/*
 * An unlisted tensor like `base`, whose row `indices[i]` is row i of the matrix `rows`. The indices
 * are within the base. Of two that are equal, the later counts.
 */
struct wf_tensor *wf_replace_rows(struct wf_model *model, const struct wf_tensor *base,
                                  const struct wf_tensor *rows, const uint64_t *indices,
                                  struct wf_error *error);

#endif
