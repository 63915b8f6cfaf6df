#include "core/convert/gguf.h"

#include "core/base/map.h"
#include "core/convert/comfy.h"
#include "core/convert/naming.h"
#include "core/convert/operation.h"
#include "core/convert/scales.h"
#include "core/ops/rows.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_NAME_BYTES 160

/* A header can claim any number of experts at no cost. The largest models have 70,000 matrices. */
#define MAX_EXPERT_TENSORS 500000

/* A tensor on its way through the rules. */
struct item {
    const struct wf_tensor *tensor;
    const struct wf_tensor *origin;
    const char *stack;
    uint32_t layer;
    uint32_t expert;
    struct wf_str stem;
    const char *ending; /* ".weight", ".bias" or "" */
};

/* The inputs of a join, as they turn up. */
struct join {
    struct join *next;
    size_t missing;
    struct item items[WF_MAX_JOINED];
};

struct renaming {
    struct wf_model *model;
    struct wf_scope scope;
    bool only_moves;
    uint64_t layer_count; /* before the extra ones */
    uint64_t expert_tensors;

    struct wf_arena scratch;
    struct wf_map names; /* that have been given */
    struct wf_map joins;
    struct join *last_join;
    bool *is_left;       /* as stored, by `sequence` */
    struct wf_error why; /* a tensor cannot be renamed */
    struct wf_error *error;
};

static bool rename_item(struct renaming *renaming, struct item item);

/* Takes the first of some words with spaces between them. */
static struct wf_str take_word(const char **words)
{
    struct wf_str word = {*words, strcspn(*words, " ")};
    *words += word.bytes + ((*words)[word.bytes] == ' ');
    return word;
}

static size_t count_words(const char *words)
{
    size_t count = 0;
    while (take_word(&words).bytes > 0)
        count++;
    return count;
}

static void set_name(struct item *item, struct wf_str name)
{
    item->ending = wf_str_strip_suffix(&name, ".weight") ? ".weight"
                   : wf_str_strip_suffix(&name, ".bias") ? ".bias"
                                                         : "";
    item->expert = wf_gguf_name_take_expert(&name);
    item->stem = name;
}

struct match {
    const struct wf_rule *rule;
    size_t input;
    const char *ending; /* to carry over */
};

static bool matches(struct wf_str word, const struct item *item, struct match *match)
{
    match->ending = wf_str_strip_suffix(&word, item->ending) ? "" : item->ending;
    if (wf_str_starts_with(word, "_") && item->tensor == item->origin)
        return false;
    return wf_take_prefix(&word, "/") == (item->layer == WF_NO_NUMBER) &&
           wf_take_prefix(&word, item->stack) &&
           wf_str_strip_suffix(&word, ".#") == (item->expert != WF_NO_NUMBER) &&
           wf_str_equal(word, item->stem);
}

static bool find_rule(struct wf_scope scope, const struct item *item, struct match *match)
{
    const struct wf_family *family = scope.family;
    scope.layer = item->layer;
    for (size_t i = 0; i < WF_MAX_LISTS && family->rules[i]; i++)
        for (match->rule = family->rules[i]; match->rule->from; match->rule++) {
            const char *words = match->rule->from;
            for (match->input = 0; *words; match->input++)
                if (matches(take_word(&words), item, match) &&
                    wf_formula_holds(&scope, match->rule->when))
                    return true;
        }
    return false;
}

static const char *spell_name(struct renaming *renaming, const struct item *item,
                              struct wf_str word, const char *ending)
{
    const struct wf_family *family = renaming->scope.family;
    char layer[MAX_NAME_BYTES] = "";
    if (!wf_take_prefix(&word, "/") && item->layer != WF_NO_NUMBER) {
        bool is_extra = item->layer >= renaming->layer_count;
        const char *layers = family->layers ? family->layers : "model.layers.";
        (void)snprintf(layer, sizeof layer, "%s%u.", is_extra ? family->extra_layers : layers,
                       item->layer - (is_extra ? (uint32_t)renaming->layer_count : 0));
    }
    struct wf_arena *arena = &renaming->model->arena;
    const char *mark = strpbrk(word.data, "#%"); /* a final name is the rule's only one */
    if (!mark)
        return wf_arena_printf(arena, "%s%.*s%s", layer, (int)word.bytes, word.data, ending);
    int before = (int)(mark - word.data);
    return wf_arena_printf(arena, "%s%.*s%u%.*s%s", layer, before, word.data,
                           *mark == '#' ? item->expert : item->layer, (int)word.bytes - before - 1,
                           mark + 1, ending);
}

