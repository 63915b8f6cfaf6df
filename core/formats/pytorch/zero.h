/*
 * One file of a DeepSpeed ZeRO checkpoint, as far as it tells where the weights are. Its pickle is
 * not flattened, because dotted keys would lose the order of the parameters, and every scalar one.
 */
#ifndef WF_PYTORCH_ZERO_H
#define WF_PYTORCH_ZERO_H

#include "core/io/store.h"
#include "core/model/model.h"

/* Unlisted tensors of the file's model. In a list of *shapes* they have only a name and a shape. */
struct wf_zero_list {
    struct wf_tensor **items;
    uint32_t count;
};

/* The content of *_model_states.pt. */
struct wf_zero_module {
    struct wf_zero_list state;   /* its state_dict(), where ZeRO-3 leaves the parameters empty */
    struct wf_zero_list buffers; /* those of `state` that are buffers */
    struct wf_zero_list *groups; /* the shapes of the trained parameters, in the vectors' order */
    uint32_t group_count;

    bool tells_frozen;          /* Stage 1 does not, nor a checkpoint that was to exclude them. */
    struct wf_zero_list frozen; /* shapes */
    struct wf_zero_list fragments; /* this rank's part of each */

    struct wf_zero_tie {
        struct wf_str alias, source;
    } * ties;
    uint32_t tie_count;
};

/* The content of *_optim_states.pt. */
struct wf_zero_partition {
    uint64_t stage;
    uint64_t ranks;
    struct wf_zero_list vectors; /* this rank's part of the flattened weights, by group */
    uint64_t *paddings;          /* the elements that follow each trained parameter, or NULL */
    uint32_t padding_count;
};

struct wf_zero_file {
    /* The caller sets these, and zeroes the others. */
    const char *path;
    enum wf_zero_role {
        WF_ZERO_PARTITION,
        WF_ZERO_MODULE,       /* of a further rank, with only its shapes and fragments */
        WF_ZERO_FIRST_MODULE, /* Its other values, such as the client's state, become keys. */
    } role;

    struct wf_model *model; /* It lists no tensor, and owns all that follows. */
    struct wf_str version;  /* of DeepSpeed */
    double step;            /* 0 if the file does not tell */
    struct wf_zero_module module;
    struct wf_zero_partition partition;
};

/* Refuses pipeline, tensor and expert parallelism. The caller closes `model` on success. */
bool wf_zero_file_load(struct wf_zero_file *file, struct wf_store *store, struct wf_error *error);

#endif
