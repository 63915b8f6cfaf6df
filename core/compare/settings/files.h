/* Side files besides the config and the tokenizer that decide a model's inputs or outputs. */
#ifndef WF_COMPARE_FILES_H
#define WF_COMPARE_FILES_H

#include "core/compare/settings/review.h"

/* Compares those that both models have. */
bool wf_compare_files(const struct wf_review *review);

/* Adds a change if both models have a side file of that name, and its bytes differ. */
bool wf_compare_file_bytes(const struct wf_review *review, const char *name);

/* Where two files first differ, or else where the shorter ends. */
bool wf_find_first_difference(struct wf_source *const sources[2], const struct wf_cancel *cancel,
                              uint64_t *offset, struct wf_error *error);

#endif
