/*
 * Text files that are rendered from the header a fragment at a time, and never kept whole. A long
 * text is rendered once to learn its size, which leaves bookmarks from which later reads resume.
 */
#ifndef WF_TEXT_H
#define WF_TEXT_H

#include "fs/tree/file.h"

/* A renderer's position in its text. It is all zeros at the start. */
struct wf_place {
    uint64_t step;
    uint64_t tally;       /* for a renderer that needs a running total */
    bool in_array;        /* for a renderer that makes a fragment of each array element */
    struct wf_array rest; /* the elements that are left */
};

/* Appends the fragment at `place`, such as a line, and advances. Returns false at the end. */
typedef bool wf_render(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out);

struct wf_texts *wf_texts_new(void);
void wf_texts_free(struct wf_texts *texts);

bool wf_text_size(const struct wf_file *file, wf_render *render, uint64_t *bytes,
                  struct wf_error *error);

/* Caches the size in `known`. Otherwise each read of data would render a short header again. */
bool wf_header_size(const struct wf_file *file, wf_render *render, _Atomic uint64_t *known,
                    uint64_t *bytes, struct wf_error *error);

/* The range must be within the text. */
bool wf_text_read(const struct wf_file *file, wf_render *render, const struct wf_read *read,
                  struct wf_error *error);

#endif
