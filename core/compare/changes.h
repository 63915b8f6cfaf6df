/* A list of the keys, or of the settings, in which two models differ. */
#ifndef WF_CHANGES_H
#define WF_CHANGES_H

#include "core/model/model.h"

struct wf_key_change {
    const struct wf_key *sides[2]; /* one may be NULL */
    const char *remark;            /* NULL, or a phrase that says more than the values do */
    bool counts;                   /* towards the verdict */

    /* For a key that the other side could not have: "config.*", "of gguf" and so on. Else NULL. */
    const char *source;
};

/* A zeroed list is empty. Once memory has run out, further additions do nothing. */
struct wf_changes {
    struct wf_buffer list; /* of struct wf_key_change. Check its `failed` at the end. */
    size_t counted;
    struct wf_arena arena; /* for the keys and remarks that no model has */
};

#define WF_EACH_CHANGE(change, changes)                                                            \
    for (const struct wf_key_change *(change) = (const void *)(changes)->list.data;                \
         (change) && (const char *)(change) < (changes)->list.data + (changes)->list.bytes;        \
         (change)++)

static inline const struct wf_name *wf_change_name(const struct wf_key_change *change)
{
    return &change->sides[change->sides[0] == NULL]->name;
}

void wf_changes_add(struct wf_changes *changes, struct wf_key_change change);

/* Adds a change with copies of the name and the values, of which one may be NULL. */
void wf_changes_add_copy(struct wf_changes *changes, struct wf_str name,
                         const struct wf_value *const values[2], bool counts, const char *remark);

void wf_changes_free(struct wf_changes *changes);

#endif
