#include "core/combine/lora/targets.h"

/* A header can claim many experts at no cost. The largest models have 70,000 matrices. */
#define MAX_ALIASES 2000000

struct part {
    struct wf_target_place place;
    uint64_t number;
    struct part *next;
};

/* All that one pass has found under one loose name. */
struct weight {
    size_t pass;
    struct part *parts;
    size_t count;
    uint64_t parts_per_expert;
    bool is_stacked;
};

/* The map has this value for a loose name that several tensors share. */
static struct wf_tensor several;

struct wf_shape wf_shape_of(const struct wf_tensor *tensor)
{
    struct wf_shape shape = {.rank = tensor->rank};
    for (uint32_t i = 0; i < tensor->rank; i++)
        shape.extents[i] = tensor->shape[i];
    return shape;
}

const struct wf_tensor *wf_target_tensor(const struct wf_target *target)
{
    const struct wf_target_place *place = target->places;
    return target->count == 1 && place->elements == place->tensor->elements ? place->tensor : NULL;
}

static bool can_be_target(const struct wf_tensor *tensor)
{
    struct wf_str name = tensor->name.unique;
    return !tensor->part_of && name.bytes > 0 && name.bytes <= WF_MAX_TARGET_BYTES &&
           !memchr(name.data, '\0', name.bytes);
}

bool wf_targets_add(struct wf_targets *targets, struct wf_tensor *tensor, struct wf_error *error)
{
    if (!can_be_target(tensor))
        return true;
    struct wf_loose_name room;
    struct wf_str loose = wf_loosen(&targets->loosening, tensor->name.unique, &room);
    loose.data = wf_arena_copy(&targets->arena, loose.data, loose.bytes);
    return (loose.data && wf_map_put(&targets->exact, tensor->name.unique, tensor) &&
            wf_map_put(&targets->loose, loose,
                       wf_map_get(&targets->loose, loose) ? &several : tensor)) ||
           wf_fail_memory(error);
}

bool wf_targets_open(struct wf_targets *targets, const struct wf_model *model,
                     struct wf_error *error)
{
    *targets = (struct wf_targets){.model = model, .loosening = wf_loosening_of(model)};
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!wf_targets_add(targets, model->tensors[i], error))
            return false;
    return true;
}

void wf_targets_close(struct wf_targets *targets)
{
    wf_map_free(&targets->exact);
    wf_map_free(&targets->loose);
    wf_map_free(&targets->aliases);
    wf_arena_free(&targets->arena);
}

static const struct wf_tensor *look_up(const struct wf_targets *targets, struct wf_str name)
{
    struct wf_loose_name room;
    const struct wf_tensor *found = wf_map_get(&targets->exact, name);
    if (found || name.bytes > WF_MAX_TARGET_BYTES)
        return found;
    return wf_map_get(&targets->loose, wf_loosen(&targets->loosening, name, &room));
}

const struct wf_tensor *wf_targets_get(const struct wf_targets *targets, const char *name)
{
    const struct wf_tensor *found = look_up(targets, wf_str_of(name));
    return found == &several ? NULL : found;
}

/* An earlier pass has the last word on a name. Two rules may give one tensor the same loose name.
 */
static bool add_alias(const struct wf_alias *alias, void *context, struct wf_error *error)
{
    struct wf_targets *targets = context;
    if (++targets->alias_count > MAX_ALIASES)
        return wf_fail(error, "the other names of the base's tensors pass the limit of %d",
                       MAX_ALIASES);
    struct wf_loose_name room;
    struct wf_str loose = wf_loosen(&targets->loosening, alias->name, &room);
    struct weight *weight = wf_map_get(&targets->aliases, loose);
    if (!weight) {
        weight = wf_arena_alloc(&targets->arena, 1, sizeof *weight);
        loose.data = wf_arena_copy(&targets->arena, loose.data, loose.bytes);
        if (!weight || !loose.data || !wf_map_put(&targets->aliases, loose, weight))
            return wf_fail_memory(error);
        *weight =
            (struct weight){targets->passes, NULL, 0, alias->parts_per_expert, alias->is_stacked};
    }
    if (weight->pass != targets->passes ||
        (weight->parts && weight->parts->number == alias->part &&
         memcmp(&weight->parts->place, &alias->place, sizeof alias->place) == 0))
        return true;
    struct part *part = wf_arena_alloc(&targets->arena, 1, sizeof *part);
    if (!part)
        return wf_fail_memory(error);
    *part = (struct part){alias->place, alias->part, weight->parts};
    weight->parts = part;
    weight->count++;
    return true;
}

