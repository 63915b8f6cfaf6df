/*
 * An Ollama blob's header keys apply to that file alone, but a model's keys apply to all its files.
 */
#include "core/assemble/quant/scheme.h"

static bool add_for_each_weight(struct wf_model *shard, const struct wf_map *names,
                                const struct wf_key *key, struct wf_error *error)
{
    for (uint32_t i = 0; i < shard->tensor_count; i++) {
        const struct wf_tensor *tensor = shard->tensors[i];
        if (!wf_tensor_is(tensor, "U32"))
            continue;
        struct wf_str stem = tensor->name.stored, setting = key->name.stored;
        char *text = wf_arena_alloc(&shard->arena, stem.bytes + 1 + setting.bytes, 1);
        if (!text)
            return wf_fail_memory(error);
        memcpy(text, stem.data, stem.bytes);
        text[stem.bytes] = '.';
        memcpy(text + stem.bytes + 1, setting.data, setting.bytes);
        struct wf_str name = {text, stem.bytes + 1 + setting.bytes};
        if (!wf_map_get(names, name) && !wf_model_add_key(shard, name, key->value, error))
            return false;
    }
    return true;
}

bool wf_quant_prepare_shard(struct wf_model *shard, const struct wf_model *model,
                            struct wf_error *error)
{
    static const char *const settings[] = {"quant_type", "group_size"};
    if (!wf_model_value(shard, "quant_type"))
        return true;

    struct wf_map names = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < shard->key_count; i++)
        ok = wf_map_put(&names, shard->keys[i]->name.stored, shard->keys[i]) ||
             wf_fail_memory(error);
    for (size_t i = 0; ok && i < WF_COUNT(settings); i++) {
        const struct wf_key *key = wf_map_get(&names, wf_str_of(settings[i]));
        ok = !key || add_for_each_weight(shard, &names, key, error);
        if (!key || !wf_model_value(model, settings[i]))
            continue;
        /*
         * Each weight now has its own key, and the blob's key would clash with that of an earlier
         * blob.
         */
        uint32_t kept = 0;
        for (uint32_t j = 0; j < shard->key_count; j++)
            if (shard->keys[j] != key)
                shard->keys[kept++] = shard->keys[j];
        shard->key_count = kept;
    }
    wf_map_free(&names);
    return ok;
}
