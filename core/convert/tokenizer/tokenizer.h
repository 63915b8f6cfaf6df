/* Hugging Face's two files for a tokenizer, made from GGUF's keys. See docs/transformers.md. */
#ifndef WF_TOKENIZER_H
#define WF_TOKENIZER_H

#include "core/model/model.h"

/* Zeroed at first, and the caller's to free. */
struct wf_tokenizer_files {
    struct wf_buffer tokenizer; /* tokenizer.json */
    struct wf_buffer config;    /* tokenizer_config.json */
};

/*
 * Appends a line for each thing that the keys do not tell. Fails with the reason if there can be
 * no such files; the code is ENOMEM if memory ran out.
 */
bool wf_tokenizer_check(const struct wf_model *model, struct wf_buffer *assumed,
                        struct wf_error *error);

/* Writes the two files. It fails as wf_tokenizer_check does. */
bool wf_tokenizer_write(const struct wf_model *model, struct wf_tokenizer_files *files,
                        struct wf_error *error);

void wf_tokenizer_files_free(struct wf_tokenizer_files *files);

#endif