/* Lists the item under the name that `word` gives it, or hands it to a further rule. */
static bool deliver(struct renaming *renaming, struct item item, struct wf_str word,
                    const char *ending)
{
    struct wf_error *why = &renaming->why;
    if (wf_take_prefix(&word, "@")) {
        item.stem = word;
        return rename_item(renaming, item);
    }
    const char *name = spell_name(renaming, &item, word, ending);
    if (!name)
        return wf_fail_memory(why);
    if (wf_map_get(&renaming->names, wf_str_of(name)))
        return wf_fail(why, "another is %s already", name);

    struct wf_tensor *tensor =
        wf_model_new_view(renaming->model, item.tensor, item.tensor->shape, item.tensor->rank, why);
    if (!tensor)
        return false;
    tensor->name.stored = wf_str_of(name);
    tensor->origin = item.origin;
    return (wf_map_put(&renaming->names, tensor->name.stored, tensor) || wf_fail_memory(why)) &&
           wf_model_list_tensor(renaming->model, tensor, why);
}

static bool deliver_parts(struct renaming *renaming, const struct wf_operands *operands,
                          struct item whole, struct match match)
{
    bool is_stack = operands->operation == WF_UNSTACK;
    uint64_t count = !is_stack ? operands->count : whole.tensor->rank ? whole.tensor->shape[0] : 1;
    if (is_stack && count > MAX_EXPERT_TENSORS - renaming->expert_tensors)
        return wf_fail(&renaming->why, "the experts' tensors pass the limit of %d",
                       MAX_EXPERT_TENSORS);
    renaming->expert_tensors += is_stack ? count : 0;

    const char *words = match.rule->to;
    struct item part = whole;
    for (uint32_t i = 0; i == 0 || i < count; i++) {
        part.tensor = wf_operate(operands, &whole.tensor, 1, i, &renaming->why);
        part.expert = is_stack ? i : whole.expert;
        struct wf_str word = is_stack ? wf_str_of(words) : take_word(&words);
        if (!part.tensor || !deliver(renaming, part, word, match.ending))
            return false;
    }
    return true;
}

static bool apply_rule(struct renaming *renaming, const struct item *items, size_t count,
                       struct match match)
{
    const struct wf_tensor *inputs[WF_MAX_JOINED];
    for (size_t i = 0; i < count; i++)
        inputs[i] = items[i].tensor;
    struct item item = items[0];
    struct wf_scope scope = renaming->scope;
    scope.layer = item.layer;

    const struct wf_step *steps = match.rule->steps;
    for (size_t i = 0; i < WF_MAX_STEPS && steps[i].operation != WF_NO_OPERATION; i++, count = 1) {
        struct wf_operands operands = {.model = renaming->model,
                                       .operation = steps[i].operation,
                                       .is_bias = strcmp(item.ending, ".bias") == 0};
        if (!wf_formula_counts(&scope, steps[i].numbers, operands.numbers, &operands.count,
                               &renaming->why))
            return false;
        if (operands.operation == WF_SPLIT || operands.operation == WF_UNSTACK)
            return deliver_parts(renaming, &operands, item, match);
        if (renaming->only_moves && operands.operation == WF_LOG_OF_NEGATIVE)
            return wf_fail(&renaming->why, "a change to it is none to its logarithm");
        if (renaming->only_moves && operands.operation == WF_SUBTRACT_ONE)
            continue;
        inputs[0] = item.tensor = wf_operate(&operands, inputs, count, 0, &renaming->why);
        if (!item.tensor)
            return false;
    }
    return !*match.rule->to || deliver(renaming, item, wf_str_of(match.rule->to), match.ending);
}

