/* What the user may say about how a model is opened. */
#ifndef WF_OPEN_OPTIONS_H
#define WF_OPEN_OPTIONS_H

#include "core/combine/lora/lora.h"

enum wf_names {
    WF_NAMES_DEFAULT, /* as stored, but two models may be paired by any names */
    WF_NAMES_STORED,
    WF_NAMES_HF,
};

struct wf_open_options {
    bool single;     /* only the named file: no sibling parts, no config */
    bool stored;     /* leave the pieces of quantized checkpoints unassembled */
    bool as_adapter; /* adapter_model.* has its config, even if it is named alone */
    enum wf_names names;
    struct wf_lora_option {
        const char *path;
        double scale;
    } loras[WF_MAX_ADAPTERS];
    size_t lora_count;
    const char *minus; /* the path of a model to subtract, or NULL */
};

#endif
