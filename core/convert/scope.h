/* The keys and tensors that formulas ask about. */
#ifndef WF_SCOPE_H
#define WF_SCOPE_H

#include "core/convert/family.h"
#include "core/convert/gguf_name.h"
#include "core/convert/result.h"
#include "core/model/model.h"
#include "core/ops/read.h"

/* A field, and what its formula gave. */
struct wf_member {
    struct wf_str name;
    struct wf_result value;
};

enum wf_key_use {
    WF_KEY_UNREAD,
    WF_KEY_READ,
    WF_KEY_UNUSABLE, /* a formula asked for it, but it has the wrong type or length */
};

/* A name in a formula, with its sign. For '[' it is that of a tensor, and for 0 a field. */
struct wf_term {
    char sign;
    struct wf_str name;
    struct wf_str function; /* what precedes the '[' */
};

struct wf_scope {
    const struct wf_family *family;
    /* Finished, and under any names. A checkpoint has its config's fields as keys. */
    const struct wf_model *model;
    struct wf_str architecture;
    uint32_t layer;                   /* or WF_NO_NUMBER */
    const struct wf_decoder *decoder; /* NULL: numbers from tensors are blank */
    uint8_t *key_uses;                /* NULL, or an enum wf_key_use for each key */
    struct wf_arena *arena;           /* for the text of lists; NULL where none is asked for */
    const struct wf_member *members;  /* the fields that have been worked out for the whole model */
    size_t member_count;

    /* NULL, or what gives every term its value instead, for a checkpoint that becomes a GGUF. */
    struct wf_result (*resolve)(const struct wf_scope *scope, struct wf_term term);
    void *context;
};

/* A field whose value is known already. Any other is missing. */
struct wf_result wf_scope_field(const struct wf_scope *scope, struct wf_str name);

/* The key PREFIX.NAME, or NAME if the prefix is empty. Within a layer, its element of an array. */
struct wf_result wf_scope_number(const struct wf_scope *scope, struct wf_str prefix,
                                 struct wf_str name);

/* The key ARCHITECTURE.NAME. */
struct wf_result wf_scope_string(const struct wf_scope *scope, struct wf_str name);

/* FUNCTION[NAME] of formula.h. */
struct wf_result wf_scope_tensor(const struct wf_scope *scope, struct wf_str function,
                                 struct wf_str name, struct wf_error *error);

#endif
