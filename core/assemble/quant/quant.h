/*
 * Quantized checkpoints, which store a weight as several tensors. docs/reference/quantized.md lists
 * them.
 */
#ifndef WF_QUANT_H
#define WF_QUANT_H

#include "core/json/file.h"

/* What follows the name of a module in that of its scale, if the scale comes from X_map.pt. */
#define WF_FP8_MAP_SUFFIX ".fp8_scale"

/* What assembling needs to know besides the model's tensors. */
struct wf_quant_checkpoint {
    struct wf_side_files side_files; /* its `notes` get the warnings about those files */
    const struct wf_json *config;    /* config.json, or NULL */
    const char *prefix;              /* "" or "unet.", already on the names */
    bool stored;                     /* only find out whether it is quantized */
    bool has_scaled_fp8;             /* its file name says that its FP8 is no plain cast */
    bool is_joined;                  /* from its ranks' slices, of which keys may still speak */
};

/*
 * Presents each quantized weight under its ordinary name, and marks its pieces. A weight that
 * cannot be assembled with certainty has no f32. `is_quantized` tells whether the config and the
 * other side files bear on the tensors. Fails only where memory or a file does.
 */
bool wf_quant_assemble(struct wf_model *model, const struct wf_quant_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error);

/*
 * An Ollama blob may name one type for all its weights. Before `shard` is added to the earlier ones
 * in `model`, this gives each of its weights a key with that type.
 */
bool wf_quant_prepare_shard(struct wf_model *shard, const struct wf_model *model,
                            struct wf_error *error);

#endif
