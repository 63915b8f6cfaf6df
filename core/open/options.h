/* What the user may say about how a model is opened. */
#ifndef WF_OPEN_OPTIONS_H
#define WF_OPEN_OPTIONS_H

#include "core/base/buffer.h"
#include "core/ops/merged.h"

enum wf_names {
    WF_NAMES_DEFAULT, /* as stored, but two models may be paired by any names */
    WF_NAMES_STORED,
    WF_NAMES_HF,
};

/* A change to the model. steps.c has the order in which the kinds apply. */
struct wf_step {
    enum wf_step_kind {
        WF_STEP_UNDER,
        WF_STEP_CONFIG,
        WF_STEP_LORA,
        WF_STEP_MERGE,
        WF_STEP_MINUS,
        WF_STEP_IMATRIX,
        WF_STEP_TENSOR_TYPE,
        WF_STEP_QUANTIZE,
        WF_STEP_ONLY,
        WF_STEP_EXCLUDE,
        WF_STEP_SET,
        WF_STEP_SET_FILE,
        WF_STEP_UNSET,
    } kind;
    const char *value; /* as the user gave it: a path, a mix, KEY=VALUE and so on */
    double weight;     /* NaN for a model to merge that has the default */
};

struct wf_open_options {
    bool single;        /* only the named file: no sibling parts, no config */
    bool stored;        /* leave the pieces of quantized checkpoints unassembled */
    bool follow_links;  /* to side files and external data outside the model's folder */
    bool as_adapter;    /* it has the files beside it, even if it is named alone */
    bool with_settings; /* an ONNX model too has the config and tokenizer of its folder */
    enum wf_names names;
    enum wf_merge_method merge_method;
    double merge_density;
    struct wf_buffer steps; /* of struct wf_step, in the order that the user gave */
};

/* The step of that kind which follows `previous`, or with NULL the first. NULL past the last. */
static inline struct wf_step *wf_step_next(const struct wf_open_options *options,
                                           enum wf_step_kind kind, const struct wf_step *previous)
{
    struct wf_step *steps = (void *)options->steps.data;
    size_t count = options->steps.bytes / sizeof *steps;
    for (size_t i = previous ? (size_t)(previous - steps) + 1 : 0; i < count; i++)
        if (steps[i].kind == kind)
            return &steps[i];
    return NULL;
}

#define WF_EACH_STEP(step, options, kind)                                                          \
    for (struct wf_step * (step) = NULL; ((step) = wf_step_next(options, kind, step));)

#endif
