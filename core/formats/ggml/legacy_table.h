/*
 * Tables of ggml's containers before GGUF. A file holds a magic, a version in some containers, the
 * fields of its model's family, and then tensor records up to its end. It does not name the family.
 */
#ifndef WF_LEGACY_TABLE_H
#define WF_LEGACY_TABLE_H

#include "core/base/base.h"

#define WF_LEGACY_MAX_FIELDS 24

/* Each family is in one group, and a container may hold the families of some groups. */
enum wf_legacy_group {
    WF_LEGACY_TEXT = 1 << 0,
    WF_LEGACY_AUDIO_IMAGE = 1 << 1,
    WF_LEGACY_ADAPTER = 1 << 2,
};

struct wf_legacy_container {
    const char *name;
    const char *magic;             /* as it is on disk */
    uint32_t version;              /* 0 if the container has no version field */
    bool has_scores;               /* An f32 follows each token. */
    uint32_t alignment;            /* of each tensor's data in the file */
    uint32_t quantization_version; /* the default, if ftype states none */
    unsigned groups;
};

/* Numbers are 32 bits wide. A field's *references* are earlier fields that it depends on. */
enum wf_legacy_kind {
    WF_FIELD_END,
    WF_FIELD_INT,       /* not negative */
    WF_FIELD_FLAG,      /* 0 or 1 */
    WF_FIELD_FTYPE,     /* 1000 x quantization version + the main dtype's code */
    WF_FIELD_AGAIN,     /* a repetition of the reference */
    WF_FIELD_HEADS,     /* an INT, expected to divide the reference */
    WF_FIELD_HEAD_SIZE, /* an INT, expected to be the first reference divided by the second */
    WF_FIELD_FLOAT,
    WF_FIELD_TEXT,   /* a length and bytes */
    WF_FIELD_INTS,   /* as many as the product of the references */
    WF_FIELD_FLOATS, /* likewise */
    WF_FIELD_LAYERS, /* three INTs for each layer, which the reference counts */

    WF_FIELD_TOKENS,         /* as many TEXTs as the reference, with the container's scores */
    WF_FIELD_SCORED_TOKENS,  /* with scores in any container */
    WF_FIELD_COUNTED_TOKENS, /* after a count of their own */
    WF_FIELD_GPT4ALL_TOKENS, /* 32000, where the reference says 32001 */
};

struct wf_legacy_field {
    enum wf_legacy_kind kind;
    const char *key; /* NULL if the field is not shown as a key */
    const char *references[2];
};

struct wf_legacy_family {
    const char *architecture;
    enum wf_legacy_group group;
    const char *typical_prefix; /* Tensor names start so. It tells equally long headers apart. */
    struct wf_legacy_field fields[WF_LEGACY_MAX_FIELDS];
};

/* These return NULL past the last row. Of families that fit equally well, the first wins. */
const struct wf_legacy_container *wf_legacy_container_at(size_t index);
const struct wf_legacy_family *wf_legacy_family_at(size_t index);

#endif
