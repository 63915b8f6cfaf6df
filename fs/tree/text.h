/*
 * Files that are rendered from the header, a piece at a time, and never kept whole. The first look
 * at a long one renders it once to learn its size, and leaves bookmarks from which reads resume.
 */
#ifndef WF_TEXT_H
#define WF_TEXT_H

#include "fs/tree/file.h"

/* Where a renderer is. All zeros at the start of the file. */
struct wf_place {
    uint64_t step;
    uint64_t tally;       /* for a renderer that needs a running total */
    bool in_array;        /* for one that gives each element of an array as a piece */
    struct wf_array rest; /* the elements that are left */
};

/* Appends the piece at `place`, such as a line, and advances. Returns whether more may follow. */
typedef bool wf_render(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out);

struct wf_texts *wf_texts_new(void);
void wf_texts_free(struct wf_texts *texts);

bool wf_text_size(const struct wf_file *file, wf_render *render, uint64_t *bytes,
                  struct wf_error *error);

/* The same, kept in `known`: a short header would be rendered anew for each read of data. */
bool wf_header_size(const struct wf_file *file, wf_render *render, _Atomic uint64_t *known,
                    uint64_t *bytes, struct wf_error *error);

/* The range is within the text. */
bool wf_text_read(const struct wf_file *file, wf_render *render, const struct wf_read *read,
                  struct wf_error *error);

#endif
