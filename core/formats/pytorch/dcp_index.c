/*
 *     Metadata
 *         state_dict_metadata   {name: TensorStorageMetadata or BytesStorageMetadata}
 *         storage_data          {MetadataIndex(fqn, offset): _StorageInfo}
 *
 * The first lists each tensor's chunks, and the second has their places, by name and offsets.
 */
#include "core/formats/pytorch/dcp_index.h"

#include "core/base/limits.h"
#include "core/formats/pytorch/pickle.h"

#define PACKAGE "torch.distributed.checkpoint."
#define CLASSES PACKAGE "metadata."
#define MALFORMED "damaged: the description of %s is malformed"

/* A name may be shared by any number of items, and is hashed for each. */
#define MAX_NAME_BYTES 4096

/* The index grows with ranks times tensors, and its objects take about 11 times its size. */
#define MEMORY_FOR_BYTE 24
#define MAX_MEMORY_BYTES (4096 * WF_MIB)

/* A chunk takes far more of the pickle than this, unless lists of chunks are shared. */
#define MIN_CHUNK_BYTES 8

static const char own_globals[] = CLASSES
    "Metadata " CLASSES "StorageMeta " CLASSES "MetadataIndex " CLASSES
    "TensorStorageMetadata " CLASSES "BytesStorageMetadata " CLASSES "ChunkStorageMetadata " CLASSES
    "TensorProperties " CLASSES "_MEM_FORMAT_ENCODING " PACKAGE "filesystem._StorageInfo "
    "torch.distributed._shard.sharded_tensor.metadata.TensorProperties "
    "torch.distributed._shard.sharded_tensor.metadata.MEM_FORMAT_ENCODING "
    "pathlib.PosixPath pathlib._local.PosixPath pathlib.WindowsPath";

struct reader {
    struct wf_dcp_index *index;
    struct wf_error *error;
    struct wf_map entries; /* by name */
    struct wf_map files;
    struct wf_dcp_file **last_file;
    uint64_t chunks_left;
};

bool wf_dcp_index_recognizes(struct wf_str head)
{
    return wf_str_starts_with(head, "\x80") && wf_str_contains(head, PACKAGE);
}

static void *allocate(struct reader *reader, uint64_t count, size_t item_bytes)
{
    return wf_check_memory(wf_arena_alloc(&reader->index->arena, count, item_bytes), reader->error);
}

static bool is_name(struct wf_py value)
{
    return value.kind == WF_PY_STRING && value.count <= MAX_NAME_BYTES;
}

static bool register_name(struct reader *reader, struct wf_map *map, struct wf_py name,
                          struct wf_str *copy, void *owner)
{
    *copy =
        (struct wf_str){wf_arena_copy(&reader->index->arena, name.text, name.count), name.count};
    return (copy->data && wf_map_put(map, *copy, owner)) || wf_fail_memory(reader->error);
}

static bool describe_tensor(struct reader *reader, struct wf_dcp_entry *entry, struct wf_py tensor)
{
    struct wf_py size = wf_py_field(tensor, "size");
    struct wf_py dtype = wf_py_at(wf_py_state(wf_py_field(tensor, "properties")), 0);
    entry->element = wf_torch_element_of_dtype(dtype);
    entry->rank = wf_py_length(size);
    if (entry->rank > WF_MAX_RANK)
        return wf_fail(reader->error, "tensor %s has rank %u, over the limit of %u",
                       WF_ESCAPED(entry->name), entry->rank, WF_MAX_RANK);
    if (!(entry->shape = allocate(reader, entry->rank, sizeof *entry->shape)))
        return false;
    if (!wf_py_as_naturals(size, entry->rank, entry->shape) || dtype.kind != WF_PY_GLOBAL)
        return wf_fail(reader->error, MALFORMED, WF_ESCAPED(entry->name));
    return (entry->element && !entry->element->codes) ||
           wf_fail(reader->error, "tensor %s is of %s, whose chunks weightfs does not join",
                   WF_ESCAPED(entry->name), WF_ESCAPED(wf_py_text(dtype)));
}

