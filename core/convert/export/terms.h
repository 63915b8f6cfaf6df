/* A checkpoint's family, and what the terms in its formulas stand for on the way to a GGUF. */
#ifndef WF_EXPORT_TERMS_H
#define WF_EXPORT_TERMS_H

#include "core/convert/export/checkpoint.h"
#include "core/convert/rules.h"

#define WF_MAX_GGUF_LAYERS 512 /* llama.cpp's limit */
#define WF_MAX_GGUF_KEYS 96

/* How one key of the architecture gets its value: by a formula, or else as a member. */
struct wf_key_writer {
    struct wf_str key;
    struct wf_str length; /* of a list: "[]" or such as "[4]"; else empty */
    const char *formula;
    struct wf_str member;
    bool is_optional; /* it is left out if the member is missing */
};

struct wf_terms {
    const struct wf_checkpoint *checkpoint;
    struct wf_family family;
    struct wf_rules rules; /* with the scope for all formulas */
    struct wf_key_writer writers[WF_MAX_GGUF_KEYS];
    size_t writer_count;
    uint32_t layers;   /* with any that predicts a further token */
    bool lacks_memory; /* so some term was missing in error */
    struct wf_arena arena;
};

/* Fails if no family has the checkpoint's type. The struct may not move. Close it either way. */
bool wf_terms_open(struct wf_terms *terms, const struct wf_checkpoint *checkpoint,
                   struct wf_error *error);

void wf_terms_close(struct wf_terms *terms);

/* These give a result that may be missing. `layer` may be WF_NO_NUMBER. */
struct wf_result wf_terms_evaluate(const struct wf_terms *terms, const char *formula,
                                   uint32_t layer);
struct wf_result wf_terms_member(const struct wf_terms *terms, struct wf_str name, uint32_t layer);
struct wf_result wf_terms_key(const struct wf_terms *terms, const struct wf_key_writer *writer,
                              uint32_t layer);

/* A value from the checkpoint as a result. Within a layer, a list gives its element. */
struct wf_result wf_terms_result(const struct wf_value *value, struct wf_str name, uint32_t layer);

/* Whether no earlier field of the family has this one's name. */
bool wf_is_first_field(const struct wf_family *family, const struct wf_config_field *field);

#endif
