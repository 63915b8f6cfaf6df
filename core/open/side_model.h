/* A *side model* has the config, the side files and their keys of some model, and no tensors. */
#ifndef WF_SIDE_MODEL_H
#define WF_SIDE_MODEL_H

#include "core/open/open.h"

struct wf_side_model {
    struct wf_model *model;        /* It is finished, and has a config. */
    const char *quantization_file; /* NULL, or the file that says that its weights are quantized */
};

/* `path` is a folder, a file in it, or a GGUF. The caller closes the model. */
bool wf_side_model_open(struct wf_side_model *side, struct wf_context *context, const char *path,
                        const struct wf_open_options *options, struct wf_error *error);

#endif
