/* The changes of --set, --set-file and --unset to keys that are read from a side file. */
#ifndef WF_FILE_EDITS_H
#define WF_FILE_EDITS_H

#include "core/convert/key_edits.h"

/*
 * The kind of side file in which a key lies or belongs; NULL for any other key. A model that is
 * derived from one with the file gives the same answer.
 */
const struct wf_side_file_kind *wf_file_of_key(const struct wf_model *model, struct wf_str key);

/* wf_key_edit_apply for such a key. It rewrites the model's copy of the file, or makes one. */
bool wf_file_edit_apply(struct wf_model *model, const struct wf_side_file_kind *kind,
                        const struct wf_key_edit *edit, struct wf_error *error);

#endif
