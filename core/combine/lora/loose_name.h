/*
 * A tensor's loose name is what its usual spellings have in common. Its dots are underscores, as
 * kohya has them, and a bare parameter ends in _weight. It lacks the wrappers and components that
 * come first, but for the number of a further text encoder. And a UNet's modules have diffusers'
 * names, not Stability's.
 */
#ifndef WF_LORA_LOOSE_NAME_H
#define WF_LORA_LOOSE_NAME_H

#include "core/combine/lora/change.h"

/* What loose names depend on in a model. */
struct wf_loosening {
    unsigned layers_per_block; /* of a UNet */
    char wrapper[64];          /* a class with a head has the rest under its model_type, mostly */
};

struct wf_loosening wf_loosening_of(const struct wf_model *model);

/* The text has room for what the synonyms and a block's name may add. */
struct wf_loose_name {
    char text[2 * WF_MAX_TARGET_BYTES];
};

/* `name` has at most WF_MAX_TARGET_BYTES, and no NUL. The result lies in `loose`. */
struct wf_str wf_loosen(const struct wf_loosening *loosening, struct wf_str name,
                        struct wf_loose_name *loose);

#endif
