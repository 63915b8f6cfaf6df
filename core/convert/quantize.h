/* Any model as a GGUF of any mix, encoded as it is read. See docs/reference/gguf.md. */
#ifndef WF_QUANTIZE_H
#define WF_QUANTIZE_H

#include "core/convert/key_edits.h"
#include "core/convert/mixes.h"

/* --tensor-type PATTERN=TYPE */
struct wf_type_override {
    struct wf_str pattern; /* in lower case */
    const struct wf_dtype *dtype;
};

/* What the user asks of every GGUF that is made from a model. It lies in that model's arena. */
struct wf_gguf_recipe {
    const struct wf_model *imatrix; /* NULL, or checked and held by the model */
    const struct wf_type_override *overrides;
    size_t override_count;
    /* For a model that is no GGUF: changes to the keys that converting it gives. */
    const struct wf_key_edit *edits;
    size_t edit_count;
};

/* Takes PATTERN=TYPE, and checks both. The pattern is copied to the arena. */
bool wf_type_override_parse(struct wf_type_override *override, const char *text,
                            struct wf_arena *arena, struct wf_error *error);

/*
 * Returns a finished model with GGUF's names and keys: the model itself, or its conversion. Fails
 * with the reason if there can be none; the code is ENOMEM if memory ran out.
 */
struct wf_model *wf_as_gguf(const struct wf_model *model, struct wf_error *error);

/* Fails with the reason if a model from wf_as_gguf has a tensor that no mix could be made of. */
bool wf_quantize_check(const struct wf_model *gguf, struct wf_error *error);

/*
 * Returns what llama-quantize would make of a model from wf_as_gguf. It reads no tensor data, and
 * fails as that does. `recipe` may be NULL.
 */
struct wf_model *wf_quantize(const struct wf_model *gguf, const struct wf_mix *mix,
                             const struct wf_gguf_recipe *recipe, struct wf_error *error);

#endif
