/*
 * From Hugging Face's tensors to GGUF's or MLX's. To make a stored tensor, this finds its rule,
 * fetches the rule's outputs, and undoes the steps in reverse order.
 */
#include "core/convert/directions.h"
#include "core/convert/names.h"
#include "core/convert/rules.h"

struct reversal {
    struct wf_model *model;
    struct wf_rules rules;
    const struct wf_model *source; /* finished, with Hugging Face's names */
    /* By `sequence` in `source`: NULL, or values to use instead. */
    const struct wf_tensor *const *changed;
    bool has_used_change;
    struct wf_error *error;
};

static const struct wf_tensor *make(struct reversal *reversal, const struct wf_rule_input *input);

/* Fails with ENOENT if the source lacks a tensor that the output needs. */
static const struct wf_tensor *fetch(struct reversal *reversal, const struct wf_rule_input *input,
                                     const struct wf_match *match, uint32_t index)
{
    struct wf_rule_output output;
    if (!wf_rules_name_output(&reversal->rules, input, match, index, &reversal->model->arena,
                              &output, reversal->error))
        return NULL;
    if (!output.name)
        return make(reversal, &output.next);
    if (!wf_model_find_tensor(reversal->source, output.name, &index)) {
        wf_error_set_errno(reversal->error, ENOENT, "tensor %s", output.name);
        return NULL;
    }
    const struct wf_tensor *tensor = reversal->source->tensors[index];
    const struct wf_tensor *changed =
        reversal->changed ? reversal->changed[tensor->sequence] : NULL;
    reversal->has_used_change |= changed != NULL;
    return changed ? changed : tensor;
}

/* If the rule has an output for each expert, there are as many as the source has. */
static bool fetch_all(struct reversal *reversal, const struct wf_rule_input *input,
                      const struct wf_match *match, struct wf_buffer *outputs)
{
    size_t count = wf_rule_count_outputs(match->rule);
    for (uint32_t i = 0; count == 0 || i < count; i++) {
        const struct wf_tensor *output = fetch(reversal, input, match, i);
        if (!output)
            return count == 0 && i > 0 && reversal->error->code == ENOENT;
        wf_buffer_add(outputs, &output, sizeof output);
        if (outputs->failed)
            return wf_fail_memory(reversal->error);
    }
    return true;
}

static const struct wf_tensor *make(struct reversal *reversal, const struct wf_rule_input *input)
{
    struct wf_match match;
    struct wf_buffer outputs = {0};
    if (!wf_rules_find(&reversal->rules, input, &match, reversal->error))
        return NULL;
    bool ok = fetch_all(reversal, input, &match, &outputs);
    struct wf_operands operands = {
        reversal->model,   &match.scope,         strcmp(input->ending, ".bias") == 0,
        match.input_count, (void *)outputs.data, outputs.bytes / sizeof(void *)};
    for (size_t i = WF_MAX_RULE_STEPS; ok && i-- > 0;)
        ok = wf_step_undo(&match.rule->steps[i], &operands, reversal->error);
    const struct wf_tensor *result = ok ? operands.tensors[match.input] : NULL;
    wf_buffer_free(&outputs);
    return result;
}

const struct wf_tensor *wf_names_gguf_tensor(struct wf_model *model, const struct wf_model *source,
                                             struct wf_str architecture, struct wf_str name,
                                             struct wf_error *error)
{
    struct reversal reversal = {model, .source = source, .error = error};
    if (!wf_rules_open(&reversal.rules, source, architecture, error))
        return NULL;
    struct wf_rule_input input = wf_rule_input_of(&reversal.rules, name);
    return make(&reversal, &input);
}

bool wf_restore_by_rules(struct wf_model *model, const struct wf_model *renamed,
                         const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                         struct wf_error *error)
{
    struct reversal reversal = {model, .source = renamed, .changed = changed, .error = error};
    if (!(renamed->base->naming == WF_NAMING_GGUF
              ? wf_rules_open(&reversal.rules, renamed, renamed->architecture, error)
              : wf_rules_open_mlx(&reversal.rules, renamed, error)))
        return true; /* no tensor was renamed */
    for (uint32_t i = 0; i < renamed->base->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->base->tensors[i];
        struct wf_rule_input input = wf_rule_input_of(&reversal.rules, tensor->name.unique);
        reversal.has_used_change = false;
        const struct wf_tensor *made = make(&reversal, &input);
        if (!made && (reversal.has_used_change || error->code == ENOMEM))
            return wf_fail_in(error, "tensor %s cannot be put back as stored", tensor->name.shown);
        if (reversal.has_used_change)
            stored[tensor->sequence] = made;
    }
    return true;
}