static bool read_entries(struct reader *reader, struct wf_py described)
{
    struct wf_dcp_entry **last = &reader->index->entries;
    for (struct wf_py_pairs pairs = {.mapping = described}; wf_py_next_pair(&pairs);) {
        if (!is_name(pairs.key))
            return wf_fail(reader->error, "a name is no text, or passes the limit of %d bytes",
                           MAX_NAME_BYTES);
        if (wf_map_get(&reader->entries, wf_py_text(pairs.key)))
            return wf_fail(reader->error, "damaged: it lists %s twice",
                           WF_ESCAPED(wf_py_text(pairs.key)));
        struct wf_dcp_entry *entry = *last = allocate(reader, 1, sizeof *entry);
        bool is_value = wf_str_ends_with(wf_py_callee(pairs.value), ".BytesStorageMetadata");
        if (!entry || !register_name(reader, &reader->entries, pairs.key, &entry->name, entry) ||
            (!is_value && !describe_tensor(reader, entry, pairs.value)))
            return false;
        last = &entry->next;
    }
    return true;
}

static struct wf_dcp_file *file_named(struct reader *reader, struct wf_py name)
{
    struct wf_dcp_file *file = wf_map_get(&reader->files, wf_py_text(name));
    if (file)
        return file;
    file = allocate(reader, 1, sizeof *file);
    if (!file || !register_name(reader, &reader->files, name, &file->name, file))
        return NULL;
    *reader->last_file = file;
    reader->last_file = &file->next;
    reader->index->file_count++;
    return file;
}

static bool read_place(struct reader *reader, struct wf_str name, struct wf_py info,
                       struct wf_dcp_item *item)
{
    struct wf_py path = wf_py_field(info, "relative_path");
    struct wf_py transform = wf_py_at(wf_py_field(info, "transform_descriptors"), 0);
    struct wf_str kind = is_name(transform) ? wf_py_text(transform) : wf_str_of("?");
    if (transform.kind != WF_PY_NONE)
        return wf_fail(reader->error,
                       "%s is compressed or otherwise transformed (%.*s), which weightfs does not "
                       "read; convert the folder with torch's dcp_to_torch",
                       WF_ESCAPED(name), (int)kind.bytes, kind.data);
    if (!is_name(path) || !wf_py_as_natural(wf_py_field(info, "offset"), &item->offset) ||
        !wf_py_as_natural(wf_py_field(info, "length"), &item->bytes) ||
        item->offset + item->bytes > INT64_MAX)
        return wf_fail(reader->error, MALFORMED, WF_ESCAPED(name));
    if (!(item->file = file_named(reader, path)))
        return false;
    item->file->bytes = wf_max(item->file->bytes, item->offset + item->bytes);
    return true;
}

/* An item that no chunk can match is dropped, as some versions give empty chunks odd offsets. */
static bool read_item(struct reader *reader, struct wf_py key, struct wf_py info)
{
    struct wf_py name = wf_py_field(key, "fqn");
    if (!is_name(name))
        return wf_fail(reader->error, MALFORMED, "storage_data");
    struct wf_dcp_entry *entry = wf_map_get(&reader->entries, wf_py_text(name));
    if (!entry)
        return true;
    struct wf_dcp_item *item =
        allocate(reader, 1, sizeof *item + 2 * sizeof(uint64_t) * entry->rank);
    if (!item || !read_place(reader, entry->name, info, item))
        return false;
    item->offsets = (uint64_t *)(item + 1);
    if (!entry->element ||
        wf_py_as_naturals(wf_py_field(key, "offset"), entry->rank, item->offsets)) {
        item->next = entry->items;
        entry->items = item;
    }
    return true;
}

static struct wf_str key_of(const struct wf_dcp_entry *entry, const uint64_t *offsets)
{
    return (struct wf_str){(const char *)offsets, entry->rank * sizeof *offsets};
}

