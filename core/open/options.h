/* What the user may say about how a model is opened. */
#ifndef WF_OPEN_OPTIONS_H
#define WF_OPEN_OPTIONS_H

#include <stdbool.h>

enum wf_names {
    WF_NAMES_DEFAULT, /* as stored, but two models may be paired by any names */
    WF_NAMES_STORED,
    WF_NAMES_HF,
};

struct wf_open_options {
    bool single; /* only the named file: no sibling parts, no config */
    bool stored; /* leave the pieces of quantized checkpoints unassembled */
    enum wf_names names;
    const char *minus; /* the path of a model to subtract, or NULL */
};

#endif
