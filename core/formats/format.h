/* A container format. A new one is a file that defines this struct, and a row in formats.c. */
#ifndef WF_FORMAT_H
#define WF_FORMAT_H

#include "core/io/zip.h"
#include "core/model/model.h"

/* How much of a file's start `recognizes` sees, if the file is that long. */
#define WF_FORMAT_HEAD_BYTES 512

/*
 * A loader gets a new model that has one source. It adds the keys and tensors of that file, and
 * sets the format, version and byte order. The caller puts the file's path before an error.
 */
struct wf_format {
    const char *title;

    /* Whether a file that starts so is meant as this format, though it may be damaged. */
    bool (*recognizes)(struct wf_str head);
    bool (*load)(struct wf_model *model, struct wf_source *source, struct wf_error *error);

    /* The same for a format that is a zip. Either pair may be NULL. */
    bool (*recognizes_zip)(const struct wf_zip *zip);
    bool (*load_zip)(struct wf_model *model, struct wf_zip *zip, struct wf_error *error);

    /* What follows is for finding the files of a model, and never decides a format. */
    const char *extensions[5];
    unsigned preference;  /* where a folder has one model in several formats, the highest wins */
    bool is_checkpoint;   /* it may have shards, an index and a Hugging Face config */
    bool needs_extension; /* other things start alike, so in a folder its name must fit too */
    /*
     * Such files often lie beside a model, as its export or its data. A folder stands for one only
     * if no other format has weights there, and only by its last extension.
     */
    bool is_fallback;
};

#endif
