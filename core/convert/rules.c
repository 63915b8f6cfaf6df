#include "core/convert/rules.h"

#include <stdio.h>

#define MAX_PREFIX_BYTES 160

static const struct wf_rule keep_name = {.from = "", .to = "="};

bool wf_rules_open(struct wf_rules *rules, const struct wf_model *model, struct wf_str architecture,
                   struct wf_error *error)
{
    *rules =
        (struct wf_rules){{.model = model, .architecture = architecture, .layer = WF_NO_NUMBER},
                          .layer_count = UINT64_MAX};
    if (!wf_find_family(&rules->scope, error))
        return false;
    struct wf_result layers;
    if (rules->scope.family->extra_layers &&
        wf_formula_evaluate(&rules->scope, "num_hidden_layers", &layers, error) &&
        layers.number >= 1 && layers.number < UINT32_MAX)
        rules->layer_count = (uint64_t)layers.number;
    return true;
}

bool wf_rules_open_mlx(struct wf_rules *rules, const struct wf_model *model, struct wf_error *error)
{
    const struct wf_mlx_family *mlx = wf_mlx_family_find(model->architecture);
    if (!mlx)
        return wf_fail(error,
                       "MLX may have changed the tensors of the model type %s, in a way that "
                       "weightfs cannot undo",
                       WF_ESCAPED(model->architecture));
    *rules = (struct wf_rules){
        {&mlx->family, model, .layer = WF_NO_NUMBER}, UINT64_MAX, mlx->stored_layers};
    return true;
}

struct wf_rule_input wf_rule_input_of(const struct wf_rules *rules, struct wf_str name)
{
    struct wf_rule_input input = {.stack = ""};
    input.layer = rules->mlx_layers ? wf_name_take_layer(&name, rules->mlx_layers)
                                    : wf_gguf_name_take_layer(&name, &input.stack);
    input.ending = wf_str_strip_suffix(&name, ".weight") ? ".weight"
                   : wf_str_strip_suffix(&name, ".bias") ? ".bias"
                                                         : "";
    input.expert = rules->mlx_layers ? WF_NO_NUMBER : wf_gguf_name_take_expert(&name);
    input.stem = name;
    return input;
}

static size_t count_words(const char *words)
{
    size_t count = 1;
    for (; *words; words++)
        count += *words == ' ';
    return count;
}

static bool matches(struct wf_str word, const struct wf_rule_input *input, struct wf_match *match)
{
    match->ending = wf_str_strip_suffix(&word, input->ending) ? "" : input->ending;
    if (wf_str_starts_with(word, "_") && !input->is_intermediate)
        return false;
    return wf_str_strip_prefix(&word, "/") == (input->layer == WF_NO_NUMBER) &&
           wf_str_strip_prefix(&word, input->stack) &&
           wf_str_strip_suffix(&word, ".#") == (input->expert != WF_NO_NUMBER) &&
           wf_str_equal(word, input->stem);
}

static const char *layers_of(const struct wf_family *family)
{
    return family->layers ? family->layers : "model.layers.";
}

/* Where MLX moves the layers, it has moved all else too. Its own modules are named switch_*. */
static bool mlx_keeps(const struct wf_rules *rules, const struct wf_rule_input *input)
{
    return rules->mlx_layers && !wf_str_contains(input->stem, ".switch_") &&
           (input->layer != WF_NO_NUMBER ||
            strcmp(rules->mlx_layers, layers_of(rules->scope.family)) == 0);
}

bool wf_rules_find(const struct wf_rules *rules, const struct wf_rule_input *input,
                   struct wf_match *match, struct wf_error *error)
{
    const struct wf_family *family = rules->scope.family;
    match->scope = rules->scope;
    match->scope.layer = input->layer;
    for (size_t i = 0; i < WF_MAX_LISTS && family->rules[i]; i++)
        for (match->rule = family->rules[i]; match->rule->from; match->rule++) {
            struct wf_str words = wf_str_of(match->rule->from);
            for (match->input = 0; words.bytes > 0; match->input++)
                if (matches(wf_str_take_until(&words, ' '), input, match) &&
                    wf_formula_holds(&match->scope, match->rule->when)) {
                    match->input_count = count_words(match->rule->from);
                    return true;
                }
        }
    *match = (struct wf_match){&keep_name, .input_count = 1, .ending = input->ending,
                               .scope = match->scope};
    return mlx_keeps(rules, input) || wf_fail(error, "no Hugging Face name is known for it");
}

