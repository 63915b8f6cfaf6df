#include "core/combine/lora/ties.h"

#include "core/base/text.h"
#include "core/combine/lora/heads.h"
#include "core/combine/lora/keys.h"
#include "core/convert/edit_config.h"
#include "core/ops/sample.h"

/* Of the embeddings, only the first that a model has counts. */
static const struct pair {
    const char *owner;
    const char *twin;
    const char *sign; /* NULL, or a tensor that a model with this twin has */
} pairs[] = {
    {"shared.weight", "lm_head.weight", NULL},
    {"shared.weight", "encoder.embed_tokens.weight", NULL},
    {"shared.weight", "decoder.embed_tokens.weight", NULL},
    {"decoder.embed_tokens.weight", "proj_out.weight", "encoder.conv1.weight"},
    {"decoder.embed_tokens.weight", "lm_head.weight", NULL},
    {"embed_tokens.weight", "output_projection.weight", "embed_positions.weight"},
    {"embed_tokens.weight", "lm_head.weight", NULL},
    {"wte.weight", "lm_head.weight", NULL},
    {"token_embd.weight", "output.weight", "output_norm.weight"},
    {"word_embeddings.weight", "lm_head.weight", NULL},
    {"embeddings.weight", "lm_head.weight", NULL},
    {"embed_in.weight", "embed_out.weight", NULL},
    {"embeddings.word_embeddings.weight", "cls.predictions.decoder.weight", "cls.predictions.bias"},
    {"embeddings.word_embeddings.weight", "lm_head.decoder.weight", "lm_head.bias"},
    {"embeddings.word_embeddings.weight", "predictions.decoder.weight", "predictions.bias"},
    {"embeddings.word_embeddings.weight", "vocab_projector.weight", "vocab_projector.bias"},
    {"embeddings.tok_embeddings.weight", "decoder.weight", "decoder.bias"},
    {"cls.predictions.bias", "cls.predictions.decoder.bias", NULL},
    {"lm_head.bias", "lm_head.decoder.bias", "lm_head.dense.weight"},
    {"predictions.bias", "predictions.decoder.bias", NULL},
};

static bool is_untied_by_config(const struct wf_model *base)
{
    const struct wf_value *tie = wf_model_value(base, "config.tie_word_embeddings");
    return tie && tie->type == WF_BOOL && !tie->natural;
}

static bool has_language_head(const struct wf_model *base)
{
    struct wf_str name = wf_class_of(base);
    return name.bytes == 0
               ? !wf_str_is(base->architecture, "t5encoder")
               : wf_str_contains(name, "LM") || wf_str_contains(name, "MTModel") ||
                     wf_str_ends_with(name, "Generation") || wf_str_ends_with(name, "PreTraining");
}

/* A head lies at the top, but for one within the language model of older multimodal checkpoints. */
static const char *name_twin(struct wf_draft *draft, const struct pair *pair,
                             const struct wf_tie *tie, struct wf_error *error)
{
    struct wf_str lead = tie->owner->name.unique;
    wf_str_strip_suffix(&lead, pair->owner);
    if (!tie->is_input)
        lead.bytes =
            wf_str_ends_with(lead, "language_model.model.") ? lead.bytes - strlen("model.") : 0;
    return wf_model_printf(draft->model, error, "%.*s%s", (int)lead.bytes, lead.data, pair->twin);
}

static bool add_tie(struct wf_ties *ties, struct wf_draft *draft, const struct pair *pair,
                    const struct wf_tensor *owner, struct wf_error *error)
{
    struct wf_tie tie = {owner, wf_targets_get(&draft->targets, pair->twin),
                         .is_input = strstr(pair->twin, "embed_tokens") != NULL};
    bool is_untied = (!tie.is_input && is_untied_by_config(draft->base)) ||
                     (tie.twin && wf_model_is_gguf(draft->base));
    tie.is_used = tie.twin || tie.is_input || has_language_head(draft->base);
    tie.state = is_untied ? WF_TIE_ABSENT : tie.twin ? WF_TIE_UNCHECKED : WF_TIE_HOLDS;
    if (!tie.twin && is_untied)
        return true;
    if (!tie.twin) {
        const char *name = name_twin(draft, pair, &tie, error);
        tie.twin = name ? wf_draft_add(draft, name, owner, error) : NULL;
    }
    ties->items[ties->count++] = tie;
    return tie.twin != NULL;
}

