/* A whole model as one safetensors file of F32, BF16 or F16. Threads may share the struct. */
#ifndef WF_TREE_SAFETENSORS_H
#define WF_TREE_SAFETENSORS_H

#include "fs/tree/sections.h"

/* The `variant` of the file's kind is one of these. */
enum wf_precision {
    WF_AS_F32,
    WF_AS_BF16,
    WF_AS_F16,
    WF_PRECISIONS,
};

struct wf_safetensors {
    _Atomic uint64_t json_bytes[WF_PRECISIONS];
    struct wf_sections data[WF_PRECISIONS];
};

/*
 * Sets up a zeroed struct, which may not move afterwards. Fails with the reason if the model does
 * not fit the format, and with the code ENOMEM if memory ran out. Close it even if this fails.
 */
bool wf_safetensors_open(struct wf_safetensors *whole, const struct wf_model *model,
                         struct wf_common *common, struct wf_error *why);

void wf_safetensors_close(struct wf_safetensors *whole);

/* These implement the `size` and `read` of the file's kind. */
bool wf_safetensors_size(const struct wf_safetensors *whole, const struct wf_file *file,
                         uint64_t *bytes, struct wf_error *error);
bool wf_safetensors_read(const struct wf_safetensors *whole, const struct wf_file *file,
                         const struct wf_read *read, struct wf_error *error);

#endif
