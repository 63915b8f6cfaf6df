#include "core/convert/settings.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Further values of one name are repeats in a damaged file. */
#define MAX_SPELLINGS 4

double wf_as_real(const struct wf_value *value)
{
    if (!value || wf_type_bytes(value->type) == 0)
        return NAN;
    if (value->type == WF_F32 || value->type == WF_F64)
        return value->type == WF_F32 ? value->f32 : value->f64;
    if (value->type == WF_BOOL)
        return value->natural != 0;
    return wf_type_is_signed(value->type) ? (double)value->integer : (double)value->natural;
}

static bool is_null(const struct wf_value *value)
{
    if (!value || value->type == WF_ARRAY)
        return !value || value->array.count == 0;
    if (value->type == WF_JSON)
        return wf_str_is(value->string, "null") || wf_str_is(value->string, "{}");
    return value->type == WF_STRING ? value->string.bytes == 0 : wf_as_real(value) == 0;
}

static bool is_real(const struct wf_value *value)
{
    return value->type == WF_F32 || value->type == WF_F64;
}

static bool have_equal_elements(struct wf_array list, const struct wf_value *other)
{
    bool is_list = other->type == WF_ARRAY;
    struct wf_array others = is_list ? other->array : (struct wf_array){0};
    if (is_list && list.count != others.count)
        return false;
    for (struct wf_value a, b = *other; wf_array_take(&list, &a);)
        if ((is_list && !wf_array_take(&others, &b)) || !wf_mean_the_same(&a, &b))
            return false;
    return true;
}

bool wf_mean_the_same(const struct wf_value *a, const struct wf_value *b)
{
    if (is_null(a) || is_null(b))
        return is_null(a) && is_null(b);
    if (wf_values_equal(a, b))
        return true;
    if (a->type == WF_ARRAY || b->type == WF_ARRAY)
        return a->type == WF_ARRAY ? have_equal_elements(a->array, b)
                                   : have_equal_elements(b->array, a);
    double x = wf_as_real(a), y = wf_as_real(b);
    return x == y || ((is_real(a) || is_real(b)) && fabs(x - y) < 2 * FLT_EPSILON * fabs(x));
}

void wf_settings_add(struct wf_setting_list *list, struct wf_str name, struct wf_value value)
{
    wf_buffer_add(&list->items, &(struct wf_setting){name, value}, sizeof(struct wf_setting));
}

static const struct wf_setting *items_of(const struct wf_setting_list *list, size_t *count)
{
    *count = list->items.bytes / sizeof(struct wf_setting);
    return (const void *)list->items.data;
}

static int compare_names(struct wf_str a, struct wf_str b)
{
    int order = memcmp(a.data, b.data, wf_min(a.bytes, b.bytes));
    return order != 0 ? order : (a.bytes > b.bytes) - (a.bytes < b.bytes);
}

static int compare_settings(const void *a, const void *b)
{
    return compare_names(((const struct wf_setting *)a)->name,
                         ((const struct wf_setting *)b)->name);
}

void wf_settings_sort(struct wf_setting_list *list)
{
    if (list->items.bytes > 0)
        qsort(list->items.data, list->items.bytes / sizeof(struct wf_setting),
              sizeof(struct wf_setting), compare_settings);
}

const struct wf_value *wf_settings_find(const struct wf_setting_list *list, struct wf_str name)
{
    size_t count;
    const struct wf_setting *items = items_of(list, &count);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_names(items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && wf_str_equal(items[low].name, name) ? &items[low].value : NULL;
}

/* Moves past the values of the pair's name on one side, and returns how many to look at. */
static size_t take_values(struct wf_setting_pairs *pairs, unsigned s,
                          const struct wf_setting **first)
{
    size_t count, start = pairs->taken[s];
    const struct wf_setting *items = items_of(pairs->lists[s], &count);
    while (pairs->taken[s] < count && wf_str_equal(items[pairs->taken[s]].name, pairs->name))
        pairs->taken[s]++;
    *first = pairs->taken[s] > start ? &items[start] : NULL;
    pairs->values[s] = *first ? &(*first)->value : NULL;
    return wf_min(pairs->taken[s] - start, MAX_SPELLINGS);
}

bool wf_settings_next_pair(struct wf_setting_pairs *pairs)
{
    bool has_next = false;
    for (unsigned s = 0; s < 2; s++) {
        size_t count;
        const struct wf_setting *items = items_of(pairs->lists[s], &count);
        if (pairs->taken[s] == count)
            continue;
        if (!has_next || compare_names(items[pairs->taken[s]].name, pairs->name) < 0)
            pairs->name = items[pairs->taken[s]].name;
        has_next = true;
    }
    if (!has_next)
        return false;

    const struct wf_setting *first[2];
    size_t counts[] = {take_values(pairs, 0, &first[0]), take_values(pairs, 1, &first[1])};
    for (unsigned s = 0; s < 2; s++)
        for (size_t i = 0; i < counts[s]; i++) {
            size_t j = 0;
            while (j < counts[!s] && !wf_mean_the_same(&first[s][i].value, &first[!s][j].value))
                j++;
            if (j == counts[!s])
                pairs->values[s] = &first[s][i].value;
        }
    return true;
}

bool wf_goes_by_keys(const struct wf_model *model, bool has_file)
{
    const struct wf_model *stored = model;
    while (stored->base)
        stored = stored->base;
    return wf_model_is_gguf(model) && !(has_file && wf_model_is_gguf(stored));
}

bool wf_read_side_file(const struct wf_model *model, const char *name,
                       const struct wf_cancel *cancel, struct wf_buffer *text,
                       struct wf_error *error)
{
    const struct wf_side_file *file = model->side_files;
    while (file && strcmp(file->name, name) != 0)
        file = file->next;
    *text = (struct wf_buffer){0};
    if (!file)
        return wf_fail_errno(error, ENOENT, "%s", name);
    if (!file->source)
        return wf_fail(error, "%s", file->why_not);
    size_t bytes = (size_t)file->source->bytes;
    if (!wf_json_check_size(file->source->bytes, error))
        return wf_fail_in(error, "%s", file->source->path);
    *text = (struct wf_buffer){wf_alloc(bytes + 1, error), bytes, bytes + 1, false};
    if (text->data && wf_side_file_read(file->source, 0, bytes, text->data, cancel, error))
        return true;
    if (!wf_is_fatal(error))
        error->code = ESTALE; /* The file was there when the model was opened. */
    wf_buffer_free(text);
    return false;
}
