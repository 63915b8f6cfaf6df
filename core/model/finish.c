/* The last step in building a model: unique, escaped names in natural order. */
#include "core/base/limits.h"
#include "core/base/map.h"
#include "core/model/expansion.h"

#include <stdlib.h>

/* Keys and tensors both start with their name, so one list type serves both. */
_Static_assert(offsetof(struct wf_key, name) == 0, "a key starts with its name");
_Static_assert(offsetof(struct wf_tensor, name) == 0, "a tensor starts with its name");

struct list {
    void *items; /* an array of pointers to keys or to tensors */
    uint32_t count;
    const char *noun;
};

static struct list key_list(const struct wf_model *model)
{
    return (struct list){model->keys, model->key_count, "key"};
}

static struct list tensor_list(const struct wf_model *model)
{
    return (struct list){model->tensors, model->tensor_count, "tensor"};
}

static struct wf_name *name_in(const void *slot)
{
    struct wf_name *name;
    memcpy(&name, slot, sizeof(struct wf_name *));
    return name;
}

static struct wf_name *name_at(struct list list, uint32_t index)
{
    return name_in((const char *)list.items + index * sizeof(struct wf_name *));
}

static int compare_items(const void *a, const void *b)
{
    return wf_name_compare(name_in(a)->shown, name_in(b)->shown);
}

static bool find(struct list list, const char *shown, uint32_t *index)
{
    uint32_t low = 0;
    for (uint32_t high = list.count; low < high;) {
        *index = low + (high - low) / 2;
        int order = wf_name_compare(shown, name_at(list, *index)->shown);
        if (order == 0)
            return true;
        if (order < 0)
            high = *index;
        else
            low = *index + 1;
    }
    return false;
}

/* Sorts, and returns whether two names are equal. */
static bool sort(struct list list)
{
    if (list.count > 1)
        qsort(list.items, list.count, sizeof(struct wf_name *), compare_items);
    for (uint32_t i = 1; i < list.count; i++)
        if (strcmp(name_at(list, i - 1)->shown, name_at(list, i)->shown) == 0)
            return true;
    return false;
}

/* Gives a repeated name the next suffix that makes it unlike every stored name. */
static bool add_suffix(struct wf_model *model, const struct wf_map *stored, struct wf_name *name,
                       uint32_t *copies)
{
    struct wf_buffer unique = {0};
    do {
        unique.bytes = 0;
        wf_buffer_add(&unique, name->stored.data, name->stored.bytes);
        wf_buffer_printf(&unique, "~%u", ++*copies);
    } while (!unique.failed && wf_map_get(stored, (struct wf_str){unique.data, unique.bytes}));

    name->unique.data =
        unique.failed ? NULL : wf_arena_copy(&model->arena, unique.data, unique.bytes);
    name->unique.bytes = unique.bytes;
    name->shown = wf_arena_printf(&model->arena, "%s~%u", name->shown, *copies);
    wf_buffer_free(&unique);
    return name->unique.data && name->shown;
}

static bool make_unique(struct wf_model *model, struct list in_file_order)
{
    struct wf_map stored = {0};
    struct wf_map copies_of = {0};
    uint32_t *counters = calloc(in_file_order.count, sizeof *counters);
    bool ok = counters != NULL;
    for (uint32_t i = 0; ok && i < in_file_order.count; i++)
        ok = wf_map_put(&stored, name_at(in_file_order, i)->stored, &stored);

    /* The one that keeps the name comes first, and the others follow in the file's order. */
    for (uint32_t step = 0; ok && step < in_file_order.count; step++) {
        uint32_t i = model->last_name_wins ? in_file_order.count - 1 - step : step;
        struct wf_str shown = wf_str_of(name_at(in_file_order, i)->shown);
        if (!wf_map_get(&copies_of, shown)) {
            counters[i] = 1;
            ok = wf_map_put(&copies_of, shown, &counters[i]);
        }
    }
    for (uint32_t i = 0; ok && i < in_file_order.count; i++) {
        if (counters[i] > 0)
            continue;
        struct wf_name *name = name_at(in_file_order, i);
        const char *repeated = name->shown;
        ok = add_suffix(model, &stored, name, wf_map_get(&copies_of, wf_str_of(repeated)));
        if (ok)
            wf_model_warn(model, model->sources[0]->path,
                          "duplicate %s %s; this one is shown as %s", in_file_order.noun, repeated,
                          name->shown);
    }
    wf_map_free(&stored);
    wf_map_free(&copies_of);
    free(counters);
    return ok;
}