/* Sets `item` to NULL for an empty chunk. */
static bool match_chunk(struct reader *reader, const struct wf_dcp_entry *entry,
                        const struct wf_map *places, struct wf_py chunk, struct wf_dcp_item **item)
{
    uint64_t offsets[WF_MAX_RANK];
    uint64_t shape[WF_MAX_RANK];
    *item = NULL;
    if (reader->chunks_left-- == 0 ||
        !wf_py_as_naturals(wf_py_field(chunk, "sizes"), entry->rank, shape))
        return wf_fail(reader->error, MALFORMED, WF_ESCAPED(entry->name));
    for (uint32_t i = 0; i < entry->rank; i++)
        if (shape[i] == 0)
            return true;
    if (!wf_py_as_naturals(wf_py_field(chunk, "offsets"), entry->rank, offsets))
        return wf_fail(reader->error, MALFORMED, WF_ESCAPED(entry->name));
    if (!(*item = wf_map_get(places, key_of(entry, offsets))))
        return wf_fail(reader->error,
                       "the slices of tensor %s leave a gap: no file is given for one of them",
                       WF_ESCAPED(entry->name));
    if ((*item)->shape)
        return wf_fail(reader->error, "the slices of tensor %s overlap: two start at one element",
                       WF_ESCAPED(entry->name));
    (*item)->shape = memcpy((*item)->offsets + entry->rank, shape, entry->rank * sizeof *shape);
    return true;
}

/* Keeps the items that are chunks of the tensor, and gives them their shapes. */
static bool match_chunks(struct reader *reader, struct wf_dcp_entry *entry, struct wf_py chunks)
{
    struct wf_map places = {0};
    bool ok = true;
    for (struct wf_dcp_item *item = entry->items; ok && item; item = item->next)
        ok = wf_map_get(&places, key_of(entry, item->offsets)) ||
             wf_map_put(&places, key_of(entry, item->offsets), item) ||
             wf_fail_memory(reader->error);
    struct wf_dcp_item **last = &entry->items;
    for (uint32_t i = 0; ok && i < chunks.count; i++) {
        ok = match_chunk(reader, entry, &places, chunks.items[i], last);
        last = *last ? &(*last)->next : last;
    }
    *last = NULL;
    wf_map_free(&places);
    return ok;
}

static bool read_metadata(struct reader *reader, struct wf_py metadata)
{
    struct wf_py described = wf_py_field(metadata, "state_dict_metadata");
    struct wf_py places = wf_py_field(metadata, "storage_data");
    if (!wf_py_identity(described) || !wf_py_identity(places))
        return wf_fail(reader->error, "it is not the Metadata of a torch.distributed checkpoint");
    if (!read_entries(reader, described))
        return false;
    for (struct wf_py_pairs pairs = {.mapping = places}; wf_py_next_pair(&pairs);)
        if (!read_item(reader, pairs.key, pairs.value))
            return false;

    struct wf_py_pairs pairs = {.mapping = described};
    for (struct wf_dcp_entry *entry = reader->index->entries; entry && wf_py_next_pair(&pairs);
         entry = entry->next) {
        if (!entry->element && !entry->items)
            return wf_fail(reader->error, "no file is given for %s", WF_ESCAPED(entry->name));
        if (entry->element &&
            !match_chunks(reader, entry, wf_py_items(wf_py_field(pairs.value, "chunks"))))
            return false;
    }
    return true;
}

bool wf_dcp_index_read(struct wf_dcp_index *index, struct wf_source *source, struct wf_error *error)
{
    struct reader reader = {index, error, .last_file = &index->files};
    struct wf_pickle pickle = {
        .memory_limit = MEMORY_FOR_BYTE *
                        (size_t)wf_min(source->bytes, MAX_MEMORY_BYTES / MEMORY_FOR_BYTE + 1)};
    struct wf_stream stream;
    wf_stream_over_file(&stream, source, source->bytes);
    wf_source_expect(source, 0, wf_min(source->bytes, WF_MAX_HEADER_BYTES));
    bool ok = wf_pickle_read(&pickle, &stream, &index->imports, error);
    wf_imports_allow(&index->imports, own_globals);
    reader.chunks_left = pickle.bytes / MIN_CHUNK_BYTES;
    ok = ok && read_metadata(&reader, pickle.root);
    wf_pickle_free(&pickle);
    wf_map_free(&reader.entries);
    wf_map_free(&reader.files);
    return ok;
}
