#include "core/convert/export/tensors.h"

#include "core/base/text.h"
#include "core/convert/mixes.h"
#include "core/convert/to_gguf.h"
#include "core/model/derived.h"
#include "core/model/expansion.h"
#include "core/ops/computed.h"
#include "core/ops/sample.h"

#include <inttypes.h>
#include <stdlib.h>

/* The architectures that llama.cpp cannot load without a head, though it equals the embeddings. */
#define NEVER_TIED "gpt-oss gptneox minimax-m2 nemotron olmo2 olmoe phi2 phimoe qwen2moe stablelm"

#define WIDTH "$embedding_length"
#define HEAD_SIZE(kind)                                                                            \
    "(($attention.sliding_window_pattern ? $attention." kind "_length_swa : $attention." kind      \
    "_length) | $attention." kind "_length | " WIDTH " / $attention.head_count)"
#define KV_HEADS "($attention.head_count_kv | $attention.head_count)"

/* The shapes of weights that show whether a config describes the tensors. */
static const struct {
    const char *stems;
    const char *shape;
} shapes[] = {
    {"token_embd output", "@vocab_size | rows[token_embd.weight], " WIDTH},
    {"position_embd", "$context_length, " WIDTH},
    {"attn_k", KV_HEADS " * " HEAD_SIZE("key") ", " WIDTH},
    {"attn_output attn_o",
     WIDTH ", $attention.head_count * ($attention.value_length_mla | " HEAD_SIZE("value") ")"},
    {"ffn_down", WIDTH ", $feed_forward_length"},
    {"ffn_gate_inp", "$expert_count, " WIDTH},
    {"ffn_down_exps",
     "$expert_count, " WIDTH ", $expert_feed_forward_length | $feed_forward_length"},
    {"ssm_out", WIDTH ", $ssm.inner_size"},
};

struct listing {
    const struct wf_terms *terms;
    struct wf_reversal reversal;
    bool *is_used;                 /* by `sequence` in the checkpoint */
    const struct wf_tensor *taken; /* the last, which a step that fails was working on */
    const struct wf_tensor *embeddings;
    struct wf_error *error;
};

static bool check_readable(const struct wf_tensor *tensor, struct wf_error *error)
{
    if (wf_tensor_is_too_scattered(tensor))
        return wf_tensor_check_expansion(tensor, error);
    const char *why = tensor->unreadable      ? "is cut off"
                      : !tensor->has_f32      ? "has no f32"
                      : tensor->elements == 0 ? "is empty"
                                              : NULL;
    return !why || wf_fail(error, "tensor %s %s", tensor->name.shown, why);
}

static const struct wf_tensor *take(struct wf_reversal *reversal, const char *name)
{
    struct listing *listing = reversal->context;
    const struct wf_tensor *tensor = wf_checkpoint_find(listing->terms->checkpoint, name);
    listing->taken = NULL;
    if (!tensor) {
        wf_error_set(listing->error, "%s needs the tensor %s, which the model lacks",
                     listing->terms->family.class_name, name);
        listing->error->code = ENOENT;
    }
    if (!tensor || !check_readable(tensor, listing->error))
        return NULL;
    listing->taken = tensor;
    listing->is_used[tensor->sequence] = true;
    return tensor->big_endian ? wf_map_values(reversal->model, tensor, WF_IDENTITY, listing->error)
                              : tensor;
}

static bool check_shape(const struct listing *listing, const struct wf_rule_input *input,
                        const struct wf_tensor *tensor)
{
    size_t row = 0;
    while (row < WF_COUNT(shapes) && !wf_is_among(input->stem, shapes[row].stems))
        row++;
    if (row == WF_COUNT(shapes) || strcmp(input->ending, ".weight") != 0)
        return true;
    struct wf_scope scope = listing->terms->rules.scope;
    struct wf_numbers shape;
    scope.layer = input->layer;
    if (!wf_formula_counts(&scope, shapes[row].shape, &shape, listing->error))
        return false;
    if (tensor->rank != shape.count)
        return wf_fail(listing->error, "tensor %s has the wrong number of axes",
                       WF_ESCAPED(tensor->name.stored));
    for (uint32_t i = 0; i < shape.count; i++)
        if (tensor->shape[i] != shape.values[i])
            return wf_fail(listing->error,
                           "tensor %s has an extent of %" PRIu64
                           " where the config asks for %" PRIu64,
                           WF_ESCAPED(tensor->name.stored), tensor->shape[i], shape.values[i]);
    return true;
}

