#include "core/combine/lora/draft.h"

#include "core/model/derived.h"
#include "core/ops/boxes.h"
#include "core/ops/computed.h"

/* Each read visits all that a tensor is made from, and joining parts multiplies that. */
#define MAX_JOINED_TENSORS 20000

struct part {
    uint64_t first;
    const struct wf_tensor *values;
    bool is_changed; /* and no longer a slice of the entry's `like` */
};

struct entry {
    const struct wf_tensor *tensor;
    const struct wf_tensor *like; /* it has the shape, and also the values if there are no parts */
    struct wf_buffer parts;       /* in order */
    bool is_changed;
    bool was_changed; /* by an earlier adapter */
    bool is_dropped;
};

static struct entry *entry_of(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return (struct entry *)draft->entries.data + tensor->sequence;
}

bool wf_draft_open(struct wf_draft *draft, struct wf_model *model, const struct wf_model *base,
                   struct wf_error *error)
{
    *draft = (struct wf_draft){.model = model, .base = base};
    if (base->tensor_count > 0 &&
        !wf_buffer_extend(&draft->entries, base->tensor_count * sizeof(struct entry)))
        return wf_fail_memory(error);
    for (uint32_t i = 0; i < base->tensor_count; i++)
        *entry_of(draft, base->tensors[i]) =
            (struct entry){base->tensors[i], .like = base->tensors[i]};
    return wf_targets_open(&draft->targets, base, error);
}

void wf_draft_close(struct wf_draft *draft)
{
    const struct wf_tensor *tensor;
    for (size_t i = 0; (tensor = wf_draft_at(draft, i)); i++)
        wf_buffer_free(&entry_of(draft, tensor)->parts);
    wf_buffer_free(&draft->entries);
    wf_targets_close(&draft->targets);
}

const struct wf_tensor *wf_draft_add(struct wf_draft *draft, const char *name,
                                     const struct wf_tensor *like, struct wf_error *error)
{
    struct wf_tensor *tensor =
        wf_model_new_view(draft->model, like, like->shape, like->rank, error);
    name = tensor ? wf_model_printf(draft->model, error, "%s", name) : NULL;
    const char *shown =
        name ? wf_model_printf(draft->model, error, "%s", WF_ESCAPED(wf_str_of(name))) : NULL;
    if (!shown)
        return NULL;
    tensor->name = (struct wf_name){wf_str_of(name), wf_str_of(name), shown};
    tensor->sequence = (uint32_t)(draft->entries.bytes / sizeof(struct entry));
    wf_buffer_add(&draft->entries, &(struct entry){tensor, .like = tensor}, sizeof(struct entry));
    bool ok = draft->entries.failed ? wf_fail_memory(error)
                                    : wf_targets_add(&draft->targets, tensor, error);
    return ok ? tensor : NULL;
}

const struct wf_tensor *wf_draft_at(const struct wf_draft *draft, size_t index)
{
    const struct entry *entries = (const struct entry *)draft->entries.data;
    return index < draft->entries.bytes / sizeof *entries ? entries[index].tensor : NULL;
}

bool wf_draft_is_changed(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return entry_of(draft, tensor)->is_changed;
}

bool wf_draft_was_changed(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return entry_of(draft, tensor)->was_changed;
}

void wf_draft_start_adapter(struct wf_draft *draft)
{
    const struct wf_tensor *tensor;
    for (size_t i = 0; (tensor = wf_draft_at(draft, i)); i++)
        entry_of(draft, tensor)->was_changed = entry_of(draft, tensor)->is_changed;
}

void wf_draft_drop(struct wf_draft *draft, const struct wf_tensor *tensor)
{
    entry_of(draft, tensor)->is_dropped = true;
}

bool wf_draft_is_dropped(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return entry_of(draft, tensor)->is_dropped;
}

const struct wf_tensor *wf_draft_like(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return entry_of(draft, tensor)->like;
}

