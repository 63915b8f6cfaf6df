/* The keys in which two models differ. */
#ifndef WF_DIFF_KEYS_H
#define WF_DIFF_KEYS_H

#include "core/model/model.h"

/* The keys of one name in A and in B. One of them may be NULL. */
struct wf_key_pair {
    const struct wf_key *sides[2];
};

struct wf_key_changes {
    const struct wf_model *models[2];
    struct wf_key_pair *pairs; /* in natural order; the caller's to free */
    size_t count;
};

bool wf_key_changes_find(struct wf_key_changes *changes, const struct wf_model *a,
                         const struct wf_model *b, struct wf_error *error);

/* How many of them are keys that the other side could not have. The report does not list those. */
size_t wf_key_changes_count_foreign(const struct wf_key_changes *changes);

/* Writes its part of the report through `out`, and logs a failure. */
bool wf_key_changes_print(struct wf_buffer *out, const struct wf_key_changes *changes,
                          bool in_full);

#endif
