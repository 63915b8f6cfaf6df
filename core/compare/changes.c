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
