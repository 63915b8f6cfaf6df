/*
 * A model's *settings* are what decides its outputs besides its tensors: the config, the tokenizer
 * and the chat template. They are compared by meaning, in the terms of Hugging Face's files.
 */
#ifndef WF_COMPARE_SETTINGS_H
#define WF_COMPARE_SETTINGS_H

#include "core/compare/changes.h"
#include "core/ops/read.h"

/* Set the first two fields and zero the rest. What is read is kept for the next comparison. */
struct wf_model_settings {
    const struct wf_model *model;
    struct wf_decoder decoder;
    struct wf_tokenizer *tokenizer;
};

/* Adds what differs to `changes`, and to `doubts` a line for each thing that could not be read. */
bool wf_compare_settings(struct wf_model_settings *a, struct wf_model_settings *b,
                         struct wf_changes *changes, struct wf_buffer *doubts,
                         struct wf_error *error);

void wf_model_settings_free(struct wf_model_settings *settings);

#endif
