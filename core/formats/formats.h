/* Recognizing a file's format, and loading the file. */
#ifndef WF_FORMATS_H
#define WF_FORMATS_H

#include "core/formats/format.h"
#include "core/io/store.h"

/* These return the format with that extension, or NULL. Only the second finds fallbacks. */
const struct wf_format *wf_format_of_extension(struct wf_str word);
const struct wf_format *wf_format_of_fallback_extension(const char *word);

struct wf_probe {
    const struct wf_format *format; /* NULL if it is unknown; one value serves for all zips */
    struct wf_str head;
    char storage[WF_FORMAT_HEAD_BYTES];
};

/* Recognizes a file by its first bytes. The errors of these three calls name the path. */
bool wf_format_probe(struct wf_store *store, const char *path, struct wf_probe *probe,
                     struct wf_error *error);

/* Fails with an error that says what a file in no known format seems to be. */
bool wf_format_refuse(const char *path, struct wf_str head, struct wf_error *error);

/* Returns the unfinished model of one file, or NULL. Sets `format` as wf_format_probe would. */
struct wf_model *wf_format_load(struct wf_store *store, const char *path,
                                const struct wf_format **format, struct wf_error *error);

#endif
