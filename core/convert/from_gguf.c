/* From GGUF's or MLX's tensors to Hugging Face's: each goes forwards through its family's rules. */
#include "core/base/map.h"
#include "core/convert/comfy.h"
#include "core/convert/directions.h"
#include "core/convert/rules.h"
#include "core/convert/scales.h"

#include <assert.h>
#include <stdlib.h>

/* A header can claim any number of experts at no cost. The largest models have 70,000 matrices. */
#define MAX_EXPERT_TENSORS 500000

/* A tensor on its way through the rules. */
struct item {
    struct wf_rule_input name;
    const struct wf_tensor *tensor;
    const struct wf_tensor *origin;
    bool has_several_origins;
};

/* The inputs of a rule that has several, as they turn up. */
struct join {
    struct join *next;
    size_t missing;
    struct item items[WF_MAX_RULE_INPUTS];
};

struct renaming {
    struct wf_model *model;
    struct wf_rules rules;
    bool is_delta; /* the tensors are an adapter's changes to weights */
    uint64_t expert_tensors;

    struct wf_arena scratch;
    struct wf_map names; /* that have been given */
    struct wf_map joins;
    struct join *last_join;
    struct wf_buffer scalable; /* of struct wf_scalable */
    bool *is_left;             /* by `sequence`: the tensor stays as stored */
    struct wf_error why;       /* a tensor cannot be renamed */
    struct wf_error *error;
};

static bool rename_item(struct renaming *renaming, struct item item);

static bool list_item(struct renaming *renaming, struct item item, const char *name)
{
    struct wf_error *why = &renaming->why;
    if (wf_map_get(&renaming->names, wf_str_of(name)))
        return wf_fail(why, "another tensor already has the name %s", name);
    struct wf_tensor *tensor =
        wf_model_list_as(renaming->model, item.tensor, wf_str_of(name), item.origin, why);
    if (tensor && !item.has_several_origins)
        wf_buffer_add(&renaming->scalable, &(struct wf_scalable){tensor, item.name.expert},
                      sizeof(struct wf_scalable));
    return tensor &&
           (wf_map_put(&renaming->names, tensor->name.stored, tensor) || wf_fail_memory(why));
}

static bool apply_step(struct renaming *renaming, const struct wf_rule_step *step,
                       struct wf_operands *operands)
{
    const struct wf_tensor *input = operands->tensors[0];
    if (renaming->is_delta && step->transform == WF_SUBTRACT_ONE)
        return true;
    if (renaming->is_delta && step->transform == WF_LOG_OF_NEGATIVE)
        return wf_fail(&renaming->why,
                       "GGUF stores -exp(A_log), so an adapter's delta cannot be added");
    if (step->transform == WF_UNSTACK && input->rank > 0) {
        if (input->shape[0] > MAX_EXPERT_TENSORS - renaming->expert_tensors)
            return wf_fail(&renaming->why, "the experts' tensors pass the limit of %d",
                           MAX_EXPERT_TENSORS);
        renaming->expert_tensors += input->shape[0];
    }
    return wf_step_apply(step, operands, &renaming->why);
}

static bool apply_rule(struct renaming *renaming, const struct item *items,
                       const struct wf_match *match)
{
    assert(match->input_count > 0);
    struct item item = items[0];
    const struct wf_tensor *inputs[WF_MAX_RULE_INPUTS] = {item.tensor};
    for (size_t i = 1; i < match->input_count; i++) {
        inputs[i] = items[i].tensor;
        item.has_several_origins |= items[i].has_several_origins || items[i].origin != item.origin;
    }
    struct wf_operands operands = {
        renaming->model,    &match->scope, strcmp(item.name.ending, ".bias") == 0,
        match->input_count, inputs,        match->input_count};
    for (size_t i = 0; i < WF_MAX_RULE_STEPS; i++)
        if (!apply_step(renaming, &match->rule->steps[i], &operands))
            return false;

    for (uint32_t i = 0; *match->rule->to && i < operands.count; i++) {
        struct wf_rule_output output;
        if (!wf_rules_name_output(&renaming->rules, &items[0].name, match, i,
                                  &renaming->model->arena, &output, &renaming->why))
            return false;
        item.name = output.next;
        item.tensor = operands.tensors[i];
        if (!(output.name ? list_item(renaming, item, output.name) : rename_item(renaming, item)))
            return false;
    }
    return true;
}