static struct part *parts_of(const struct entry *entry, size_t *count)
{
    *count = entry->parts.bytes / sizeof(struct part);
    return (struct part *)entry->parts.data;
}

/* The index of the last part that starts at or before an element. */
static size_t find_part(const struct entry *entry, uint64_t element)
{
    size_t high;
    const struct part *parts = parts_of(entry, &high);
    size_t low = 0;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(parts[middle].first <= element ? &low : &high) = middle;
    }
    return low;
}

/* Appends pointers to the parts that start from `first` up to `end`. */
static void list_from(struct entry *entry, uint64_t first, uint64_t end, struct wf_buffer *list)
{
    size_t count;
    struct part *parts = parts_of(entry, &count);
    for (struct part *part = parts + find_part(entry, first);
         part < parts + count && part->first < end; part++)
        wf_buffer_add(list, &part, sizeof part);
}

/* `list` holds pointers to parts. */
static const struct wf_tensor *join(struct wf_draft *draft, const struct wf_buffer *list,
                                    struct wf_shape shape, struct wf_error *error)
{
    const struct part *const *parts = (const struct part *const *)list->data;
    size_t count = list->bytes / sizeof *parts;
    const struct wf_tensor **inputs = wf_check_memory(
        list->failed ? NULL : wf_arena_alloc(&draft->targets.arena, count, sizeof *inputs), error);
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < count; i++)
        inputs[i] = parts[i]->values;
    return count == 1 ? wf_model_new_view(draft->model, inputs[0], shape.extents, shape.rank, error)
                      : wf_concat(draft->model, inputs, count, 1, shape.extents, shape.rank, error);
}

const struct wf_tensor *wf_draft_get(struct wf_draft *draft, const struct wf_tensor *tensor,
                                     struct wf_error *error)
{
    struct entry *entry = entry_of(draft, tensor);
    if (entry->parts.bytes == 0)
        return entry->like;
    struct wf_buffer list = {0};
    list_from(entry, 0, UINT64_MAX, &list);
    const struct wf_tensor *joined = join(draft, &list, wf_shape_of(entry->like), error);
    wf_buffer_free(&list);
    return joined;
}

bool wf_draft_set(struct wf_draft *draft, const struct wf_tensor *tensor,
                  const struct wf_tensor *values, struct wf_error *error)
{
    struct entry *entry = entry_of(draft, tensor);
    struct wf_tensor *view =
        values ? wf_model_new_view(draft->model, values, values->shape, values->rank, error) : NULL;
    if (!view)
        return false;
    view->name = tensor->name;
    entry->like = view;
    entry->parts.bytes = 0;
    entry->is_changed = true;
    return true;
}

struct wf_shape wf_draft_shape(const struct wf_draft *draft, const struct wf_target *target)
{
    const struct wf_tensor *tensor = wf_target_tensor(target);
    const struct wf_tensor *like = tensor ? wf_draft_like(draft, tensor) : NULL;
    return like && like->elements != tensor->elements ? wf_shape_of(like) : target->shape;
}

const struct wf_tensor *wf_draft_slice(struct wf_draft *draft, const struct wf_tensor *values,
                                       uint64_t first, uint64_t elements, struct wf_error *error)
{
    if (elements == values->elements)
        return values;
    values = wf_as_plain(draft->model, values, error);
    return values ? wf_slice(draft->model, values, 1, first, elements, &elements, 1, error) : NULL;
}

/* Makes a part start at that element. */
static bool cut(struct wf_draft *draft, struct entry *entry, uint64_t at, struct wf_error *error)
{
    if (entry->parts.bytes == 0)
        wf_buffer_add(&entry->parts, &(struct part){.values = entry->like}, sizeof(struct part));
    if (entry->parts.failed)
        return wf_fail_memory(error);
    size_t count;
    size_t index = find_part(entry, at);
    struct part old = parts_of(entry, &count)[index];
    if (at == old.first || at == entry->like->elements)
        return true;
    if (!wf_buffer_extend(&entry->parts, sizeof old))
        return wf_fail_memory(error);

    /* A slice of a slice is taken from the tensor itself, so that no chain of them grows. */
    struct part *parts = parts_of(entry, &count);
    const struct wf_tensor *from = old.is_changed ? old.values : entry->like;
    uint64_t start = from == old.values ? 0 : old.first;
    uint64_t before = at - old.first;
    memmove(parts + index + 1, parts + index, (count - index - 1) * sizeof *parts);
    parts[index].values = wf_draft_slice(draft, from, start, before, error);
    parts[index + 1].first = at;
    parts[index + 1].values =
        wf_draft_slice(draft, from, start + before, old.values->elements - before, error);
    return parts[index].values && parts[index + 1].values;
}

