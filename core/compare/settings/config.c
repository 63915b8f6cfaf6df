#include "core/compare/settings/config.h"

#include "core/base/text.h"
#include "core/convert/defaults.h"
#include "core/convert/members.h"

#include <math.h>

#define MAX_FREQUENCIES 4096
#define ORIGINAL_CONTEXT "rope_scaling.original_max_position_embeddings"

struct configs {
    const struct wf_review *review;
    struct wf_members sides[2];
    bool is_unwrapped; /* the text_config of one stands for its whole config */
    bool is_mixed;     /* one is a GGUF's, and the other is not */
};

/* One member, of which either side may lack its value. */
struct member {
    struct wf_str whole_name, section, name;
    const struct wf_value *values[2];
};

static void count_if_different(const struct configs *configs, const struct member *member)
{
    wf_review_compare(configs->review, member->whole_name, member->values[0], member->values[1]);
}

static double number_of(const struct configs *configs, unsigned s, const struct member *member,
                        const char *name)
{
    return wf_members_number(&configs->sides[s], member->section, name);
}

/* llama.cpp takes Mistral for Llama, and the text model of a multimodal one for the whole. */
static struct wf_str family_of(struct wf_str type)
{
    wf_str_strip_suffix(&type, "_text");
    return wf_str_is(type, "mistral") ? wf_str_of("llama") : type;
}

static void compare_types(const struct configs *configs, const struct member *member)
{
    struct wf_str a = wf_members_type(&configs->sides[0], member->section);
    struct wf_str b = wf_members_type(&configs->sides[1], member->section);
    bool are_known = wf_has_defaults(a) && wf_has_defaults(b);
    if (!wf_str_equal(family_of(a), family_of(b)) && (are_known || !configs->is_mixed))
        count_if_different(configs, member);
}

/* NaN if attention reaches the whole context. */
static double window_of(const struct configs *configs, unsigned s, const struct member *member)
{
    double window = number_of(configs, s, member, "sliding_window");
    return window > 0 && number_of(configs, s, member, "use_sliding_window") != 0 &&
                   !(window >= number_of(configs, s, member, "max_position_embeddings"))
               ? window
               : NAN;
}

/* Most of llama.cpp's architectures have no window. Those that do also differ in layer_types. */
static void compare_windows(const struct configs *configs, const struct member *member)
{
    double windows[] = {window_of(configs, 0, member), window_of(configs, 1, member)};
    unsigned gguf = configs->sides[1].is_gguf;
    if (windows[0] == windows[1] || (isnan(windows[0]) && isnan(windows[1])) ||
        (configs->is_mixed && windows[!gguf] == wf_as_real(member->values[gguf])))
        return;
    struct wf_value stated[2];
    const struct wf_value *values[2];
    for (unsigned s = 0; s < 2; s++) {
        stated[s] = (struct wf_value){WF_F64, .f64 = windows[s]};
        values[s] = isnan(windows[s]) ? NULL : &stated[s];
    }
    bool counts = !configs->is_mixed || !wf_mean_the_same(member->values[gguf], NULL);
    wf_changes_add_copy(configs->review->changes, member->whole_name, values, counts, NULL);
}

/*
 * For a member whose default is not known, and which every config states. Only one within another,
 * as a text_config is, may leave out what has its default.
 */
static void compare_stated(const struct configs *configs, const struct member *member)
{
    unsigned s = member->values[0] == NULL;
    if (member->values[!s] ||
        (!configs->is_mixed && !configs->is_unwrapped && member->section.bytes == 0))
        count_if_different(configs, member);
    else if (configs->is_mixed)
        wf_review_not_held(configs->review, member->whole_name, s, member->values[s]);
}

/* A GGUF that cannot hold a window ends its context there, before the outputs differ. */
static void compare_contexts(const struct configs *configs, const struct member *member)
{
    unsigned gguf = configs->sides[1].is_gguf;
    if (configs->is_mixed && window_of(configs, !gguf, member) == wf_as_real(member->values[gguf]))
        return;
    /* The converter gives every Falcon a context of 2048. */
    if (!configs->is_mixed || !wf_str_is(configs->review->models[gguf]->architecture, "falcon"))
        compare_stated(configs, member);
}

