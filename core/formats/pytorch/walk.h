/* The state of a walk through the saved object, and the steps that its visitors are made of. */
#ifndef WF_PYTORCH_WALK_H
#define WF_PYTORCH_WALK_H

#include "core/base/limits.h"
#include "core/formats/pytorch/checkpoint.h"

/* Why a value gets a warning. Values with the same remark and subject share one. */
enum wf_remark {
    WF_REMARK_UNREAD,   /* the subject is a class */
    WF_REMARK_LOST,     /* the same, and tensor data is lost */
    WF_REMARK_SEARCHED, /* a class */
    WF_REMARK_SLICE,    /* the same */
    WF_REMARK_CYCLE,    /* the subject is the whole cause */
    WF_REMARK_FLAW,     /* the same, and tensor data is lost */
    WF_REMARK_COUNT,
};

struct wf_walk;

/* Adds what a value stands for, under the walk's path. False ends the walk, with its error. */
typedef bool wf_visitor(struct wf_walk *walk, struct wf_py value);

/* Zero all but the first three fields. */
struct wf_walk {
    struct wf_torch_file *file;
    struct wf_error *error;
    wf_visitor *visit; /* for any value */

    /* Nothing is added to the model, and only limits are checked. */
    bool is_dry;
    uint32_t keys;
    uint32_t tensors;

    /* Not 0 within an object that is only searched for tensors: which search this is. */
    uint32_t search;
    uint32_t searches;

    struct wf_buffer path;
    uint32_t labels; /* in the path */
    uint32_t depth;
    const void *ancestors[WF_MAX_NESTING];

    struct wf_map notes_by_subject[WF_REMARK_COUNT];
    struct wf_note *notes;
    struct wf_note *last_note;
};

/* Visits the saved object, warns of what was remarked, and frees what the walk holds. */
bool wf_walk_run(struct wf_walk *walk, const struct wf_str *root);

/*
 * A container may be reached by many paths, so a tiny pickle can stand for an endless tree. The
 * walk pays for its steps, and for the bytes that it adds to the model, out of an allowance.
 */
bool wf_walk_charge(struct wf_walk *walk, uint64_t cost);

/* Goes one level down, unless that would go round in a circle. */
bool wf_walk_enter(struct wf_walk *walk, struct wf_py container, wf_visitor *visit_items);

/* Visits a value under its key. One with no short text of its own is named after its place. */
bool wf_walk_child(struct wf_walk *walk, struct wf_py key, uint32_t place, struct wf_py value);
bool wf_walk_named(struct wf_walk *walk, const char *name, struct wf_py value);

/* Visitors of the items of a sequence by index, and of a mapping by key. */
wf_visitor wf_walk_sequence, wf_walk_mapping;

/* Runs a visitor so that it adds only tensors, and each container's only once. */
bool wf_walk_search(struct wf_walk *walk, struct wf_py object, wf_visitor *visit_parts);

/* These are about the value at the walk's path. */
bool wf_walk_remark(struct wf_walk *walk, enum wf_remark remark, struct wf_str subject);
bool wf_walk_add_key(struct wf_walk *walk, struct wf_value value);

/* Counts a tensor and gives its name, which the model owns. In a dry walk, make no tensor. */
bool wf_walk_name_tensor(struct wf_walk *walk, struct wf_str *name);

/* Takes NULL for a tensor that could not be made. */
static inline bool wf_walk_list(struct wf_walk *walk, struct wf_tensor *tensor)
{
    return tensor && wf_model_list_tensor(walk->file->model, tensor, walk->error);
}

static inline bool wf_walk_flaw(struct wf_walk *walk, const char *flaw)
{
    return wf_walk_remark(walk, WF_REMARK_FLAW, wf_str_of(flaw));
}

#endif
