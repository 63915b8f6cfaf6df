/*
 * A file format.
 *
 * To add one, define this struct in a new file, add a row to formats.c, and delete any row of
 * impostor.c that refuses it. Give it seeds and a target in tests/fuzz/. Another family of legacy
 * ggml files is only a row in ggml/legacy_table.c.
 */
#ifndef WF_FORMAT_H
#define WF_FORMAT_H

#include "core/io/zip.h"
#include "core/model/model.h"

/* `recognizes` sees this many bytes of a file's start, or all of a shorter file. */
#define WF_FORMAT_HEAD_BYTES 512

/*
 * A loader gets a new model that has one source. It adds the keys and tensors of that file, and
 * sets the format, version and byte order. The caller puts the file's path before an error.
 */
struct wf_format {
    const char *title;

    /* `recognizes` tells from the first bytes whether a file, even a damaged one, is ours. */
    bool (*recognizes)(struct wf_str head);
    bool (*load)(struct wf_model *model, struct wf_source *source, struct wf_error *error);

    /* These two do the same for a format that is a zip. Either pair may be NULL. */
    bool (*recognizes_zip)(const struct wf_zip *zip);
    bool (*load_zip)(struct wf_model *model, struct wf_zip *zip, struct wf_error *error);

    /* The remaining fields help to find a model's files. Only content decides a file's format. */
    const char *extensions[5];
    unsigned preference;  /* If a folder has one model in several formats, the highest wins. */
    bool is_checkpoint;   /* It may have shards, an index and a Hugging Face config. */
    bool needs_extension; /* Other files start alike, so in a folder the extension must fit. */
    /*
     * Files of a *fallback* format often lie beside a model, as its export or its data. In a
     * folder, one is chosen only if no other format has weights there, and only by its last
     * extension.
     */
    bool is_fallback;
};

#endif
