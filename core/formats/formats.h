/* The table of formats: which one a file is in, and loading it. */
#ifndef WF_FORMATS_H
#define WF_FORMATS_H

#include "core/formats/format.h"
#include "core/io/store.h"

/* The format whose files end in that word, or NULL: among the others, and among the fallbacks. */
const struct wf_format *wf_format_of_extension(struct wf_str word);
const struct wf_format *wf_format_of_fallback_extension(const char *word);

struct wf_probe {
    const struct wf_format *format; /* NULL if none recognizes the file; all zips share one */
    struct wf_str head;
    char storage[WF_FORMAT_HEAD_BYTES];
};

/* The errors of these three name the path. This one looks at the start of a file. */
bool wf_format_probe(struct wf_store *store, const char *path, struct wf_probe *probe,
                     struct wf_error *error);

/* Says what a file that is no model is instead. */
bool wf_format_refuse(const char *path, struct wf_str head, struct wf_error *error);

/* The unfinished model of one file, or NULL. `format` becomes that of the probe. */
struct wf_model *wf_format_load(struct wf_store *store, const char *path,
                                const struct wf_format **format, struct wf_error *error);

#endif
