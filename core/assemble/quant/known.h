/* The settings of each scheme that are understood, or known to leave the weights as they are. */
#ifndef WF_QUANT_KNOWN_H
#define WF_QUANT_KNOWN_H

#include "core/assemble/patterns.h"

/* What one JSON object may hold. The strings are patterns for wf_matches. */
struct wf_known {
    const char *names;  /* with any value */
    const char *values; /* "name=value": with that value only */
    struct {
        const char *names;
        const struct wf_known *known;
    } objects[2]; /* members that hold further settings */
    const struct wf_known *also;
};

/* For `quantization_config` and the files that stand in for it. */
const struct wf_known *wf_known_of_method(struct wf_str method);

extern const struct wf_known wf_known_autoround;   /* its additions to other methods' configs */
extern const struct wf_known wf_known_bnb_state;   /* the tensor `quant_state` */
extern const struct wf_known wf_known_comfy_file;  /* the key `_quantization_metadata` */
extern const struct wf_known wf_known_comfy_layer; /* the tensor `comfy_quant` */
extern const struct wf_known wf_known_mlx;         /* `quantization` */
extern const struct wf_known wf_known_torchao_key; /* the key that has a weight's name */

#endif
