/* Several models as one: --merge. See docs/reference/merges.md. */
#ifndef WF_MERGE_H
#define WF_MERGE_H

#include "core/combine/pairing.h"
#include "core/ops/merged.h"

#define WF_MAX_MERGED_MODELS 64 /* with the first */

/*
 * Returns a finished model with the names, layout, keys and side files of `model`, whose float
 * tensors are merged with those of the recipe's count of `others`. The recipe is copied. It reads
 * the tokenizers, and of the tensors no more than a few values. Fails with the cause unless all
 * models fit each other.
 */
struct wf_model *wf_merge(const struct wf_model *model, struct wf_model *const *others,
                          const struct wf_merge_recipe *recipe, struct wf_pairing_options options,
                          struct wf_error *error);

#endif
