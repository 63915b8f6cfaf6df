/*
 * A PyTorch file holds a pickle and the bytes of some *storages*. In the pickle, each tensor is a
 * view of a storage. A container (archive.c or sequence.c) finds both, and flatten.c then makes
 * keys and tensors of them.
 */
#ifndef WF_PYTORCH_CHECKPOINT_H
#define WF_PYTORCH_CHECKPOINT_H

#include "core/base/map.h"
#include "core/formats/pytorch/element.h"
#include "core/formats/pytorch/pickle.h"
#include "core/io/member.h"
#include "core/model/model.h"

struct wf_torch_storage {
    struct wf_str key;
    const struct wf_torch_element *element; /* NULL if unknown */
    /* Its source is NULL until the container has located it. */
    struct wf_range data;
    struct wf_torch_storage *next;
};

struct wf_walk;

/* The caller sets the first three fields, and zeroes the others. */
struct wf_torch_file {
    struct wf_model *model;
    struct wf_source *source; /* the source that holds the pickle */
    /* NULL, or a reader of one kind of file, which visits the saved object: see walk.h. */
    bool (*visit_root)(struct wf_walk *walk, struct wf_py root);
    uint32_t version;
    bool big_endian;
    uint64_t expected_bytes; /* where the last storage ends, which may be past the file's end */
    uint64_t pickled_bytes;  /* the size of all its pickles so far */
    uint64_t unfolded_bytes; /* the cost of walking them: see wf_walk_charge */

    struct wf_imports imports; /* The caller ends them. */

    /* These belong to the pickle that is being loaded. */
    struct wf_pickle pickle;
    struct wf_torch_storage *storages;
    struct wf_map storages_by_key;
    struct wf_map arrays_by_address; /* the bytes of the numpy arrays that have been decoded */
};

/* Loads the container of torch before 1.6. archive.h has the newer one. */
bool wf_torch_load_sequence(struct wf_torch_file *file, struct wf_error *error);

/* Reads the saved object's pickle and lists its storages. Free the pickle even on failure. */
bool wf_torch_read_pickle(struct wf_torch_file *file, struct wf_stream *stream,
                          struct wf_error *error);
void wf_torch_free_pickle(struct wf_torch_file *file);

/* Finds the range of the file that a persistent id refers to. Returns false if there is none. */
bool wf_torch_find_storage(const struct wf_torch_file *file, struct wf_py id,
                           struct wf_torch_storage *storage);

/* Adds the saved object's keys and tensors, named by dotted paths that start with any `root`. */
bool wf_torch_flatten(struct wf_torch_file *file, const struct wf_str *root,
                      struct wf_error *error);

#endif
