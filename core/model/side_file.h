/* Files beside a checkpoint that are kept open, to be read only if someone asks for them. */
#ifndef WF_SIDE_FILE_H
#define WF_SIDE_FILE_H

#include "core/io/source.h"

struct wf_side_file {
    const char *name;
    struct wf_source *source; /* NULL if it could not be opened */
    const char *why_not;      /* in that case */
    struct wf_side_file *next;
};

/* The source of that name in a list, or NULL. */
struct wf_source *wf_side_file_find(const struct wf_side_file *list, const char *name);

/* Fails if the file has changed. Unlike wf_source_check, that leaves the model readable. */
bool wf_side_file_check(struct wf_source *source, struct wf_error *error);

/* Gives the original bytes or fails, with the path in the error. */
bool wf_side_file_read(struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error);

#endif