/* What no mix touches is F32, as llama.cpp needs it. */
static bool list_as(struct listing *listing, const struct wf_rule_input *input,
                    const struct wf_tensor *tensor)
{
    struct wf_model *gguf = listing->reversal.model;
    char layer[sizeof "enc.blk.4294967295."] = "";
    if (input->layer != WF_NO_NUMBER)
        (void)wf_snprintf(layer, sizeof layer, "%sblk.%u.", input->stack, input->layer);
    const char *name = wf_model_printf(gguf, listing->error, "%s%s%s", layer,
                                       WF_ESCAPED(input->stem), input->ending);
    if (!name || !check_shape(listing, input, tensor))
        return false;
    struct wf_tensor named = *tensor;
    named.name.unique = wf_str_of(name);
    if (!wf_mix_applies_to(&named) && strcmp(tensor->dtype_name, "F32") != 0)
        tensor = wf_map_values(gguf, tensor, WF_IDENTITY, listing->error);
    return tensor && wf_model_list_as(gguf, tensor, named.name.unique, NULL, listing->error);
}

static const struct wf_tensor *make(struct listing *listing, const struct wf_rule_input *input)
{
    const struct wf_tensor *tensor = wf_reversal_make(&listing->reversal, input);
    if (!tensor && listing->taken)
        wf_error_prefix(listing->error, "tensor %s", listing->taken->name.shown);
    return tensor;
}

static bool is_head(const struct wf_rule_input *input)
{
    return wf_str_is(input->stem, "output") && strcmp(input->ending, ".weight") == 0;
}

static bool visit(void *context, const struct wf_tensor_group *group,
                  const struct wf_rule_input *input)
{
    struct listing *listing = context;
    (void)group;
    if (is_head(input))
        return true;
    const struct wf_tensor *tensor = make(listing, input);
    if (wf_str_is(input->stem, "token_embd"))
        listing->embeddings = tensor;
    return tensor && list_as(listing, input, tensor);
}

/* A class such as LlamaModel has no head, whatever its config says of ties. */
static bool is_headless(struct wf_str class_name)
{
    return wf_str_ends_with(class_name, "Model") && !wf_str_contains(class_name, "LMHead");
}

/* A pickle holds a tied head under both names, and some libraries save a copy of it. */
static bool check_tied(const struct listing *listing, const struct wf_tensor *head)
{
    const struct wf_tensor *embeddings = listing->embeddings;
    bool is_tied = wf_formula_holds(&listing->terms->rules.scope, "tie_word_embeddings");
    bool is_one = head->source && head->source == embeddings->source &&
                  head->offset == embeddings->offset && head->raw_bytes == embeddings->raw_bytes;
    if (is_tied && !is_one && !wf_tensors_look_equal(embeddings, head, &is_tied, listing->error))
        return false;
    return is_tied || is_one ||
           wf_fail(listing->error,
                   "its head %s is not its embeddings, and llama.cpp always ties them in %s",
                   WF_ESCAPED(head->name.stored), listing->terms->family.architecture);
}

static bool list_head(struct listing *listing)
{
    const struct wf_scope *scope = &listing->terms->rules.scope;
    struct wf_rule_input input =
        wf_rule_input_of(&listing->terms->rules, wf_str_of("output.weight"));
    bool is_tied = wf_formula_holds(scope, "tie_word_embeddings") ||
                   is_headless(listing->terms->checkpoint->class_name) ||
                   is_headless(wf_str_of(scope->family->class_name));
    if (is_tied && !wf_formula_holds(scope, "has[output.weight]"))
        return !wf_is_among(scope->architecture, NEVER_TIED) ||
               list_as(listing, &input, listing->embeddings);
    const struct wf_tensor *head = make(listing, &input);
    return head &&
           (wf_is_among(scope->architecture, WF_ALWAYS_TIED) ? check_tied(listing, head)
                                                             : list_as(listing, &input, head));
}

static bool check_leftovers(const struct listing *listing)
{
    const struct wf_terms *terms = listing->terms;
    const struct wf_model *model = terms->checkpoint->model;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (!listing->is_used[tensor->sequence] &&
            !wf_checkpoint_can_spare(terms->checkpoint, tensor, terms->layers))
            return wf_fail(listing->error, "a GGUF of %s has no place for the tensor %s",
                           terms->family.architecture, tensor->name.shown);
    }
    return true;
}

const struct wf_tensor *wf_export_tensors(struct wf_model *gguf, const struct wf_terms *terms,
                                          struct wf_error *error)
{
    /* The keys have been written, so these two counts fit. */
    struct wf_result experts = wf_terms_evaluate(terms, "$expert_count | 0", WF_NO_NUMBER);
    struct wf_result decoders = wf_terms_evaluate(terms, "$decoder_block_count | 0", WF_NO_NUMBER);
    struct listing listing = {
        terms,
        {gguf, terms->rules, take, &listing, (uint64_t)experts.number, error},
        wf_alloc(terms->checkpoint->model->tensor_count + (size_t)1, error),
        .error = error,
    };
    struct wf_tensor_walk walk = {terms->rules.scope, terms->layers, (uint32_t)decoders.number,
                                  visit, &listing};
    bool ok = listing.is_used && wf_walk_tensors(&walk) && listing.embeddings &&
              list_head(&listing) && check_leftovers(&listing);
    free(listing.is_used);
    return ok ? listing.embeddings : NULL;
}
