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

/*
 * Applies an edit to a derived model that is not finished. Fails if the value does not fit the
 * type, or with ENOENT if there is no key to remove. The model borrows the edit's text.
 */
bool wf_key_edit_apply(struct wf_model *model, const struct wf_key_edit *edit,
                       struct wf_error *error);

#endif
