/* Whether the class of a family, with its config, covers every key and tensor of a GGUF. */
#include "core/convert/config.h"
#include "core/convert/names.h"
#include "core/convert/rules.h"
#include "core/model/derived.h"

struct coverage {
    struct wf_config config;
    struct wf_rules rules;
    const struct wf_model *model;
    const char *class_name;
    uint32_t layers, extra_layers, experts;
    bool *is_expected; /* by the index of a tensor */
    bool may_lack;     /* the tensors that are being looked for */
    bool lacks_bias;
    struct wf_error *error;
};

static bool is_harmless(const struct wf_config *config, struct wf_str key)
{
    struct wf_scope scope = config->scope;
    scope.key_uses = NULL;
    const char *formula = wf_family_formula(scope.family, "$", key);
    struct wf_result allowed;
    if (!formula || !wf_formula_evaluate(&scope, formula, &allowed, config->error))
        return false;
    struct wf_result found = wf_scope_number(&scope, scope.architecture, key);
    return allowed.type == WF_RESULT_OMITTED ||
           (wf_result_is_number(found) && found.number == allowed.number);
}

static bool check_keys(const struct coverage *coverage)
{
    const struct wf_scope *scope = &coverage->config.scope;
    for (uint32_t i = 0; i < scope->model->key_count; i++) {
        const char *shown = scope->model->keys[i]->name.shown;
        struct wf_str name = wf_str_of(shown);
        if (wf_str_starts_with(name, "prism.hadamard."))
            return wf_fail(coverage->error, "the weights are in a rotated basis (%s)", shown);
        if (!wf_str_strip_prefix(&name, scope->family->architecture) ||
            !wf_str_strip_prefix(&name, "."))
            continue;
        if (scope->key_uses[i] == WF_KEY_UNUSABLE)
            return wf_fail(coverage->error, "the key %s has the wrong type or length", shown);
        if (scope->key_uses[i] == WF_KEY_UNREAD && !is_harmless(&coverage->config, name))
            return wf_fail(coverage->error,
                           "the key %s may change the outputs, and %s has no setting for its value",
                           shown, coverage->class_name);
    }
    return true;
}

static bool check_conditions(const struct coverage *coverage)
{
    const struct wf_scope *scope = &coverage->config.scope;
    WF_EACH_ROW(field, scope->family)
        if (field->name[0] == '!' && !wf_formula_holds(scope, field->formula))
            return wf_fail(coverage->error, "%s %s", coverage->class_name, field->name + 1);
    return true;
}

static bool expect_renamed(struct coverage *coverage, const char *name)
{
    uint32_t index;
    bool is_there = wf_model_find_tensor(coverage->model, name, &index);
    if (is_there)
        coverage->is_expected[index] = true;
    coverage->lacks_bias |= !is_there;
    if (is_there || coverage->may_lack)
        return true;
    return wf_fail(coverage->error, "%s needs the tensor %s, which the model lacks",
                   coverage->class_name, name);
}

/* A count that the model states; 0 if it does not. */
static uint32_t count_of(const struct coverage *coverage, const char *formula)
{
    struct wf_numbers numbers;
    return wf_formula_counts(&coverage->config.scope, formula, &numbers, coverage->error)
               ? (uint32_t)wf_min(numbers.values[0], WF_NO_NUMBER - 1)
               : 0;
}

/* Follows a name of GGUF's through the rules, and looks for each tensor that it leads to. */
static bool expect(struct coverage *coverage, const struct wf_rule_input *input)
{
    struct wf_match match;
    if (!wf_rules_find(&coverage->rules, input, &match, coverage->error))
        return false;
    size_t count = wf_rule_count_outputs(match.rule);
    if (count == 0)
        count = coverage->experts;
    for (uint32_t i = 0; i < count; i++) {
        struct wf_rule_output output;
        if (!wf_rules_name_output(&coverage->rules, input, &match, i, &coverage->config.arena,
                                  &output, coverage->error) ||
            !(output.name ? expect_renamed(coverage, output.name) : expect(coverage, &output.next)))
            return false;
    }
    return true;
}

static bool expect_in_group(void *context, const struct wf_tensor_group *group,
                            const struct wf_rule_input *input)
{
    struct coverage *coverage = context;
    coverage->may_lack = group->endings == WF_BIAS_OR_ZERO;
    return expect(coverage, input);
}

/* Scales serve quantized kernels alone, and further layers only predict tokens ahead. */
static bool is_optional(const struct coverage *coverage, const struct wf_tensor *tensor)
{
    struct wf_str stored = wf_tensor_as_stored(tensor)->name.unique;
    const char *stack;
    uint32_t layer = wf_gguf_name_take_layer(&stored, &stack);
    return tensor->part_of || wf_str_ends_with(tensor->name.unique, "_scale") ||
           (layer >= coverage->layers && layer - coverage->layers < coverage->extra_layers);
}

static bool check_tensors(struct coverage *coverage)
{
    const struct wf_model *model = coverage->model;
    coverage->layers = count_of(coverage, "$block_count - ($nextn_predict_layers | 0)");
    coverage->extra_layers = count_of(coverage, "$nextn_predict_layers");
    coverage->experts = count_of(coverage, "$expert_count");
    coverage->is_expected =
        wf_arena_alloc(&coverage->config.arena, model->tensor_count + 1, sizeof(bool));
    if (!coverage->is_expected)
        return wf_fail_memory(coverage->error);
    struct wf_tensor_walk walk = {coverage->config.scope, coverage->layers,
                                  count_of(coverage, "$decoder_block_count | $block_count"),
                                  expect_in_group, coverage};
    walk.scope.members = coverage->config.members;
    walk.scope.member_count = coverage->config.count;
    if (wf_max(walk.layers, walk.decoder_layers) > model->tensor_count)
        return wf_fail(coverage->error, "the model has fewer tensors than layers");
    if (!wf_walk_tensors(&walk))
        return false;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!coverage->is_expected[i] && !is_optional(coverage, model->tensors[i]))
            return wf_fail(coverage->error, "%s has no place for the tensor %s",
                           coverage->class_name, model->tensors[i]->name.shown);
    return true;
}

bool wf_names_check_keys(const struct wf_model *model, struct wf_error *error)
{
    struct coverage coverage = {.model = model, .error = error};
    bool ok = wf_config_open(&coverage.config, model, NULL, "float32", error);
    if (ok) {
        coverage.class_name = coverage.config.scope.family->class_name;
        ok = check_conditions(&coverage) && check_keys(&coverage);
    }
    wf_config_close(&coverage.config);
    return ok;
}

bool wf_names_check_coverage(const struct wf_model *model, struct wf_buffer *assumed,
                             struct wf_error *error)
{
    struct coverage coverage = {.model = model, .error = error};
    bool ok = wf_config_open(&coverage.config, model, NULL, "float32", error) &&
              wf_rules_open(&coverage.rules, model, model->architecture, error);
    if (ok) {
        coverage.class_name = coverage.rules.scope.family->class_name;
        ok = check_conditions(&coverage) && check_keys(&coverage) && check_tensors(&coverage);
    }
    if (ok && coverage.lacks_bias)
        wf_buffer_add_text(assumed, "the biases that the file lacks are zero, as transformers "
                                    "makes them\n");
    wf_config_close(&coverage.config);
    return ok && (!assumed->failed || wf_fail_memory(error));
}
