/* What is odd or wrong about a model that opened all the same. A zeroed struct has no warnings. */
#ifndef WF_WARNINGS_H
#define WF_WARNINGS_H

#include "core/base/buffer.h"
#include "core/base/error.h"

#define WF_ROTATED "its weights are in a rotated basis, which only its own runtime undoes"

/* A reason against treating a model as a whole. Both strings are borrowed. */
struct wf_obstacle {
    enum wf_obstacle_kind { /* Each stands for the field below of that name. */
        WF_INCOMPLETE,
        WF_NO_CONVERSION,
        WF_PARTIAL,
    } kind;
    struct wf_str name; /* of the tensor, module or component that it concerns; empty for all */
    const char *why;    /* NULL for WF_INCOMPLETE */
};

struct wf_warnings {
    struct wf_buffer lines; /* each ends with a newline */
    /* A file holds tensor data that is not shown, so `weightfs diff` never calls the model equal.
     */
    bool is_incomplete;
    /* Its weights are stored rotated, so their distance from another model's says nothing. */
    bool is_rotated;
    bool lacks_keys; /* A value that would have been a key was skipped. */
    /* Why the model cannot be converted as a whole, as for views/hf.*; NULL if it can. */
    const char *why_no_conversion;
    /* Why its tensors are only a part of the model, so that no view may pass for the whole. */
    const char *why_partial;
    struct wf_buffer obstacles; /* Those two and `is_incomplete` sum these up. */
};

/* Adds the line "PATH: TEXT", made safe to print. */
void wf_warnings_add(struct wf_warnings *warnings, const char *path, const char *format,
                     va_list arguments) WF_PRINTF(3, 0);

void wf_warnings_add_obstacle(struct wf_warnings *warnings, enum wf_obstacle_kind kind,
                              struct wf_str name, const char *why);

#define WF_EACH_OBSTACLE(each, warnings)                                                           \
    for (struct wf_obstacle * (each) = (void *)(warnings)->obstacles.data;                         \
         (each) && (char *)(each) < (warnings)->obstacles.data + (warnings)->obstacles.bytes;      \
         (each)++)

void wf_warnings_drop(struct wf_warnings *warnings, enum wf_obstacle_kind kind);

/* Drops the obstacles that concern no tensor whose name starts with `prefix`. */
void wf_warnings_narrow(struct wf_warnings *warnings, const char *prefix);

/* Adds all that `other` says. */
void wf_warnings_append(struct wf_warnings *warnings, const struct wf_warnings *other);

#endif