bool wf_ties_open(struct wf_ties *ties, struct wf_draft *draft, struct wf_error *error)
{
    *ties = (struct wf_ties){0};
    bool has_head = false;
    for (const struct pair *pair = pairs; pair < pairs + WF_COUNT(pairs); pair++) {
        const struct wf_tensor *owner = wf_targets_get(&draft->targets, pair->owner);
        bool is_bias = wf_str_ends_with(wf_str_of(pair->owner), ".bias");
        bool is_head = !is_bias && !strstr(pair->twin, "embed_tokens");
        if (!owner || wf_draft_is_added(draft, owner) || owner->rank != (is_bias ? 1U : 2U) ||
            (!is_bias && ties->embeddings && owner != ties->embeddings))
            continue;
        ties->embeddings = is_bias ? ties->embeddings : owner;
        if ((is_head && has_head) || (pair->sign && !wf_targets_get(&draft->targets, pair->sign)))
            continue;
        has_head |= is_head;
        if (!add_tie(ties, draft, pair, owner, error))
            return false;
    }
    return true;
}

bool wf_ties_include(const struct wf_ties *ties, const struct wf_tensor *tensor)
{
    bool includes = tensor == ties->embeddings;
    for (size_t i = 0; i < ties->count; i++)
        includes |= tensor == ties->items[i].owner || tensor == ties->items[i].twin;
    return tensor && includes;
}

/* transformers too ties two stored tensors only if they are equal. */
static bool check_stored(struct wf_tie *tie, struct wf_error *error)
{
    bool are_equal = false;
    if (tie->state != WF_TIE_UNCHECKED)
        return true;
    bool ok = wf_tensors_look_equal(tie->owner, tie->twin, &are_equal, error);
    tie->state = are_equal ? WF_TIE_HOLDS : WF_TIE_ABSENT;
    return ok;
}

static struct wf_fitted *change_to(const struct wf_fitting *fitting, const struct wf_tensor *tensor)
{
    for (size_t i = 0; i < fitting->count; i++)
        if (wf_target_tensor(&fitting->changes[i].target) == tensor)
            return &fitting->changes[i];
    return NULL;
}

static bool has_shared_whole(const struct wf_fitted *fitted)
{
    return fitted && wf_change_whole(fitted->change) && !fitted->change->is_saved_module;
}

/*
 * PEFT saves both tables of a resized vocabulary, and loads them into one. A head is the model's
 * own if it comes without the embeddings, differs from them, or is a trained parameter of an extra
 * file.
 */
static bool load_shared(const struct wf_fitting *fitting, const struct wf_tie *tie,
                        struct wf_fitted *owner, struct wf_fitted *twin, struct wf_error *error)
{
    if (has_shared_whole(owner) && !owner->is_loaded) {
        owner->is_loaded = true;
        if (!wf_fit_whole(fitting, owner->change, &owner->target, true, error))
            return false;
    }
    if (!has_shared_whole(twin))
        return true;
    const struct wf_change *change = twin->change;
    const struct wf_tensor *whole = owner ? wf_change_whole(owner->change) : NULL;
    bool is_head = change->tensors[WF_ROLE_WHOLE] && tie->twin->rank > 1 && !tie->is_input;
    if (whole && owner->is_loaded)
        return (is_head && change->is_from_extra_file) ||
               wf_tensors_look_equal(whole, wf_change_whole(change), &twin->is_loaded, error);
    twin->is_loaded = !is_head;
    struct wf_target target;
    return is_head || (wf_target_of(&fitting->draft->targets, tie->owner, &target, error) &&
                       wf_fit_whole(fitting, change, &target, true, error));
}

enum {
    OWN_WHOLE = 1,
    OWN_PRODUCT = 2,
    OWN_LENGTHS = 4,
    OWN_TOKENS = 8,
};

/* What a change has trained, besides what is already loaded. */
static unsigned trained_by(const struct wf_fitted *fitted)
{
    const struct wf_change *change = fitted ? fitted->change : NULL;
    if (!change)
        return 0;
    return (wf_change_whole(change) && !fitted->is_loaded ? OWN_WHOLE : 0U) |
           (change->rank > 0 ? OWN_PRODUCT : 0U) |
           (change->tensors[WF_ROLE_MAGNITUDE] ? OWN_LENGTHS : 0U) |
           (change->tensors[WF_ROLE_TOKENS] ? OWN_TOKENS : 0U);
}

/* MLX's head is a call on the adapted embeddings, and PEFT shares trained tokens unless told not.
 */
static bool stays_tied(const struct wf_adapter *adapter, unsigned owner, unsigned twin)
{
    if (twin == 0 && (owner == 0 || owner == OWN_TOKENS || adapter->library == WF_LIBRARY_MLX))
        return true;
    return !wf_is_off(wf_model_value(adapter->model, WF_ADAPTER_CONFIG "ensure_weight_tying")) &&
           !(owner & OWN_LENGTHS) && (twin == owner || (twin == 0 && !(owner & OWN_PRODUCT)));
}

