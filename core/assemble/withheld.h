/*
 * A tensor's f32 is its weight, or it has none. Where a model's files say that stored numbers need
 * something that weightfs has not applied, their f32 is withheld, with a warning. Weights with one
 * kind of fault share a warning, since a model that has it once usually has it in every layer.
 */
#ifndef WF_WITHHELD_H
#define WF_WITHHELD_H

#include "core/model/model.h"

#define WF_MAX_WITHHELD_KINDS 8

/* Zero all but the first two fields. */
struct wf_withheld {
    struct wf_model *model;
    bool stored; /* under -o stored, each f32 stays, and only conversions are ruled out */

    struct wf_withheld_kind {
        char words[WF_MESSAGE_BYTES]; /* those of the reason that name no tensor or number */
        struct wf_error reason;       /* of the first weight, as are the next two */
        struct wf_str name;
        const char *path;
        struct wf_name_list others;
    } kinds[WF_MAX_WITHHELD_KINDS];
    size_t kind_count;
    bool out_of_memory;
};

/* Records why the weight or module `name`, which `tensor` is part of, rules out conversions. */
void wf_withheld_explain(struct wf_withheld *withheld, struct wf_str name,
                         const struct wf_tensor *tensor, const char *reason);

/* Takes the f32 from a tensor of the unfinished model. `reason` is NULL if one is on record. */
void wf_withhold(struct wf_withheld *withheld, const struct wf_tensor *tensor, const char *reason);

/* Adds the warnings. */
bool wf_withheld_report(const struct wf_withheld *withheld, struct wf_error *error);

/* Whether ordinary models give that name to integers: positions, masks and tables for routing. */
bool wf_is_index_name(struct wf_str name);

#endif
