/* A container format. A new one is a file that defines this struct, and a row in format.c. */
#ifndef WF_FORMAT_H
#define WF_FORMAT_H

#include "core/open/open.h"

/* How much of a file's start `recognizes` sees, if the file is that long. */
#define WF_FORMAT_HEAD_BYTES 512

struct wf_format {
    /* Whether a file that starts so is meant as this format, though it may be damaged. */
    bool (*recognizes)(struct wf_str head, uint64_t file_bytes);

    /*
     * Adds the file's keys and tensors to the model, and sets the model's format, version and byte
     * order. It is called once for each shard. The caller puts the file's path before an error.
     */
    bool (*load)(struct wf_model *model, struct wf_source *source,
                 const struct wf_open_options *options, struct wf_error *error);
};

extern const struct wf_format wf_format_gguf;
extern const struct wf_format wf_format_legacy;
extern const struct wf_format wf_format_pytorch;
extern const struct wf_format wf_format_safetensors;

/* Whether files of this format are shards with a Hugging Face config, unlike those of ggml. */
bool wf_format_is_checkpoint(const struct wf_format *format);

/* Reads the start of a file into `bytes`, and points `head` at it. */
bool wf_format_read_head(const struct wf_source *source, char bytes[WF_FORMAT_HEAD_BYTES],
                         struct wf_str *head, struct wf_error *error);

struct wf_probe {
    const struct wf_format *format; /* NULL if none recognizes the file */
    struct wf_str head;
    char storage[WF_FORMAT_HEAD_BYTES];
};

/* Looks at the start of a file. An error names the path. */
bool wf_format_probe(const char *path, struct wf_probe *probe, struct wf_error *error);

/* The format of an open file, or NULL with an error that says what the file is instead. */
const struct wf_format *wf_format_of(const struct wf_source *source, struct wf_error *error);

#endif
