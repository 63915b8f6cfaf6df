/*
 * A storage's persistent id is ("storage", class, key, device, count). The older format adds a
 * sixth item: None, or (key, first, count) for a part of that storage. Counts are in elements of
 * the class.
 */
#include "core/formats/pytorch/checkpoint.h"

enum {
    ID_TAG,
    ID_CLASS,
    ID_KEY,
    ID_DEVICE,
    ID_COUNT,
    ID_PART
};
enum {
    PART_KEY,
    PART_FIRST,
    PART_COUNT,
    PART_ITEMS
};

/* Real keys are short. Without this bound, one huge shared key could be hashed again and again. */
#define MAX_KEY_BYTES 255

static bool to_bytes(struct wf_py count, const struct wf_torch_element *element, uint64_t *bytes)
{
    return wf_py_as_natural(count, bytes) &&
           wf_multiply(*bytes, element ? element->bytes : 1, bytes);
}

static bool parse_id(struct wf_py id, struct wf_torch_storage *storage)
{
    if (id.kind != WF_PY_PERSISTENT || id.count <= ID_COUNT ||
        !wf_py_is(id.items[ID_TAG], WF_PY_STRING, "storage") ||
        id.items[ID_KEY].kind != WF_PY_STRING || id.items[ID_KEY].count > MAX_KEY_BYTES)
        return false;
    *storage = (struct wf_torch_storage){
        .key = wf_py_text(id.items[ID_KEY]),
        .element = wf_torch_element_of_storage(id.items[ID_CLASS]),
    };
    return to_bytes(id.items[ID_COUNT], storage->element, &storage->data.bytes);
}

/* As in torch, the first mention of a key decides the storage's size. */
static bool add_storage(struct wf_torch_file *file, struct wf_py id, struct wf_error *error)
{
    struct wf_torch_storage parsed;
    if (!parse_id(id, &parsed) || wf_map_get(&file->storages_by_key, parsed.key))
        return true;
    parsed.next = file->storages;
    struct wf_torch_storage *storage = wf_arena_copy(&file->pickle.arena, &parsed, sizeof parsed);
    if (!storage || !wf_map_put(&file->storages_by_key, storage->key, storage))
        return wf_fail_memory(error);
    file->storages = storage;
    return true;
}

bool wf_torch_read_pickle(struct wf_torch_file *file, struct wf_stream *stream,
                          struct wf_error *error)
{
    if (!wf_pickle_read(&file->pickle, stream, &file->imports, error))
        return false;
    const struct wf_py *ids = (const void *)file->pickle.persistent.data;
    for (size_t i = 0; i < file->pickle.persistent.bytes / sizeof *ids; i++)
        if (!add_storage(file, ids[i], error))
            return false;
    return true;
}

void wf_torch_free_pickle(struct wf_torch_file *file)
{
    wf_map_free(&file->storages_by_key);
    wf_map_free(&file->arrays_by_address);
    wf_pickle_free(&file->pickle);
    file->storages = NULL;
}

static bool narrow(struct wf_torch_storage *storage, struct wf_py part)
{
    uint64_t skipped;
    uint64_t bytes;
    if (part.count != PART_ITEMS || !to_bytes(part.items[PART_FIRST], storage->element, &skipped) ||
        !to_bytes(part.items[PART_COUNT], storage->element, &bytes) ||
        skipped > storage->data.bytes || bytes > storage->data.bytes - skipped)
        return false;
    storage->data.offset += skipped;
    storage->data.bytes = bytes;
    return true;
}

bool wf_torch_find_storage(const struct wf_torch_file *file, struct wf_py id,
                           struct wf_torch_storage *storage)
{
    if (!parse_id(id, storage))
        return false;
    const struct wf_torch_storage *found = wf_map_get(&file->storages_by_key, storage->key);
    if (!found || !found->data.source)
        return false;
    storage->data = found->data;
    return id.count <= ID_PART || id.items[ID_PART].kind == WF_PY_NONE ||
           narrow(storage, wf_py_items(id.items[ID_PART]));
}
