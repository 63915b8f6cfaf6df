/* What the user may say about how a model is opened. */
#ifndef WF_OPEN_OPTIONS_H
#define WF_OPEN_OPTIONS_H

#include <stdbool.h>

struct wf_open_options {
    bool single; /* only the named file: no sibling parts, no config */
    bool stored; /* leave the pieces of quantized checkpoints unassembled */
};

#endif
