/* What is odd or wrong about a model that opened all the same. A zeroed struct has no warnings. */
#ifndef WF_WARNINGS_H
#define WF_WARNINGS_H

#include "core/base/buffer.h"
#include "core/base/error.h"

#define WF_ROTATED "its weights are in a rotated basis, which only its own runtime undoes"

struct wf_warnings {
    struct wf_buffer lines; /* each ends with a newline */
    /* A file holds tensor data that is not shown, so `weightfs diff` never calls the model equal.
     */
    bool is_incomplete;
    /* Its weights are stored rotated, so their distance from another model's says nothing. */
    bool is_rotated;
    /* Why the model cannot be converted as a whole, as for views/hf.*; NULL if it can. */
    const char *why_no_conversion;
    /* Why its tensors are only a part of the model, so that no view may pass for the whole. */
    const char *why_partial;
};

/* Adds the line "PATH: TEXT", made safe to print. */
void wf_warnings_add(struct wf_warnings *warnings, const char *path, const char *format,
                     va_list arguments) WF_PRINTF(3, 0);

/* Adds all that `other` says. Its reasons are borrowed. */
void wf_warnings_append(struct wf_warnings *warnings, const struct wf_warnings *other);

#endif