/* The rule is applied when the last of its inputs turns up. */
static bool add_to_join(struct renaming *renaming, struct item item, const struct wf_match *match)
{
    const char *key = wf_arena_printf(&renaming->scratch, "%u %s%s", item.name.layer,
                                      match->rule->from, match->ending);
    if (!key)
        return wf_fail_memory(&renaming->why);
    struct join *join = wf_map_get(&renaming->joins, wf_str_of(key));
    if (!join) {
        join = wf_arena_alloc(&renaming->scratch, 1, sizeof *join);
        if (!join || !wf_map_put(&renaming->joins, wf_str_of(key), join))
            return wf_fail_memory(&renaming->why);
        *join = (struct join){.next = renaming->last_join, .missing = match->input_count};
        renaming->last_join = join;
    }
    if (join->items[match->input].tensor)
        return wf_fail(&renaming->why, "another tensor holds the same part of the weight");
    join->items[match->input] = item;
    if (join->missing == 1 && !apply_rule(renaming, join->items, match))
        return false;
    join->missing--;
    return true;
}

/* Fails with the reason in `why`. */
static bool rename_item(struct renaming *renaming, struct item item)
{
    struct wf_match match;
    return wf_rules_find(&renaming->rules, &item.name, &match, &renaming->why) &&
           (match.input_count > 1 ? add_to_join(renaming, item, &match)
                                  : apply_rule(renaming, &item, &match));
}

static bool leave_as_stored(struct renaming *renaming, const struct wf_tensor *tensor)
{
    if (renaming->is_left[tensor->sequence])
        return true;
    renaming->is_left[tensor->sequence] = true;
    wf_error_prefix(&renaming->why, "tensor %s stays as stored", tensor->name.shown);
    return wf_model_warn_unconverted(renaming->model, &renaming->why, renaming->error) &&
           wf_comfy_inherit(renaming->model, tensor, renaming->error);
}

static bool rename_all(struct renaming *renaming)
{
    const struct wf_model *base = renaming->model->base;
    bool has_scales = false;
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        const struct wf_tensor *tensor = base->tensors[i];
        struct item item = {wf_rule_input_of(&renaming->rules, tensor->name.unique), tensor,
                            .origin = tensor};
        if (wf_is_scale(tensor))
            has_scales = true;
        else if (!rename_item(renaming, item) && !leave_as_stored(renaming, tensor))
            return false;
    }
    for (const struct join *join = renaming->last_join; join; join = join->next)
        for (size_t i = 0; join->missing > 0 && i < WF_MAX_RULE_INPUTS; i++) {
            wf_error_set(&renaming->why,
                         "a tensor to be joined with it is missing or does not fit");
            if (join->items[i].origin && !leave_as_stored(renaming, join->items[i].origin))
                return false;
        }
    return !has_scales || wf_rename_scales(renaming->model, &renaming->scalable, renaming->error);
}

static bool leave_all_as_stored(struct wf_model *model, struct wf_error *why,
                                struct wf_error *error)
{
    wf_error_prefix(why, "the tensors stay as stored");
    bool ok = wf_model_warn_unconverted(model, why, error);
    for (uint32_t i = 0; ok && i < model->base->tensor_count; i++)
        ok = wf_comfy_inherit(model, model->base->tensors[i], error);
    return ok;
}

bool wf_rename_by_rules(struct wf_model *model, const struct wf_model *like, struct wf_error *error)
{
    struct renaming renaming = {.model = model, .is_delta = like != NULL, .error = error};
    const struct wf_model *base = model->base;
    if (!(base->naming == WF_NAMING_GGUF ? wf_rules_open(&renaming.rules, like ? like : base,
                                                         base->architecture, &renaming.why)
                                         : wf_rules_open_mlx(&renaming.rules, base, &renaming.why)))
        return leave_all_as_stored(model, &renaming.why, error);

    renaming.is_left = calloc(base->tensor_count + 1, sizeof *renaming.is_left);
    bool ok = renaming.is_left ? rename_all(&renaming) : wf_fail_memory(error);
    free(renaming.is_left);
    wf_buffer_free(&renaming.scalable);
    wf_map_free(&renaming.names);
    wf_map_free(&renaming.joins);
    wf_arena_free(&renaming.scratch);
    return ok;
}