static bool finish_list(struct wf_model *model, struct list list)
{
    if (list.count == 0)
        return true;
    for (uint32_t i = 0; i < list.count; i++) {
        struct wf_name *name = name_at(list, i);
        if (name->shown) /* it has the name of a key or tensor of the base */
            continue;
        struct wf_escaped escaped = wf_name_escape(name->stored);
        name->unique = name->stored;
        name->shown = wf_arena_copy(&model->arena, escaped.text, strlen(escaped.text));
        if (!name->shown)
            return false;
    }

    struct list in_file_order = list;
    in_file_order.items = malloc(list.count * sizeof(struct wf_name *));
    if (!in_file_order.items)
        return false;
    memcpy(in_file_order.items, list.items, list.count * sizeof(struct wf_name *));

    bool ok = true;
    if (sort(list)) {
        ok = make_unique(model, in_file_order);
        if (ok)
            sort(list);
    }
    free(in_file_order.items);
    return ok;
}

/* Tensors may overlap or lie past the end of their file, so its size does not bound them. */
static bool check_totals(const struct wf_model *model, struct wf_error *error)
{
    uint64_t elements = 0;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        elements += model->tensors[i]->elements;
        if (elements > WF_MAX_ELEMENTS || !wf_add(bytes, model->tensors[i]->raw_bytes, &bytes) ||
            bytes > WF_MAX_ELEMENTS * sizeof(double))
            return wf_fail(error, "%s: the tensors pass the limit of 2^58 elements or 2^61 bytes",
                           model->sources[0]->path);
    }
    return true;
}

/* Keeps each piece of a quantized weight with that weight, or drops it with it: see derived.h. */
static bool link_pieces(struct wf_model *model)
{
    const struct wf_tensor **successors = calloc(model->base->tensor_count + 1, sizeof *successors);
    if (!successors)
        return false;
    for (uint32_t i = model->tensor_count; i-- > 0;)
        if (model->tensors[i]->origin)
            successors[model->tensors[i]->origin->sequence] = model->tensors[i];

    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        const struct wf_tensor *weight = tensor->origin ? tensor->origin->part_of : NULL;
        if (tensor->origin && wf_tensor_is_parametrized(tensor->origin) &&
            !wf_tensor_is_parametrized(tensor))
            wf_model_forbid_conversion(model, "a weight has changed whose module loads it as two "
                                              "pieces, for weight norm or pruning");
        if (weight && !tensor->part_of)
            tensor->part_of = successors[weight->sequence];
        if (!weight || tensor->part_of)
            model->tensors[kept++] = tensor;
    }
    model->tensor_count = kept;
    free(successors);
    return true;
}

static bool finish_keys(struct wf_model *model)
{
    for (uint32_t i = 0; i < model->key_count; i++)
        model->keys[i]->sequence = i;
    return finish_list(model, key_list(model));
}

bool wf_model_finish(struct wf_model *model, struct wf_error *error)
{
    if ((model->base && !link_pieces(model)) || !finish_keys(model))
        return wf_fail_memory(error);
    for (uint32_t i = 0; i < model->tensor_count; i++)
        model->tensors[i]->sequence = i;

    if (!check_totals(model, error))
        return false;
    if (!finish_list(model, tensor_list(model)))
        return wf_fail_memory(error);
    return wf_model_limit_expansion(model, error) &&
           (!(model->warnings.lines.failed || model->imports.failed) || wf_fail_memory(error));
}

bool wf_model_find_key(const struct wf_model *model, const char *shown, uint32_t *index)
{
    return find(key_list(model), shown, index);
}

bool wf_model_find_tensor(const struct wf_model *model, const char *shown, uint32_t *index)
{
    return find(tensor_list(model), shown, index);
}
