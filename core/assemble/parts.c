#include "core/assemble/parts.h"

#include "core/base/map.h"

bool wf_parts_add(struct wf_model *model, struct wf_model *part, uint64_t *largest,
                  struct wf_error *error)
{
    uint64_t elements = 0;
    for (uint32_t i = 0; i < part->tensor_count; i++)
        elements += part->tensors[i]->elements;
    if (!model->format || elements > *largest ||
        (elements == *largest && strcmp(part->format, model->format) < 0)) {
        *largest = elements;
        model->format = part->format;
        model->version = part->version;
        model->big_endian = part->big_endian;
        model->naming = part->naming;
    }
    /* Each graph names its own tensors, so a pipeline with any ONNX part can be renamed. */
    if (model->graph || part->graph)
        model->naming = WF_NAMING_ONNX;
    if (model->architecture.bytes == 0)
        model->architecture = part->architecture;
    model->last_name_wins |= part->last_name_wins;
    return wf_model_adopt(model, part, error);
}

/* Bytes that are equal for keys of equal name and value. NULL when memory runs out. */
static struct wf_str identity_of(const struct wf_key *key, struct wf_arena *arena)
{
    struct wf_buffer bytes = {0};
    wf_value_encode(&bytes, &(struct wf_value){.type = WF_STRING, .string = key->name.stored});
    wf_buffer_add_uint(&bytes, key->value.type, 1);
    wf_value_encode(&bytes, &key->value);
    struct wf_str identity = {bytes.failed ? NULL : wf_arena_copy(arena, bytes.data, bytes.bytes),
                              bytes.bytes};
    wf_buffer_free(&bytes);
    return identity;
}

bool wf_parts_drop_repeated_keys(struct wf_model *model, struct wf_error *error)
{
    struct wf_arena arena = {0};
    struct wf_map seen = {0};
    uint32_t kept = 0;
    bool ok = true;
    for (uint32_t i = 0; i < model->key_count && ok; i++) {
        struct wf_str identity = identity_of(model->keys[i], &arena);
        if (identity.data && wf_map_get(&seen, identity))
            continue;
        ok = identity.data && wf_map_put(&seen, identity, &seen);
        model->keys[kept++] = model->keys[i];
    }
    model->key_count = kept;
    wf_map_free(&seen);
    wf_arena_free(&arena);
    return ok || wf_fail_memory(error);
}

static bool add_prefix(struct wf_model *model, struct wf_str prefix, struct wf_str *name)
{
    char *joined = wf_arena_alloc(&model->arena, prefix.bytes + name->bytes, 1);
    if (!joined)
        return false;
    memcpy(joined, prefix.data, prefix.bytes);
    if (name->bytes > 0)
        memcpy(joined + prefix.bytes, name->data, name->bytes);
    *name = (struct wf_str){joined, prefix.bytes + name->bytes};
    return true;
}

bool wf_parts_prefix_names(struct wf_model *model, const char *prefix, struct wf_error *error)
{
    bool ok = true;
    for (uint32_t i = 0; i < model->key_count && *prefix && ok; i++)
        ok = add_prefix(model, wf_str_of(prefix), &model->keys[i]->name.stored);
    for (uint32_t i = 0; i < model->tensor_count && *prefix && ok; i++)
        ok = add_prefix(model, wf_str_of(prefix), &model->tensors[i]->name.stored);
    WF_EACH_OBSTACLE(each, &model->warnings)
        ok = ok && (!*prefix || add_prefix(model, wf_str_of(prefix), &each->name));
    return ok || wf_fail_memory(error);
}
