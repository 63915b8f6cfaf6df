/*
 * The values in the table of families, worked out from a model's keys and tensors.
 *
 *   4  1e4  'silu'  true  false  null
 *   $block_count          the key ARCHITECTURE.block_count; within a layer, its element of an array
 *   $.general.name        a key by its whole name
 *   hidden_size           a field of the family
 *   layer                 the number of the layer at hand
 *   omit                  leaves the field out
 *   a | b                 b, if a needs a key or tensor that is missing
 *   ? :  ==  >  + -  * / %  ( )     as in C, but a division is exact
 *   assume(a)             a, which the GGUF does not tell, so that the user hears of it
 *   max(a)  at(a, i)      the largest, and one, of an array of numbers; a number stands for itself
 *   head(a, n)            its first n, as a list
 *   has[attn_q.bias]      whether there is that tensor: in the layer at hand, or else anywhere
 *   count[T]  rows[T]     how many such tensors there are; the first extent of one
 *   offset[T]  period[T]  the first layer that has one; how far it is to the next
 *   values[T]             those of a small tensor, as a list
 *   share_of_ones[T]  llama3_factor[T]  llama3_context[T]  llama3_high[T]     see rope.h
 */
#ifndef WF_FORMULA_H
#define WF_FORMULA_H

#include "core/decode/read.h"
#include "core/derive/names/family.h"
#include "core/derive/names/gguf_name.h"
#include "core/model/model.h"

/* What formulas are about. */
struct wf_scope {
    const struct wf_family *family;
    /* As it is stored. Of a checkpoint, the keys of its config stand for the fields. */
    const struct wf_model *model;
    struct wf_str architecture;
    uint32_t layer;                   /* or WF_NO_NUMBER */
    const struct wf_decoder *decoder; /* NULL: numbers from tensors are blank */
    bool *used_keys;                  /* NULL, or one for each key, which is set when it is read */
    struct wf_arena *arena;           /* for the text of lists; NULL where none is asked for */
};

enum wf_result_type {
    WF_RESULT_MISSING, /* `text` names the key or tensor */
    WF_RESULT_FAILED,  /* the error says why */
    WF_RESULT_OMITTED,
    WF_RESULT_BOOL,
    WF_RESULT_INTEGER,
    WF_RESULT_REAL,
    WF_RESULT_STRING,
    WF_RESULT_ARRAY,
    WF_RESULT_JSON,
};

struct wf_result {
    enum wf_result_type type;
    bool is_assumed;
    bool is_read; /* from a tensor, so that its text has a fixed width */
    double number;
    struct wf_str text;
    const struct wf_array *array;
};

/* Sets the scope's family. Fails if there is none for its architecture. */
bool wf_scope_find_family(struct wf_scope *scope, struct wf_error *error);

/* Fails for a result that is missing. */
bool wf_formula_evaluate(const struct wf_scope *scope, const char *formula,
                         struct wf_result *result, struct wf_error *error);

/* Whether a formula can be worked out, and is true. So is NULL. */
bool wf_formula_holds(const struct wf_scope *scope, const char *formula);

#define WF_MAX_NUMBERS 4

/* Formulas between commas, each of which must give a count of 1 or more. A * gives 0. */
bool wf_formula_counts(const struct wf_scope *scope, const char *formulas,
                       uint64_t numbers[WF_MAX_NUMBERS], uint32_t *count, struct wf_error *error);

/* For a bool, a number, a string or JSON. */
void wf_result_print(struct wf_buffer *out, const struct wf_result *result);

#endif
