/* What the code of a file in the tree works with: the file itself, and a read of it. */
#ifndef WF_FILE_H
#define WF_FILE_H

#include "core/analysis/pass.h"
#include "core/model/model.h"

/* What reading a file costs, from which the mount chooses how to serve it. */
enum wf_cost {
    WF_COST_TEXT, /* made from the header, so it never waits for a disk */
    WF_COST_BULK, /* made from tensor data, at the cost of the range */
    WF_COST_PASS, /* needs a pass over a whole tensor first */
    WF_COST_ROWS, /* needs a pass for each row that is read */
};

/* What all the files of a tree have in common. */
struct wf_common {
    struct wf_buffer warnings; /* the model's, then those about absent views */
    struct wf_texts *texts;
    struct wf_pass_group passes;
};

struct wf_file {
    const struct wf_model *model;
    struct wf_common *common;
    void *state;      /* that of its kind, or NULL */
    unsigned variant; /* the same */
    uint32_t item;    /* which key or tensor it is about; else 0 */
    bool is_listed;   /* its size is wanted only if it is cheap; else fail with EAGAIN */
};

static inline const struct wf_tensor *wf_file_tensor(const struct wf_file *file)
{
    return file->model->tensors[file->item];
}

/* The `exists` and `check` of a file that is made from its tensor's f32. */
bool wf_file_has_f32(const struct wf_file *file);
bool wf_file_check_f32(const struct wf_file *file, const struct wf_decoder *decoder,
                       struct wf_error *error);

/* While the tree is being opened: adds a warning that there is no views/`name`, and why. */
void wf_file_warn_absent(const struct wf_file *file, const char *name, struct wf_error *why);

/* A range of a file, and where its bytes go. */
struct wf_read {
    uint64_t offset;
    size_t bytes;
    char *out;
    const struct wf_decoder *decoder;
};

/*
 * Splits off what `read` wants of the next `bytes` bytes of a file, which may be nothing. Offsets
 * in the rest then count from the end of those bytes.
 */
struct wf_read wf_read_take(struct wf_read *read, uint64_t bytes);

/* The same, answered from memory. */
void wf_read_take_from(struct wf_read *read, const void *data, size_t bytes);

/* The same, from a buffer, which it frees. Fails if that ran out of memory. */
bool wf_read_take_rendered(struct wf_read *read, struct wf_buffer *text, struct wf_error *error);

/* The same, answered with one repeated byte. */
void wf_read_take_filler(struct wf_read *read, char filler, uint64_t bytes);

/* For a file's size: the length of a buffer, which it frees. Fails as wf_read_take_rendered. */
bool wf_rendered_bytes(struct wf_buffer *text, uint64_t *bytes, struct wf_error *error);

#endif