/* The last input to turn up sets the rule off. */
static bool add_to_join(struct renaming *renaming, struct item item, struct match match)
{
    const char *key =
        wf_arena_printf(&renaming->scratch, "%u %s%s", item.layer, match.rule->from, match.ending);
    if (!key)
        return wf_fail_memory(&renaming->why);
    size_t count = count_words(match.rule->from);
    struct join *join = wf_map_get(&renaming->joins, wf_str_of(key));
    if (!join) {
        join = wf_arena_alloc(&renaming->scratch, 1, sizeof *join);
        if (!join || !wf_map_put(&renaming->joins, wf_str_of(key), join))
            return wf_fail_memory(&renaming->why);
        *join = (struct join){.next = renaming->last_join, .missing = count};
        renaming->last_join = join;
    }
    if (join->items[match.input].tensor)
        return wf_fail(&renaming->why, "it repeats a part of another");
    join->items[match.input] = item;
    if (join->missing == 1 && !apply_rule(renaming, join->items, count, match))
        return false;
    join->missing--;
    return true;
}

/* Fails with the reason in `why`. */
static bool rename_item(struct renaming *renaming, struct item item)
{
    struct match match;
    if (!find_rule(renaming->scope, &item, &match))
        return wf_fail(&renaming->why, "no Hugging Face name is known for it");
    return strchr(match.rule->from, ' ') ? add_to_join(renaming, item, match)
                                         : apply_rule(renaming, &item, 1, match);
}

static bool leave_as_stored(struct renaming *renaming, const struct wf_tensor *tensor)
{
    if (renaming->is_left[tensor->sequence])
        return true;
    renaming->is_left[tensor->sequence] = true;
    wf_error_prefix(&renaming->why, "tensor %s stays as stored", tensor->name.shown);
    return wf_naming_give_up(renaming->model, &renaming->why, renaming->error) &&
           wf_comfy_carry(renaming->model, tensor, renaming->error);
}

static bool rename_tensor(struct renaming *renaming, const struct wf_tensor *tensor)
{

    struct wf_str name = tensor->name.unique;
    struct item item = {.tensor = tensor, .origin = tensor};
    item.layer = wf_gguf_name_take_layer(&name, &item.stack);
    set_name(&item, name);
    return rename_item(renaming, item) || leave_as_stored(renaming, tensor);
}

static bool rename_all(struct renaming *renaming)
{
    const struct wf_model *base = renaming->model->base;
    struct wf_result layers;
    if (renaming->scope.family->extra_layers &&
        wf_formula_evaluate(&renaming->scope, "num_hidden_layers", &layers, &renaming->why) &&
        layers.number >= 1 && layers.number < UINT32_MAX)
        renaming->layer_count = (uint64_t)layers.number;

    bool has_scales = false;
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        if (wf_is_scale(base->tensors[i]))
            has_scales = true;
        else if (!rename_tensor(renaming, base->tensors[i]))
            return false;
    }
    for (const struct join *join = renaming->last_join; join; join = join->next)
        for (size_t i = 0; join->missing > 0 && i < WF_MAX_JOINED; i++) {
            wf_error_set(&renaming->why, "what belongs with it is missing, or does not fit");
            if (join->items[i].origin && !leave_as_stored(renaming, join->items[i].origin))
                return false;
        }
    return !has_scales || wf_rename_scales(renaming->model, renaming->error);
}

static bool carry_all(struct wf_model *model, struct wf_error *why, struct wf_error *error)
{
    wf_error_prefix(why, "the tensors stay as stored");
    bool ok = wf_naming_give_up(model, why, error);
    for (uint32_t i = 0; ok && i < model->base->tensor_count; i++)
        ok = wf_comfy_carry(model, model->base->tensors[i], error);
    return ok;
}

bool wf_rename_gguf(struct wf_model *model, const struct wf_model *like, struct wf_error *error)
{
    struct renaming renaming = {
        .model = model,
        .scope = {.model = wf_model_as_stored(like ? like : model),
                  .architecture = model->architecture,
                  .layer = WF_NO_NUMBER},
        .only_moves = like != NULL,
        .layer_count = UINT64_MAX,
        .error = error,
    };
    if (!wf_find_family(&renaming.scope, &renaming.why))
        return carry_all(model, &renaming.why, error);

    renaming.is_left = calloc(model->base->tensor_count + 1, sizeof *renaming.is_left);
    bool ok = renaming.is_left ? rename_all(&renaming) : wf_fail_memory(error);
    free(renaming.is_left);
    wf_map_free(&renaming.names);
    wf_map_free(&renaming.joins);
    wf_arena_free(&renaming.scratch);
    return ok;
}