size_t wf_rule_count_outputs(const struct wf_rule *rule)
{
    return rule->steps[0].transform == WF_UNSTACK ? 0 : count_words(rule->to);
}

static const char *spell(const struct wf_rules *rules, const struct wf_rule_input *input,
                         struct wf_str word, const char *ending, struct wf_arena *arena)
{
    const struct wf_family *family = rules->scope.family;
    char layer[MAX_PREFIX_BYTES] = "";
    if (!wf_str_strip_prefix(&word, "/") && input->layer != WF_NO_NUMBER) {
        bool is_extra = input->layer >= rules->layer_count;
        (void)snprintf(layer, sizeof layer, "%s%u.",
                       is_extra ? family->extra_layers : layers_of(family),
                       input->layer - (is_extra ? (uint32_t)rules->layer_count : 0));
    }
    if (wf_str_is(word, keep_name.to))
        return wf_arena_printf(arena, "%s%.*s%s", layer, (int)input->stem.bytes, input->stem.data,
                               ending);
    int before = (int)strcspn(word.data, "#% ");
    if ((size_t)before == word.bytes)
        return wf_arena_printf(arena, "%s%.*s%s", layer, before, word.data, ending);
    return wf_arena_printf(arena, "%s%.*s%u%.*s%s", layer, before, word.data,
                           word.data[before] == '#' ? input->expert : input->layer,
                           (int)word.bytes - before - 1, word.data + before + 1, ending);
}

bool wf_rules_name_output(const struct wf_rules *rules, const struct wf_rule_input *input,
                          const struct wf_match *match, uint32_t index, struct wf_arena *arena,
                          struct wf_rule_output *output, struct wf_error *error)
{
    struct wf_str words = wf_str_of(match->rule->to);
    *output = (struct wf_rule_output){.next = *input};
    if (wf_rule_count_outputs(match->rule) == 0) {
        output->next.expert = index;
        index = 0;
    }
    struct wf_str word = {0};
    for (uint32_t i = 0; i <= index; i++)
        word = wf_str_take_until(&words, ' ');
    output->next.is_intermediate = wf_str_strip_prefix(&word, "@");
    if (output->next.is_intermediate)
        output->next.stem = word;
    else
        output->name = spell(rules, &output->next, word, match->ending, arena);
    return output->next.is_intermediate || output->name || wf_fail_memory(error);
}

static bool walk_layers(const struct wf_tensor_walk *walk, const struct wf_tensor_group *group,
                        struct wf_str stem, const char *ending)
{
    struct wf_scope scope = walk->scope;
    struct wf_rule_input input = {.stack = "", .expert = WF_NO_NUMBER, .ending = ending};
    bool is_outside = wf_str_strip_prefix(&stem, "/");
    if (!is_outside)
        input.stack = wf_gguf_name_take_stack(&stem);
    input.stem = stem;
    uint32_t layers = strcmp(input.stack, "dec.") == 0 ? walk->decoder_layers : walk->layers;
    for (uint32_t i = 0; i < (is_outside ? 1 : layers); i++) {
        input.layer = scope.layer = is_outside ? WF_NO_NUMBER : i;
        if (wf_formula_holds(&scope, group->when) && !walk->visit(walk->context, group, &input))
            return false;
    }
    return true;
}

bool wf_walk_tensors(const struct wf_tensor_walk *walk)
{
    for (const struct wf_tensor_group *group = walk->scope.family->tensors; group->stems; group++)
        for (struct wf_str stems = wf_str_of(group->stems); stems.bytes > 0;) {
            struct wf_str stem = wf_str_take_until(&stems, ' ');
            if ((group->endings & WF_WEIGHT && !walk_layers(walk, group, stem, ".weight")) ||
                (group->endings & (WF_BIAS | WF_BIAS_OR_ZERO) &&
                 !walk_layers(walk, group, stem, ".bias")) ||
                (group->endings & WF_BARE && !walk_layers(walk, group, stem, "")))
                return false;
        }
    return true;
}
