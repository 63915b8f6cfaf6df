/*
 * From Hugging Face's tensors to GGUF's or MLX's. To make a stored tensor, this finds its rule,
 * fetches the rule's outputs, and undoes the steps in reverse order.
 */
#include "core/convert/to_gguf.h"

#include "core/convert/directions.h"
#include "core/convert/names.h"

static const struct wf_tensor *fetch(struct wf_reversal *reversal,
                                     const struct wf_rule_input *input,
                                     const struct wf_match *match, uint32_t index)
{
    struct wf_rule_output output;
    if (!wf_rules_name_output(&reversal->rules, input, match, index, &reversal->model->arena,
                              &output, reversal->error))
        return NULL;
    return output.name ? reversal->find(reversal, output.name)
                       : wf_reversal_make(reversal, &output.next);
}

static bool fetch_all(struct wf_reversal *reversal, const struct wf_rule_input *input,
                      const struct wf_match *match, struct wf_buffer *outputs)
{
    uint64_t count = wf_rule_count_outputs(match->rule);
    count = count > 0 ? count : reversal->experts;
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

const struct wf_tensor *wf_reversal_make(struct wf_reversal *reversal,
                                         const struct wf_rule_input *input)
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

struct source {
    const struct wf_model *model; /* finished, with Hugging Face's names */
    /* By `sequence` in that model: NULL, or values to use instead. */
    const struct wf_tensor *const *changed;
    bool has_used_change;
};

static const struct wf_tensor *find_in_source(struct wf_reversal *reversal, const char *name)
{
    struct source *source = reversal->context;
    uint32_t index;
    if (!wf_model_find_tensor(source->model, name, &index)) {
        wf_error_set_errno(reversal->error, ENOENT, "tensor %s", name);
        return NULL;
    }
    const struct wf_tensor *tensor = source->model->tensors[index];
    const struct wf_tensor *changed = source->changed ? source->changed[tensor->sequence] : NULL;
    source->has_used_change |= changed != NULL;
    return changed ? changed : tensor;
}

const struct wf_tensor *wf_names_gguf_tensor(struct wf_model *model, const struct wf_model *source,
                                             struct wf_str architecture, struct wf_str name,
                                             struct wf_error *error)
{
    struct wf_reversal reversal = {model, .find = find_in_source,
                                   .context = &(struct source){.model = source}, .error = error};
    if (!wf_rules_open(&reversal.rules, source, architecture, error))
        return NULL;
    struct wf_rule_input input = wf_rule_input_of(&reversal.rules, name);
    return wf_reversal_make(&reversal, &input);
}

bool wf_restore_by_rules(struct wf_model *model, const struct wf_model *renamed,
                         const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                         struct wf_error *error)
{
    struct source source = {renamed, changed, false};
    struct wf_reversal reversal = {model, .find = find_in_source, .context = &source,
                                   .error = error};
    if (!(renamed->base->naming == WF_NAMING_GGUF
              ? wf_rules_open(&reversal.rules, renamed, renamed->architecture, error)
              : wf_rules_open_mlx(&reversal.rules, renamed, error)))
        return true; /* no tensor was renamed */
    for (uint32_t i = 0; i < renamed->base->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->base->tensors[i];
        struct wf_rule_input input = wf_rule_input_of(&reversal.rules, tensor->name.unique);
        source.has_used_change = false;
        const struct wf_tensor *made = wf_reversal_make(&reversal, &input);
        if (!made && (source.has_used_change || error->code == ENOMEM))
            return wf_fail_in(error, "tensor %s cannot be put back as stored", tensor->name.shown);
        if (source.has_used_change)
            stored[tensor->sequence] = made;
    }
    return true;
}
