/* What an adapter does to each tensor, whichever library wrote it. */
#ifndef WF_LORA_CHANGE_H
#define WF_LORA_CHANGE_H

#include "core/base/map.h"
#include "core/model/model.h"

#include <math.h>

/* A longer name is refused: no module has one, and patterns are matched against it. */
#define WF_MAX_TARGET_BYTES 400

/* The target becomes (whole or itself) + scale * (up x down, or addend), rescaled by magnitude. */
enum wf_role {
    WF_ROLE_DOWN, /* A */
    WF_ROLE_UP,   /* B */
    WF_ROLE_ALPHA,
    WF_ROLE_MAGNITUDE, /* DoRA's */
    WF_ROLE_ADDEND,    /* the bias of B */
    WF_ROLE_WHOLE,     /* a trained replacement */
    WF_ROLE_COPY,      /* the base's own tensor, as it was in training */
    WF_ROLE_TOKENS,    /* trained replacements for some of its rows */
    WF_ROLE_COUNT,
};

/* The shapes of A and of B, for a weight of [out, in] and the rank r. */
enum wf_layout {
    WF_LAYOUT_USUAL,       /* [r, in] and [out, r]; a convolution's kernel follows `in` */
    WF_LAYOUT_STACKED,     /* [experts, r, in] and [experts, out, r] */
    WF_LAYOUT_INTERLEAVED, /* [experts * r, in] and [out, r * experts], from PEFT */
    WF_LAYOUT_RANK_LAST,   /* [in, r] and [out, r], for the embeddings in GGUF */
    WF_LAYOUT_TRANSPOSED,  /* [in, r] and [r, out], from MLX */
};

struct wf_change {
    const char *target; /* as the adapter spells it, with .weight or .bias */
    const char *module; /* what PEFT's patterns are matched against; mostly without that ending */
    const struct wf_tensor *tensors[WF_ROLE_COUNT];
    enum wf_layout layout;
    uint64_t rank;    /* 0 without factors */
    uint64_t experts; /* 1 without any */
    double alpha;
    bool is_embedding;
    bool is_parameter;       /* it is one of PEFT's target_parameters */
    bool is_saved_module;    /* its whole tensor was trained as a copy, which nothing is tied to */
    bool is_from_extra_file; /* its whole tensor is not in the adapter's own file */
    const uint64_t *tokens;  /* the row for each of WF_ROLE_TOKENS */

    bool has_settings;     /* from a config, which the rest are */
    bool has_stated_alpha; /* and not a default one */
    bool is_matched;       /* by an earlier one of the patterns at hand */
    bool is_rank_stabilized;
    bool uses_dora;
    bool fan_in_fan_out;

    struct wf_change *next;
};

enum wf_library {
    WF_LIBRARY_TORCH, /* PEFT, diffusers, kohya and the like */
    WF_LIBRARY_GGUF,
    WF_LIBRARY_MLX,
};

struct wf_adapter {
    const struct wf_model *model;
    enum wf_library library;
    struct wf_change *changes;
    size_t count;
    struct wf_arena arena;
};

/* What multiplies the product or the addend. */
static inline double wf_change_scale(const struct wf_change *change)
{
    double rank = (double)change->rank;
    return change->alpha / (change->is_rank_stabilized ? sqrt(rank) : rank);
}

/* The tensor that takes the place of the base's, or NULL. */
static inline const struct wf_tensor *wf_change_whole(const struct wf_change *change)
{
    const struct wf_tensor *trained = change->tensors[WF_ROLE_WHOLE];
    return trained ? trained : change->tensors[WF_ROLE_COPY];
}

static inline const char *wf_adapter_path(const struct wf_adapter *adapter)
{
    return adapter->model->sources[0]->path;
}

#endif
