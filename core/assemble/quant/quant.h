/* Quantized checkpoints, which store a weight as several tensors. docs/quantized.md lists them. */
#ifndef WF_QUANT_H
#define WF_QUANT_H

#include "core/json/file.h"

/* What assembling needs to know besides the model's tensors. */
struct wf_checkpoint {
    struct wf_side_files side_files; /* its `notes` get the warnings about quantization too */
    const struct wf_json *config;    /* config.json, or NULL */
    const char *prefix;              /* "" or "unet.", already on the names */
    bool stored;                     /* only find out whether it is quantized */
};

/*
 * Presents each quantized weight under its ordinary name, and marks its pieces. What cannot be
 * assembled with certainty stays as stored, and all that is not understood gets a warning.
 * `is_quantized` tells whether the tensors or the config show any quantization. Fails only where
 * memory or a file does.
 */
bool wf_quant_assemble(struct wf_model *model, const struct wf_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error);

/*
 * An Ollama blob may name one type for all its weights. Before `shard` is added to the earlier ones
 * in `model`, this gives each of its weights a key with that type.
 */
bool wf_quant_prepare_shard(struct wf_model *shard, const struct wf_model *model,
                            struct wf_error *error);

#endif