static bool untie(struct wf_draft *draft, struct wf_tie *tie, struct wf_error *error)
{
    tie->state = WF_TIE_BROKEN;
    return !wf_draft_is_changed(draft, tie->owner) ||
           wf_draft_set(draft, tie->twin, wf_draft_get(draft, tie->owner, error), error);
}

/* In a family that is not in the table, a head that is tied would change with the embeddings. */
static bool check_unknown_head(const struct wf_ties *ties, const struct wf_fitting *fitting,
                               struct wf_error *error)
{
    const struct wf_model *base = fitting->draft->base;
    double tokens = wf_number_of(wf_model_value(base, "config.vocab_size"));
    if (ties->count > 0 || is_untied_by_config(base) || wf_class_of(base).bytes == 0 ||
        !has_language_head(base) || wf_targets_get(&fitting->draft->targets, "lm_head.weight"))
        return true;
    for (const struct wf_fitted *each = fitting->changes; each < fitting->changes + fitting->count;
         each++)
        if ((each->change->is_embedding || each->change->is_saved_module) &&
            each->target.shape.rank == 2 && (double)each->target.shape.extents[0] == tokens)
            return wf_draft_withhold(fitting->draft, error,
                                     "the adapter changes %s alone, and the name of a head that "
                                     "may be tied to it is not known",
                                     each->change->target);
    return true;
}

bool wf_ties_prepare(struct wf_ties *ties, struct wf_fitting *fitting, struct wf_error *error)
{
    struct wf_str task =
        wf_text_of(wf_model_value(fitting->adapter->model, WF_ADAPTER_CONFIG "task_type"));
    for (struct wf_tie *tie = ties->items; tie < ties->items + ties->count; tie++) {
        struct wf_fitted *owner = change_to(fitting, tie->owner);
        struct wf_fitted *twin = change_to(fitting, tie->twin);
        tie->is_used |= twin || wf_is_among(task, "CAUSAL_LM SEQ_2_SEQ_LM");
        if (((owner || twin) && !check_stored(tie, error)) ||
            (tie->state == WF_TIE_HOLDS && !load_shared(fitting, tie, owner, twin, error)))
            return false;
    }
    for (struct wf_tie *tie = ties->items; tie < ties->items + ties->count; tie++) {
        struct wf_fitted *twin = change_to(fitting, tie->twin);
        if (wf_draft_is_changed(fitting->draft, tie->owner) && !check_stored(tie, error))
            return false;
        if (tie->state != WF_TIE_HOLDS)
            continue;
        if (!stays_tied(fitting->adapter, trained_by(change_to(fitting, tie->owner)),
                        trained_by(twin))) {
            if (!untie(fitting->draft, tie, error))
                return false;
        } else if (twin) {
            twin->is_skipped = true;
        }
    }
    return check_unknown_head(ties, fitting, error);
}

/* T5 scales its outputs if and only if the config ties its head. */
static bool untie_in_config(const struct wf_tie *tie, struct wf_draft *draft,
                            struct wf_error *error)
{
    struct wf_str type = draft->base->architecture;
    if (tie->is_input || wf_str_contains(type, "t5") || wf_str_is(type, "switch_transformers"))
        return wf_draft_withhold(draft, error,
                                 "the adapter unties %s from %s, which no config of this family "
                                 "can say without changing the outputs",
                                 tie->twin->name.shown, tie->owner->name.shown);
    return wf_config_set(draft->model, "tie_word_embeddings", "false", error);
}

bool wf_ties_finish(struct wf_ties *ties, struct wf_draft *draft, struct wf_error *error)
{
    const struct wf_tie *broken = NULL;
    for (struct wf_tie *tie = ties->items; tie < ties->items + ties->count; tie++) {
        if (!tie->is_used)
            wf_draft_drop(draft, tie->twin);
        if (tie->state == WF_TIE_BROKEN && !wf_draft_is_dropped(draft, tie->twin) &&
            (!broken || tie->is_input))
            broken = tie;
    }
    /* The config unties all or none, so each twin is then listed. */
    for (const struct wf_tie *tie = ties->items; tie < ties->items + ties->count; tie++) {
        const struct wf_tensor *source = tie->state == WF_TIE_HOLDS ? tie->owner : tie->twin;
        bool is_set = wf_draft_is_added(draft, tie->twin) ? broken != NULL
                                                          : wf_draft_is_changed(draft, source);
        if (is_set && !wf_draft_set(draft, tie->twin, wf_draft_get(draft, source, error), error))
            return false;
    }
    return !broken || untie_in_config(broken, draft, error);
}
