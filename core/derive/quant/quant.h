/* Quantized checkpoints, which store one weight as several tensors. docs/quantized.md lists them.
 */
#ifndef WF_QUANT_H
#define WF_QUANT_H

#include "core/json/json.h"

/* A safetensors or PyTorch checkpoint whose shards are loaded, in a model that is not finished. */
struct wf_checkpoint {
    const char *folder;           /* NULL with -o single */
    const struct wf_json *config; /* config.json, or NULL */
    uint32_t first_tensor;        /* its tensors are model->tensors[first_tensor..] */
    const char *prefix;           /* "" or "unet.", already on their names */
    bool stored;                  /* only find out whether it is quantized */
};

/*
 * Presents each quantized weight under its ordinary name, and marks its pieces. What cannot be
 * assembled with certainty stays as stored, with a warning. `is_quantized` tells whether the
 * tensors or the config show any quantization. Fails only where memory or a file does.
 */
bool wf_quant_assemble(struct wf_model *model, const struct wf_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error);

#endif
