/* The changes of --set, --set-file and --unset to the keys of a model. */
#ifndef WF_KEY_EDITS_H
#define WF_KEY_EDITS_H

#include "core/model/model.h"

struct wf_key_edit {
    struct wf_str name;
    struct wf_str type; /* as in metadata.tsv; empty to keep the key's own, or for a new string */
    struct wf_str text; /* `data` is NULL to remove the key */
};

/* Takes KEY[:TYPE]=VALUE, or without `has_value` a KEY alone. The edit borrows the text. */
bool wf_key_edit_parse(struct wf_key_edit *edit, const char *text, bool has_value,
                       struct wf_error *error);

/* The key that an edit is for, or NULL. */
struct wf_key *wf_key_edit_find(const struct wf_model *model, const struct wf_key_edit *edit);

/* The value that an edit puts in the place of `old`, which may be NULL. */
bool wf_key_edit_value(struct wf_model *model, const struct wf_key_edit *edit,
                       const struct wf_value *old, struct wf_value *value, struct wf_error *error);

/* Says that there is no key to remove, with the code ENOENT, and returns false. */
bool wf_fail_no_key(struct wf_error *error);

/*
 * Applies an edit to a derived model that is not finished. Fails if the value does not fit the
 * type, or with ENOENT if there is no key to remove. The model borrows the edit's text.
 */
bool wf_key_edit_apply(struct wf_model *model, const struct wf_key_edit *edit,
                       struct wf_error *error);

#endif
