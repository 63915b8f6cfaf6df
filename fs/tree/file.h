/* The arguments that a kind's functions get: a file of the tree, and a read of that file. */
#ifndef WF_FILE_H
#define WF_FILE_H

#include "core/analysis/pass.h"
#include "core/model/model.h"

/*
 * The cost of reading a file, which the mount uses to choose how to serve it. A pass is a
 * computation over all of a tensor, such as its checksum, that runs on the context's threads.
 */
enum wf_cost {
    WF_COST_TEXT, /* made from the header, so it never waits for a disk */
    WF_COST_BULK, /* made from tensor data, in time that grows with the range */
    WF_COST_PASS, /* needs a pass over a whole tensor first */
    WF_COST_ROWS, /* needs a pass for each row that is read */
};

/* The state that all files of a tree share. */
struct wf_common {
    struct wf_buffer warnings; /* the model's warnings, then those about absent views */
    struct wf_texts *texts;
    struct wf_pass_group passes;
};

struct wf_file {
    const struct wf_model *model;
    struct wf_common *common;
    void *state;      /* its kind's state, or NULL */
    unsigned variant; /* its kind's variant */
    uint32_t item;    /* the index of its key or tensor, or 0 if it has none */
    bool is_listed;   /* for a listing: `size` fails with EAGAIN if it would be costly */
};

static inline const struct wf_tensor *wf_file_tensor(const struct wf_file *file)
{
    return file->model->tensors[file->item];
}

/* The `exists` and `check` of a file that is made from its tensor's f32. */
bool wf_file_has_f32(const struct wf_file *file);
bool wf_file_check_f32(const struct wf_file *file, const struct wf_decoder *decoder,
                       struct wf_error *error);

/* The `check` of a file that needs a pass over that f32. */
bool wf_file_check_pass(const struct wf_file *file, const struct wf_decoder *decoder,
                        struct wf_error *error);

/* Warns that views/`name` is absent, and why. Call it only while the tree is being opened. */
void wf_file_warn_absent(const struct wf_file *file, const char *name, struct wf_error *why);

/* A range of a file, and where its bytes go. */
struct wf_read {
    uint64_t offset;
    size_t bytes;
    char *out;
    const struct wf_decoder *decoder;
};

/*
 * These calls serve a file part by part. This one returns the overlap of `read` with the next part,
 * which is `bytes` long. It leaves the remainder in `read`, relative to the end of that part.
 */
struct wf_read wf_read_take(struct wf_read *read, uint64_t bytes);

/* Serves the next part from memory. */
void wf_read_take_from(struct wf_read *read, const void *data, size_t bytes);

/* Serves the next part from a buffer, and frees it. Fails if the buffer ran out of memory. */
bool wf_read_take_rendered(struct wf_read *read, struct wf_buffer *text, struct wf_error *error);

/* Serves the next part as one repeated byte. */
void wf_read_take_filler(struct wf_read *read, char filler, uint64_t bytes);

/* Gives the length of a buffer, and frees it. Fails if the buffer ran out of memory. */
bool wf_rendered_bytes(struct wf_buffer *text, uint64_t *bytes, struct wf_error *error);

#endif