static bool has_head(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str name = model->tensors[i]->name.unique;
        if (wf_str_is(name, "output.weight") || wf_str_ends_with(name, "lm_head.weight") ||
            wf_str_is(name, "embed_out.weight"))
            return true;
    }
    return false;
}

/* Where only one model stores a head, pairing compares that with the other's embeddings. */
static void compare_ties(const struct configs *configs, const struct member *member)
{
    const char *name = "tie_word_embeddings";
    bool heads[] = {has_head(configs->review->models[0]), has_head(configs->review->models[1])};
    struct wf_value ties[2];
    for (unsigned s = 0; s < 2; s++) {
        /* In T5, tying also scales the outputs. transformers 5 always ties, and says that. */
        double scales = number_of(configs, s, member, "scale_decoder_outputs");
        ties[s] =
            wf_bool_value((isnan(scales) ? number_of(configs, s, member, name) : scales) == 1);
    }
    /* A GGUF is tied if it has no head, which tells nothing if the original has no use for one. */
    const struct wf_model *original = configs->review->models[configs->sides[0].is_gguf];
    struct wf_str class =
        wf_json_string(wf_json_first(wf_json_get(original->config, "architectures")));
    bool needs_head = wf_str_contains(class, "LM") || wf_str_contains(class, "Generation");
    if (heads[0] == heads[1] && (!configs->is_mixed || (!heads[0] && needs_head)))
        wf_review_compare(configs->review, member->whole_name, &ties[0], &ties[1]);
}

/* What Llama 3's scaling divides frequency `i` of `count` by. */
static double llama3_divisor(const struct configs *configs, unsigned s, const struct member *member,
                             double i, double count)
{
    double low = number_of(configs, s, member, "rope_scaling.low_freq_factor");
    double high = number_of(configs, s, member, "rope_scaling.high_freq_factor");
    double turns = number_of(configs, s, member, ORIGINAL_CONTEXT) / (2 * M_PI) *
                   pow(number_of(configs, s, member, "rope_theta"), -i / count);
    double share = (turns - low) / (high - low);
    share = share < 0 ? 0 : share > 1 ? 1 : share;
    return 1 / (share + (1 - share) / number_of(configs, s, member, "rope_scaling.factor"));
}

/* A GGUF holds only the divisors, which several sets of members may give. */
static bool scale_alike(const struct configs *configs, const struct member *member)
{
    double count =
        fmax(number_of(configs, 0, member, "head_dim"), number_of(configs, 1, member, "head_dim")) /
        2;
    if (!(count >= 1 && count <= MAX_FREQUENCIES))
        return false;
    for (int i = 0; i < count; i++)
        if (!(fabs(llama3_divisor(configs, 0, member, i, count) /
                       llama3_divisor(configs, 1, member, i, count) -
                   1) < 2e-4))
            return false;
    return true;
}

static bool is_scaled(const struct configs *configs, unsigned s, const struct member *member)
{
    const struct wf_value *type =
        wf_members_find(&configs->sides[s], member->section, "rope_scaling.rope_type");
    return type && type->type == WF_STRING && !wf_str_is(type->string, "default") &&
           !wf_str_is(type->string, "linear");
}

/* Dynamic scaling starts only past the context, and with Hunyuan's alpha it stretches the base. */
static bool is_dynamic_as_in_gguf(const struct configs *configs, const struct member *member)
{
    unsigned s = configs->sides[0].is_gguf;
    const struct wf_value *type =
        wf_members_find(&configs->sides[s], member->section, "rope_scaling.rope_type");
    if (!configs->is_mixed || !type || type->type != WF_STRING ||
        !wf_str_is(type->string, "dynamic"))
        return false;
    if (!wf_str_is(member->name, "rope_theta"))
        return wf_str_starts_with(member->name, "rope_scaling.") && !member->values[!s];
    double size = number_of(configs, !s, member, "head_dim");
    double stretch = pow(number_of(configs, s, member, "rope_scaling.alpha"), size / (size - 2));
    struct wf_value base = {WF_F64, .f64 = number_of(configs, s, member, "rope_theta") * stretch};
    return wf_mean_the_same(&base, member->values[!s]);
}

