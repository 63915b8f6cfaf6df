/*
 * One walk through a legacy file, on the assumption that it is of one family. With no model it is a
 * trial, which allocates nothing and only notes how well the family fits.
 */
#ifndef WF_LEGACY_WALK_H
#define WF_LEGACY_WALK_H

#include "core/formats/ggml/legacy_table.h"
#include "core/io/stream.h"
#include "core/model/model.h"

/* Why a walk stopped, from the worst fit to the best. */
enum wf_legacy_end {
    WF_LEGACY_MISFIT,     /* A field has a value that is impossible for the family. */
    WF_LEGACY_OVER_LIMIT, /* The header or the vocabulary is too large. */
    WF_LEGACY_HEADER_CUT,
    WF_LEGACY_JUNK,    /* What follows is not a tensor record. */
    WF_LEGACY_UNSIZED, /* A record's size is unknown, so the next one cannot be found. */
    WF_LEGACY_CUT,     /* The file ends inside a record. */
    WF_LEGACY_WHOLE,
};

struct wf_legacy_fit {
    enum wf_legacy_end end;
    uint32_t tokens;
    uint32_t records;
    bool has_readable_name;
    bool has_typical_name;
    bool has_odd_heads;
    unsigned agreements; /* how many fields match what earlier ones predict */
};

struct wf_legacy_walk {
    struct wf_source *source;
    const struct wf_legacy_container *container;
    const struct wf_legacy_family *family;
    struct wf_model *model;

    struct wf_stream *stream;
    uint32_t numbers[WF_LEGACY_MAX_FIELDS]; /* the value of each numeric field */
    uint32_t quantization_version;
    struct wf_legacy_fit fit;
};

/*
 * These read on while `fit.end` is WF_LEGACY_WHOLE. A poor fit is not a failure: they fail only if
 * something cannot be added to the model, or if there are too many tensors.
 */
bool wf_legacy_walk_fields(struct wf_legacy_walk *walk, struct wf_error *error);
bool wf_legacy_walk_records(struct wf_legacy_walk *walk, struct wf_error *error);

#endif
