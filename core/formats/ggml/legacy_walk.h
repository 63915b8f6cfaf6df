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
    WF_LEGACY_MISFIT,     /* a field cannot be what the family says */
    WF_LEGACY_OVER_LIMIT, /* the header or the vocabulary is too large */
    WF_LEGACY_HEADER_CUT,
    WF_LEGACY_JUNK,    /* what follows is no tensor record */
    WF_LEGACY_UNSIZED, /* a record's type and shape settle no size, so the next cannot be found */
    WF_LEGACY_CUT,     /* the file ends inside a record */
    WF_LEGACY_WHOLE,
};

struct wf_legacy_fit {
    enum wf_legacy_end end;
    uint32_t tokens;
    uint32_t records;
    bool has_readable_name;
    bool has_typical_name;
    bool has_odd_heads;
    unsigned agreements; /* of fields with earlier ones */
};

struct wf_legacy_walk {
    struct wf_source *source;
    const struct wf_legacy_container *container;
    const struct wf_legacy_family *family;
    struct wf_model *model;

    struct wf_stream *stream;
    uint32_t numbers[WF_LEGACY_MAX_FIELDS]; /* the value of each field that has one */
    uint32_t quantization_version;
    struct wf_legacy_fit fit;
};

/*
 * Each goes on while `fit.end` is WF_LEGACY_WHOLE. A poor fit is no failure: they fail only where
 * the model cannot take what was found, or there are too many tensors.
 */
bool wf_legacy_walk_fields(struct wf_legacy_walk *walk, struct wf_error *error);
bool wf_legacy_walk_records(struct wf_legacy_walk *walk, struct wf_error *error);

/* The value of the field with that key, or 0. */
uint32_t wf_legacy_number(const struct wf_legacy_walk *walk, const char *key);

#endif