/* These have no effect under the other members' values. */
static bool is_idle(const struct configs *configs, const struct member *member)
{
    struct wf_str name = member->name;
    bool is_original = wf_str_is(name, ORIGINAL_CONTEXT);
    if ((is_original && !is_scaled(configs, 0, member) && !is_scaled(configs, 1, member)) ||
        is_dynamic_as_in_gguf(configs, member))
        return true;
    return (is_original || wf_str_is(name, "rope_scaling.factor") ||
            wf_str_ends_with(name, "_freq_factor")) &&
           scale_alike(configs, member);
}

/* A GGUF's config leaves these out only where they have their defaults. */
static bool can_gguf_hold(struct wf_str name)
{
    return (wf_str_starts_with(name, "rope_scaling.") && !wf_str_contains(name, "mrope") &&
            !wf_is_among(name, "rope_scaling.attn_factor rope_scaling.extrapolation_factor")) ||
           wf_str_is(name, "is_causal") || wf_str_is(name, "is_decoder");
}

static bool is_all_full_attention(const struct member *member, unsigned s)
{
    struct wf_value full = wf_text_value(wf_str_of("full_attention"));
    return wf_str_is(member->name, "layer_types") && wf_mean_the_same(member->values[s], &full);
}

/* Side `s` has the member, and the other leaves it out or has it as null. */
static void compare_with_default(const struct configs *configs, struct member member, unsigned s)
{
    const struct wf_members *other = &configs->sides[!s];
    struct wf_value usual;
    bool has_default = wf_members_default(other, member.whole_name, &usual);
    if ((!has_default && wf_is_shown_by_tensors(member.name)) || is_all_full_attention(&member, s))
        return;
    bool is_null = member.values[!s] != NULL;
    if (has_default && !is_null)
        member.values[!s] = &usual;
    if (wf_mean_the_same(member.values[0], member.values[1]))
        return;
    if (configs->is_mixed && other->is_gguf && !is_null && !can_gguf_hold(member.name))
        wf_review_not_held(configs->review, member.whole_name, s, member.values[s]);
    else
        count_if_different(configs, &member);
}

static bool is_stated(const struct wf_value *value)
{
    return value && !(value->type == WF_JSON && wf_str_is(value->string, "null"));
}

static void compare_member(const struct configs *configs, const struct member *member)
{
    static const struct {
        const char *name;
        void (*compare)(const struct configs *configs, const struct member *member);
    } special[] = {
        {"model_type", compare_types},
        {"sliding_window", compare_windows},
        {"max_position_embeddings", compare_contexts},
        {"num_hidden_layers", compare_stated},
        {"tie_word_embeddings", compare_ties},
    };
    for (size_t i = 0; i < WF_COUNT(special); i++)
        if (wf_str_is(member->name, special[i].name)) {
            special[i].compare(configs, member);
            return;
        }
    bool has[] = {is_stated(member->values[0]), is_stated(member->values[1])};
    if ((has[0] && has[1] && wf_mean_the_same(member->values[0], member->values[1])) ||
        is_idle(configs, member))
        return;
    if (has[0] && has[1])
        count_if_different(configs, member);
    else if (has[0] || has[1])
        compare_with_default(configs, *member, has[1]);
}

static void compare_members(const struct configs *configs)
{
    struct wf_setting_pairs pairs = {.lists = {&configs->sides[0].list, &configs->sides[1].list}};
    while (wf_settings_next_pair(&pairs)) {
        struct member member = {pairs.name, .name = pairs.name,
                                .values = {pairs.values[0], pairs.values[1]}};
        member.section = wf_take_section(&member.name);
        compare_member(configs, &member);
    }
}

