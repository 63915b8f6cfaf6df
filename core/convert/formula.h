/*
 * The values in the table of families, worked out from a model's keys and tensors.
 *
 *   4  1e4  'silu'  true  false  null
 *   $block_count          the key ARCHITECTURE.block_count; within a layer, its element of an
 * array, and elsewhere an array of equal numbers is that number
 *   $$rope.scaling.type   the same for a string
 *   $.general.alignment   a key by its whole name
 *   hidden_size           a field of the family
 *   layer                 the number of the layer at hand
 *   omit                  leaves the field out
 *   a | b                 b, if a needs a key or tensor that is missing
 *   ? :  ==  >  + -  * / %  ( )     as in C, but a division is exact
 *   a ^ b  floor(a)       a power; the whole part
 *   assume(a)             a, which neither the GGUF nor llama.cpp settles, so the user hears of it
 *   max(a)  at(a, i)      the largest, and one, of an array of numbers; a plain number gives itself
 *   head(a, n)            its first n, as a list
 *   has[attn_q.bias]      whether there is that tensor: in the layer at hand, or else anywhere
 *   count[T]  rows[T]     how many such tensors there are; the first extent of one
 *   offset[T]  period[T]  the first layer that has one; how far it is to the next
 *   values[T]             those of a small tensor, as a list
 *   share_of_ones[T]  llama3_factor[T]  llama3_context[T]  llama3_high[T]     see rope.h
 *
 * For a checkpoint, a field is the member of its config, and a key or tensor is what the GGUF will
 * have. A member that is null is missing, and within a layer a list is its element.
 *
 *   @head_dim             the member as the config states it
 *   #head_dim             its default, unless the config has it as null
 */
#ifndef WF_FORMULA_H
#define WF_FORMULA_H

#include "core/convert/scope.h"

/* Sets the scope's family. Fails if there is none for its architecture. */
bool wf_find_family(struct wf_scope *scope, struct wf_error *error);

/* Fails for a result that is missing. */
bool wf_formula_evaluate(const struct wf_scope *scope, const char *formula,
                         struct wf_result *result, struct wf_error *error);

/* Whether a formula can be worked out, and is true. So is NULL. */
bool wf_formula_holds(const struct wf_scope *scope, const char *formula);

#define WF_MAX_NUMBERS 4

struct wf_numbers {
    uint64_t values[WF_MAX_NUMBERS];
    uint32_t count;
};

/* Formulas between commas, each of which must give a count of 1 or more. A * gives 0. */
bool wf_formula_counts(const struct wf_scope *scope, const char *formulas,
                       struct wf_numbers *numbers, struct wf_error *error);

#endif
