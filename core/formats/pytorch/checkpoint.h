/*
 * A PyTorch file is a pickle, in which tensors are views of storages, and those storages' bytes.
 * A container (archive.c, sequence.c) finds both; flatten.c then makes keys and tensors of them.
 */
#ifndef WF_PYTORCH_CHECKPOINT_H
#define WF_PYTORCH_CHECKPOINT_H

#include "core/base/map.h"
#include "core/formats/pytorch/element.h"
#include "core/formats/pytorch/pickle.h"
#include "core/io/zip.h"
#include "core/model/model.h"

struct wf_torch_storage {
    struct wf_str key;
    const struct wf_torch_element *element; /* NULL if unknown */
    uint64_t bytes;
    uint64_t offset; /* in the file; 0 until the container finds it */
    struct wf_torch_storage *next;
};

struct wf_torch_file {
    struct wf_model *model;
    struct wf_source *source;
    uint32_t version;
    bool big_endian;
    uint64_t expected_bytes; /* where the last storage ends, if that may be past the end */
    struct wf_pickle pickle;
    struct wf_torch_storage *storages;
    struct wf_map storages_by_key;
};

bool wf_torch_is_archive(const struct wf_zip *zip);

/* The containers. Each calls wf_torch_read_pickle, and gives the storages their offsets. */
bool wf_torch_read_archive(struct wf_torch_file *file, struct wf_zip *zip, struct wf_error *error);
bool wf_torch_read_sequence(struct wf_torch_file *file, struct wf_error *error);

/* Reads the pickle of the saved object, and lists the storages that it names. */
bool wf_torch_read_pickle(struct wf_torch_file *file, struct wf_stream *stream,
                          struct wf_error *error);

/* The part of the file that a persistent id stands for. False if there is none. */
bool wf_torch_find_storage(const struct wf_torch_file *file, struct wf_py id,
                           struct wf_torch_storage *storage);

bool wf_torch_flatten(struct wf_torch_file *file, struct wf_error *error);

#endif
