/*
 * A PyTorch file is a pickle, in which tensors are views of storages, and those storages' bytes.
 * A container (archive.c, sequence.c) finds both; flatten.c then makes keys and tensors of them.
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
    struct wf_range data;                   /* without a source until the container finds it */
    struct wf_torch_storage *next;
};

/* Zero all but the first two fields. */
struct wf_torch_file {
    struct wf_model *model;
    struct wf_source *source; /* in which the pickle lies */
    uint32_t version;
    bool big_endian;
    uint64_t expected_bytes; /* where the last storage ends, if that may be past the end */
    uint64_t pickled_bytes;  /* of all its pickles so far */
    uint64_t unfolded_bytes; /* what walking those has cost: see walk.h */

    /* Of the pickle at hand. */
    struct wf_pickle pickle;
    struct wf_torch_storage *storages;
    struct wf_map storages_by_key;
    struct wf_map arrays_by_address; /* the bytes of numpy arrays, once they were decoded */
};

/* The container before torch 1.6. archive.h has the other. */
bool wf_torch_load_sequence(struct wf_torch_file *file, struct wf_error *error);

/* Reads the pickle of the saved object, and lists the storages that it names. Free it either way.
 */
bool wf_torch_read_pickle(struct wf_torch_file *file, struct wf_stream *stream,
                          struct wf_error *error);
void wf_torch_free_pickle(struct wf_torch_file *file);

/* The part of the file that a persistent id stands for. False if there is none. */
bool wf_torch_find_storage(const struct wf_torch_file *file, struct wf_py id,
                           struct wf_torch_storage *storage);

#endif
