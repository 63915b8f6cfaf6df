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
    WF_ROLE_COUNT,
};

struct wf_change {
    const char *target; /* as the adapter spells it, with .weight or .bias */
    const char *module; /* without that */
    const struct wf_tensor *tensors[WF_ROLE_COUNT];
    uint64_t rank; /* 0 without factors */
    double alpha;
    bool is_embedding;

    bool has_settings;  /* from a config, which the rest are */
    bool has_own_alpha; /* by a pattern */
    bool is_rank_stabilized;
    bool uses_dora;
    bool fan_in_fan_out;

    struct wf_change *next;
};

struct wf_adapter {
    const struct wf_model *model;
    bool is_gguf;
    struct wf_change *changes;
    struct wf_map by_target;
    struct wf_arena arena;
};

/* What multiplies the product or the addend. */
static inline double wf_change_scale(const struct wf_change *change)
{
    double rank = (double)change->rank;
    return change->alpha / (change->is_rank_stabilized ? sqrt(rank) : rank);
}

#endif
