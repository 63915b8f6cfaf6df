/*
 * Names of keys and tensors, made safe for paths, tables and terminals. See docs/reference/tree.md.
 */
#ifndef WF_NAME_H
#define WF_NAME_H

#include "core/base/base.h"

#define WF_NAME_MAX_BYTES 240

struct wf_name {
    struct wf_str stored; /* as the model has it */
    /* Set when the model is finished. Each is unique: a repeated name gets ~2, ~3 and so on. */
    struct wf_str unique; /* `stored`, for formats that can hold any bytes */
    const char *shown;    /* escaped */
};

struct wf_escaped {
    char text[WF_NAME_MAX_BYTES + 1];
};

struct wf_escaped wf_name_escape(struct wf_str name);

/* For a "%s" in a message. The text lives until the end of the enclosing full expression. */
#define WF_ESCAPED(name) (wf_name_escape(name).text)

/* What JSON calls it: the unique name, or the escaped one where that is not UTF-8. */
struct wf_str wf_name_for_json(const struct wf_name *name);

/* Natural order: runs of digits by value, the rest and ties by byte. */
int wf_name_compare(const char *a, const char *b);

#endif
