#include "core/compare/changes.h"

void wf_changes_add(struct wf_changes *changes, struct wf_key_change change)
{
    wf_buffer_add(&changes->list, &change, sizeof change);
    changes->counted += change.counts;
}

static const struct wf_key *copy_key(struct wf_arena *arena, struct wf_str name,
                                     const struct wf_value *value)
{
    struct wf_buffer bytes = {0};
    wf_buffer_add(&bytes, name.data, name.bytes);
    wf_value_encode(&bytes, value);
    const char *kept = bytes.failed ? NULL : wf_arena_copy(arena, bytes.data, bytes.bytes);
    const char *shown = wf_arena_printf(arena, "%s", WF_ESCAPED(name));
    struct wf_key *key = kept && shown ? wf_arena_alloc(arena, 1, sizeof *key) : NULL;
    if (key) {
        struct wf_cursor encoded = wf_cursor_over(kept + name.bytes, bytes.bytes - name.bytes);
        name.data = kept;
        key->name = (struct wf_name){name, name, shown};
        key->value = wf_value_decode(&encoded, value->type, sizeof(uint64_t));
    }
    wf_buffer_free(&bytes);
    return key;
}

void wf_changes_add_copy(struct wf_changes *changes, struct wf_str name,
                         const struct wf_value *const values[2], bool counts, const char *remark)
{
    struct wf_key_change change = {.counts = counts};
    for (unsigned s = 0; s < 2; s++)
        if (values[s] && !(change.sides[s] = copy_key(&changes->arena, name, values[s])))
            changes->list.failed = true;
    if (remark && !(change.remark = wf_arena_printf(&changes->arena, "%s", remark)))
        changes->list.failed = true;
    wf_changes_add(changes, change);
}

void wf_changes_free(struct wf_changes *changes)
{
    wf_buffer_free(&changes->list);
    wf_arena_free(&changes->arena);
}

/* The usual case for a vocabulary, and much quicker to tell than the general one. */
static bool are_stored_alike(const struct wf_array *a, const struct wf_array *b)
{
    return a->length_bytes == b->length_bytes && a->elements.big_endian == b->elements.big_endian &&
           wf_str_equal((struct wf_str){(const char *)a->elements.next, a->elements.left},
                        (struct wf_str){(const char *)b->elements.next, b->elements.left});
}

bool wf_values_equal(const struct wf_value *a, const struct wf_value *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == WF_STRING || a->type == WF_JSON)
        return wf_str_equal(a->string, b->string);
    if (a->type == WF_F32)
        return wf_load_u32(&a->f32) == wf_load_u32(&b->f32);
    if (a->type != WF_ARRAY)
        return a->natural == b->natural;

    struct wf_array rest[] = {a->array, b->array};
    if (rest[0].type != rest[1].type || rest[0].count != rest[1].count)
        return false;
    if (are_stored_alike(&rest[0], &rest[1]))
        return true;
    for (struct wf_value x, y; wf_array_take(&rest[0], &x) && wf_array_take(&rest[1], &y);)
        if (!wf_values_equal(&x, &y))
            return false;
    return true;
}
