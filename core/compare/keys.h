/* The keys in which two models differ. */
#ifndef WF_COMPARE_KEYS_H
#define WF_COMPARE_KEYS_H

#include "core/compare/changes.h"

/*
 * Adds them in natural order. Between two formats, a key does not count if the other side could not
 * have it. The list borrows from the models.
 */
bool wf_compare_keys(struct wf_changes *changes, const struct wf_model *const models[2],
                     struct wf_error *error);

#endif