static bool find_alias(struct wf_targets *targets, struct wf_str name, const struct weight **weight,
                       struct wf_error *error)
{
    struct wf_loose_name room;
    struct wf_str loose = wf_loosen(&targets->loosening, name, &room);
    const struct wf_alias_set *set;
    while (!(*weight = wf_map_get(&targets->aliases, loose)) &&
           (set = wf_alias_set_at(targets->passes / 2))) {
        for (uint32_t i = 0; i < targets->model->tensor_count; i++) {
            const struct wf_tensor *tensor = targets->model->tensors[i];
            if (can_be_target(tensor) &&
                !wf_aliases_visit(set, targets->passes % 2, tensor, add_alias, targets, error))
                return false;
        }
        targets->passes++;
    }
    return true;
}

/* The parts of a weight are rows of one length. A part of a bias has rows of one element. */
static bool find_shape(const struct weight *weight, struct wf_target *target)
{
    const struct wf_tensor *first = target->places[0].tensor;
    if (wf_target_tensor(target) && (!weight->is_stacked || first->rank == 3)) {
        target->shape = wf_shape_of(first);
        return true;
    }
    uint64_t columns = first->rank > 1 ? first->shape[first->rank - 1] : 1;
    uint64_t elements = 0;
    for (size_t i = 0; i < target->count; i++) {
        const struct wf_target_place *place = &target->places[i];
        const struct wf_tensor *tensor = place->tensor;
        if (tensor->rank != first->rank ||
            (tensor->rank > 1 && tensor->shape[tensor->rank - 1] != columns) ||
            place->elements != target->places[i % weight->parts_per_expert].elements ||
            !wf_add(elements, place->elements, &elements))
            return false;
    }
    uint64_t experts = wf_max(target->count / weight->parts_per_expert, 1);
    struct wf_shape *shape = &target->shape;
    if (weight->is_stacked)
        shape->extents[shape->rank++] = experts;
    shape->extents[shape->rank++] = elements / experts / columns;
    if (first->rank > 1)
        shape->extents[shape->rank++] = columns;
    return true;
}

static bool join_parts(struct wf_targets *targets, const char *name, const struct weight *weight,
                       struct wf_target *target, struct wf_error *error)
{
    struct wf_target_place *places = wf_arena_alloc(&targets->arena, weight->count, sizeof *places);
    if (!places)
        return wf_fail_memory(error);
    bool is_whole = weight->count % weight->parts_per_expert == 0;
    for (const struct part *part = weight->parts; part; part = part->next) {
        if (part->number >= weight->count)
            is_whole = false;
        else if (places[part->number].tensor)
            return wf_fail(error, "%s could be any of several tensors of the base", name);
        else
            places[part->number] = part->place;
    }
    *target = (struct wf_target){.places = places, .count = weight->count};
    return (is_whole && find_shape(weight, target)) ||
           wf_fail(error, "the base has only some parts of %s, or parts of unequal shapes", name);
}

bool wf_target_of(struct wf_targets *targets, const struct wf_tensor *tensor,
                  struct wf_target *target, struct wf_error *error)
{
    struct wf_target_place place = {tensor, 0, tensor->elements};
    *target = (struct wf_target){wf_shape_of(tensor),
                                 wf_arena_copy(&targets->arena, &place, sizeof place), 1};
    return target->places || wf_fail_memory(error);
}

bool wf_targets_find(struct wf_targets *targets, const char *name, struct wf_target *target,
                     struct wf_error *error)
{
    *target = (struct wf_target){0};
    const struct wf_tensor *found = look_up(targets, wf_str_of(name));
    if (found == &several)
        return wf_fail(error, "%s could be any of several tensors of the base", name);
    if (found)
        return wf_target_of(targets, found, target, error);
    const struct weight *weight = NULL;
    if (strlen(name) <= WF_MAX_TARGET_BYTES &&
        !find_alias(targets, wf_str_of(name), &weight, error))
        return false;
    return !weight || join_parts(targets, name, weight, target, error);
}
