/* A walk through the saved object: its state, and the operations that visitors are made of. */
#ifndef WF_PYTORCH_WALK_H
#define WF_PYTORCH_WALK_H

#include "core/base/limits.h"
#include "core/formats/pytorch/checkpoint.h"

/* Why a value gets a warning. Values with the same remark and subject share one warning. */
enum wf_remark {
    WF_REMARK_UNREAD,   /* The subject is a kind of value that we do not read. */
    WF_REMARK_LOST,     /* Likewise, and tensor data is lost with it. */
    WF_REMARK_SEARCHED, /* The subject is an unknown class, whose attributes are shown. */
    WF_REMARK_CYCLE,    /* The subject is a sentence. */
    WF_REMARK_FLAW,     /* The subject is a sentence, and tensor data is lost. */
    WF_REMARK_COUNT,
};

struct wf_walk;

/* Adds the keys and tensors in a value, under the walk's path. Returning false ends the walk. */
typedef bool wf_visitor(struct wf_walk *walk, struct wf_py value);

/* The caller sets the first three fields, and zeroes the others. */
struct wf_walk {
    struct wf_torch_file *file;
    struct wf_error *error;
    wf_visitor *visit; /* the visitor that dispatches on any value */

    wf_visitor *visit_any; /* that one, while another stands in for it */

    /* A dry walk adds nothing to the model, and only checks the limits. */
    bool is_dry;
    uint32_t keys;
    uint32_t tensors;

    /* An object of an unknown class is *searched* for tensors and keys. This is that search, or 0.
     */
    uint32_t search;
    uint32_t searches;
    uint64_t attribute_bytes; /* what the plain attributes of objects have cost so far */

    struct wf_buffer path;
    uint32_t labels; /* how many names the path has */
    uint32_t depth;
    const void *ancestors[WF_MAX_NESTING];

    struct wf_map notes_by_subject[WF_REMARK_COUNT];
    struct wf_note *notes;
    struct wf_note *last_note;
};

/* Visits the saved object, adds the warnings, and frees what the walk holds. */
bool wf_walk_run(struct wf_walk *walk, const struct wf_str *root);

/*
 * A container may be reached by many paths, so a tiny pickle can describe a huge tree. This counts
 * the walk's steps, and the bytes that it adds to the model, against a limit.
 */
bool wf_walk_charge(struct wf_walk *walk, uint64_t cost);

/* Visits a container's items one level down. A container within itself gets a warning instead. */
bool wf_walk_enter(struct wf_walk *walk, struct wf_py container, wf_visitor *visit_items);

/* Visits a value with its key added to the path. A key such as a tuple is written as "#place". */
bool wf_walk_child(struct wf_walk *walk, struct wf_py key, uint32_t place, struct wf_py value);
bool wf_walk_named(struct wf_walk *walk, const char *name, struct wf_py value);

/* These visit the items of a sequence by index, and those of a mapping by key. */
wf_visitor wf_walk_sequence, wf_walk_mapping;

/*
 * An object may hold anything, such as a data set, so its attributes have an allowance of their
 * own. This counts against it. Past it there is a warning, and this returns false.
 */
bool wf_walk_afford_attribute(struct wf_walk *walk, uint64_t cost);

/* Runs a visitor as a search, which visits all but the smallest containers only once. */
bool wf_walk_search(struct wf_walk *walk, struct wf_py object, wf_visitor *visit_parts);

/* These two concern the value at the walk's path. */
bool wf_walk_remark(struct wf_walk *walk, enum wf_remark remark, struct wf_str subject);
bool wf_walk_add_key(struct wf_walk *walk, struct wf_value value);

/* Counts a tensor and gives its name, which the model owns. A dry walk makes no tensor. */
bool wf_walk_name_tensor(struct wf_walk *walk, struct wf_str *name);

/* Lists a tensor. NULL means that making it failed, and the error is already set. */
static inline bool wf_walk_list(struct wf_walk *walk, struct wf_tensor *tensor)
{
    return tensor && wf_model_list_tensor(walk->file->model, tensor, walk->error);
}

static inline bool wf_walk_flaw(struct wf_walk *walk, const char *flaw)
{
    return wf_walk_remark(walk, WF_REMARK_FLAW, wf_str_of(flaw));
}

#endif