/* Keys that are settings, though no config.json has them. */
static bool is_own_setting(const struct wf_model *model, struct wf_str name, bool with_architecture)
{
    static const char *const patterns[] = {
        "adapter.*",
        "prism.*",
        "hparams.n_*",
        "params.*",
        "adapter_config.r",
        "adapter_config.lora_alpha",
        "adapter_config.use_*lora",
        "adapter_config.use_dora",
        "adapter_config.*_pattern",
        "adapter_config.fan_in_fan_out",
    };
    struct wf_str stem = {name.data, wf_min(name.bytes, model->architecture.bytes)};
    if (with_architecture && (wf_str_is(name, "general.architecture") ||
                              (wf_str_equal(stem, model->architecture) &&
                               wf_str_starts_with(wf_str_from(name, stem.bytes), "."))))
        return true;
    for (size_t i = 0; i < WF_COUNT(patterns); i++)
        if (name.bytes > 0 && name.data[0] == patterns[i][0] &&
            wf_glob_matches(patterns[i], WF_ESCAPED(name), 0))
            return true;
    return false;
}

static bool compare_own_keys(const struct wf_review *review, bool with_architecture)
{
    struct wf_setting_list lists[2] = {0};
    for (unsigned s = 0; s < 2; s++) {
        const struct wf_model *model = review->models[s];
        for (uint32_t i = 0; i < model->key_count; i++)
            if (is_own_setting(model, model->keys[i]->name.stored, with_architecture))
                wf_settings_add(&lists[s], model->keys[i]->name.stored, model->keys[i]->value);
        wf_settings_sort(&lists[s]);
    }
    bool ok = !lists[0].items.failed && !lists[1].items.failed;
    bool have_both = lists[0].items.bytes > 0 && lists[1].items.bytes > 0;
    for (struct wf_setting_pairs pairs = {.lists = {&lists[0], &lists[1]}};
         ok && (have_both || with_architecture) && wf_settings_next_pair(&pairs);) {
        /* An absent key of a GGUF has a default that is not known here, and need not be 0. */
        bool has_both = pairs.values[0] && pairs.values[1];
        if (with_architecture && !has_both)
            wf_changes_add_copy(review->changes, pairs.name, pairs.values, true, NULL);
        else
            wf_review_compare(review, pairs.name, pairs.values[0], pairs.values[1]);
    }
    wf_buffer_free(&lists[0].items);
    wf_buffer_free(&lists[1].items);
    return ok || wf_fail_memory(review->error);
}

/* Whether a GGUF has any key of its architecture. Those of diffusion models often have none. */
static bool has_hyperparameters(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        if (!wf_str_starts_with(name, "general.") && is_own_setting(model, name, true))
            return true;
    }
    return false;
}

static bool compare(const struct configs *configs)
{
    const struct wf_review *review = configs->review;
    const struct wf_members *sides = configs->sides;
    size_t before = review->changes->counted;
    if (sides[0].exists && sides[1].exists)
        compare_members(configs);
    for (unsigned s = 0; s < 2 && !(sides[0].is_gguf && sides[1].is_gguf); s++) {
        struct wf_value type = wf_text_value(wf_members_type(&sides[!s], wf_str_of("")));
        if (sides[s].gap.code && sides[!s].exists && has_hyperparameters(review->models[s]))
            wf_review_doubt(review, s, "config", sides[s].gap.text);
        else if (!sides[s].exists && sides[!s].exists)
            wf_review_not_held(review, wf_str_of("config"), !s, &type);
    }
    /* Two GGUFs can be compared key by key where a config does not tell all. */
    bool has_gap = sides[0].is_gguf && sides[1].is_gguf && (sides[0].gap.code || sides[1].gap.code);
    return compare_own_keys(review, has_gap && review->changes->counted == before);
}

static bool has_text_config(const struct wf_model *model)
{
    return wf_json_is_object(wf_json_get(model->config, "text_config"));
}

bool wf_compare_configs(const struct wf_review *review)
{
    struct configs configs = {.review = review};
    const struct wf_model *const *models = review->models;
    configs.is_unwrapped = has_text_config(models[0]) != has_text_config(models[1]);
    bool ok = true;
    for (unsigned s = 0; ok && s < 2; s++)
        ok = wf_members_load(&configs.sides[s], models[s], review->decoder, configs.is_unwrapped,
                             review->error);
    configs.is_mixed = configs.sides[0].is_gguf != configs.sides[1].is_gguf;
    ok = ok && compare(&configs);
    wf_members_free(&configs.sides[0]);
    wf_members_free(&configs.sides[1]);
    return ok;
}