/* Cuts the tensors where the target's places start and end, and lists pointers to its parts. */
static bool list_parts(struct wf_draft *draft, const struct wf_target *target,
                       struct wf_buffer *list, struct wf_error *error)
{
    bool is_whole = wf_target_tensor(target) != NULL;
    for (const struct wf_target_place *place = target->places;
         place < target->places + target->count; place++) {
        struct entry *entry = entry_of(draft, place->tensor);
        if (!is_whole && entry->like->elements != place->tensor->elements)
            return wf_fail(error, "%s has been resized", place->tensor->name.shown);
        if (!cut(draft, entry, place->first, error) ||
            (!is_whole && !cut(draft, entry, place->first + place->elements, error)))
            return false;
    }
    for (const struct wf_target_place *place = target->places;
         place < target->places + target->count; place++) {
        struct entry *entry = entry_of(draft, place->tensor);
        entry->is_changed = true;
        list_from(entry, place->first, is_whole ? UINT64_MAX : place->first + place->elements,
                  list);
    }
    return !list->failed || wf_fail_memory(error);
}

static bool count_inputs(const struct wf_tensor *tensor, size_t *budget)
{
    for (size_t i = 0; i < tensor->input_count; i++)
        if ((*budget)-- == 0 || !count_inputs(tensor->inputs[i], budget))
            return false;
    return true;
}

static const struct wf_tensor *change_joined(struct wf_draft *draft, const struct wf_target *target,
                                             const struct wf_buffer *list, wf_part_changer *change,
                                             void *context, struct wf_error *error)
{
    const struct wf_tensor *joined = join(draft, list, wf_draft_shape(draft, target), error);
    if (joined && !count_inputs(joined, &(size_t){MAX_JOINED_TENSORS / joined->input_count})) {
        wf_error_set(error, "too many adapters need all the parts of %s at once",
                     target->places->tensor->name.shown);
        return NULL;
    }
    return joined ? change(joined, 0, context, error) : NULL;
}

bool wf_draft_change(struct wf_draft *draft, const struct wf_target *target, uint64_t unit,
                     wf_part_changer *change, void *context, struct wf_error *error)
{
    struct wf_buffer list = {0};
    bool ok = list_parts(draft, target, &list, error);
    struct part *const *parts = (struct part *const *)list.data;
    size_t count = ok ? list.bytes / sizeof *parts : 0;
    const struct wf_tensor *joined = NULL;
    for (size_t i = 0; ok && !joined && i < count; i++)
        if (parts[i]->values->elements % unit != 0)
            ok = (joined = change_joined(draft, target, &list, change, context, error));

    uint64_t first = 0;
    for (size_t i = 0; ok && i < count; i++) {
        uint64_t elements = parts[i]->values->elements;
        parts[i]->values = joined ? wf_draft_slice(draft, joined, first, elements, error)
                                  : change(parts[i]->values, first, context, error);
        parts[i]->is_changed = true;
        ok = parts[i]->values != NULL;
        first += elements;
    }
    wf_buffer_free(&list);
    return ok;
}

bool wf_draft_withhold(struct wf_draft *draft, struct wf_error *error, const char *format, ...)
{
    struct wf_error why = {.code = EIO};
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(why.text, format, arguments);
    va_end(arguments);
    return wf_model_warn_unconverted(draft->model, &why, error);
}
