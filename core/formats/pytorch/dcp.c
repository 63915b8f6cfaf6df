#include "core/formats/pytorch/dcp.h"

#include "core/formats/dense.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/dcp_chunk.h"
#include "core/ops/boxes.h"

#include <inttypes.h>

struct loader {
    struct wf_model *model;
    struct wf_error *error;
    struct wf_dcp_chunks *chunks;
    struct wf_torch_file values; /* One serves for all, so that they share its limits. */
    uint64_t unread_bytes;       /* of the files */
    struct wf_buffer tiles;      /* of the current tensor */
    struct wf_name_list slices;  /* the tensors of which only a part is shown */
};

static bool fail_in_index(const struct loader *loader)
{
    return wf_fail_in(loader->error, "%s", loader->model->sources[0]->path);
}

/* A tensor of the entry's name and dtype, as if its values lay in order from `offset` on. */
static struct wf_tensor *new_run(struct loader *loader, const struct wf_dcp_entry *entry,
                                 const uint64_t *shape, struct wf_source *source, uint64_t offset)
{
    const struct wf_torch_element *element = entry->element;
    struct wf_dense array = {element->shown, element->bytes, .holds_pairs = element->holds_pair,
                             .rank = entry->rank};
    memcpy(array.shape, shape, entry->rank * sizeof *shape);
    wf_dense_pack(&array, false);
    if (wf_dense_place(&array, (struct wf_range){source, offset, INT64_MAX}, 0))
        return wf_dense_new(loader->model, entry->name, &array, loader->error);
    wf_error_set(loader->error, "tensor %s has more elements than the limit of 2^58",
                 WF_ESCAPED(entry->name));
    return NULL;
}

/* A zip is longer than the values in it. Only the safetensors writer gives their bare length. */
static bool check_length(struct loader *loader, const struct wf_tensor *chunk, uint64_t bytes)
{
    return bytes > chunk->raw_bytes ||
           wf_fail(loader->error,
                   bytes == chunk->raw_bytes
                       ? "the slices of tensor %s were saved as safetensors within .distcp files, "
                         "which weightfs does not read"
                       : "damaged: a slice of tensor %s has too few bytes for its shape",
                   WF_ESCAPED(chunk->name.stored));
}

static struct wf_tensor *new_chunk(struct loader *loader, const struct wf_dcp_entry *entry,
                                   const struct wf_dcp_item *item)
{
    struct wf_source *source = item->file->source;
    struct wf_tensor *chunk = new_run(loader, entry, item->shape, source, item->offset);
    if (!chunk || !check_length(loader, chunk, item->bytes) ||
        !wf_dcp_chunk_defer(loader->model, loader->chunks, chunk, item->bytes, loader->error)) {
        (void)fail_in_index(loader);
        return NULL;
    }
    /* A file that is too long is another run's, unless entries were taken out of the index. */
    if (source->bytes == item->file->bytes || wf_dcp_chunk_check(chunk, loader->error))
        return chunk;
    wf_error_prefix(loader->error, "%s", source->path);
    return NULL;
}

/* A chunk's offset is that of its zip, which is no place to show. */
static bool list_unplaced(struct loader *loader, struct wf_tensor *tensor)
{
    if (tensor)
        tensor->source = NULL;
    return (tensor && wf_model_list_tensor(loader->model, tensor, loader->error)) ||
           fail_in_index(loader);
}

static bool add_joined(struct loader *loader, const struct wf_dcp_entry *entry)
{
    static const uint64_t origin[1]; /* A scalar that holds a pair is shown with one axis. */
    struct wf_model *model = loader->model;
    struct wf_tensor *whole = new_run(loader, entry, entry->shape, model->sources[0], 0);
    if (!whole)
        return fail_in_index(loader);
    if (!entry->items && whole->elements == 0)
        return wf_model_list_tensor(model, whole, loader->error);
    if (!entry->items)
        return wf_fail(loader->error, "%s: the slices of tensor %s leave a gap: there are none",
                       model->sources[0]->path, WF_ESCAPED(entry->name));

    loader->tiles.bytes = 0;
    for (const struct wf_dcp_item *item = entry->items; item; item = item->next) {
        struct wf_tile tile = {new_chunk(loader, entry, item),
                               entry->rank > 0 ? item->offsets : origin};
        if (!tile.values)
            return false;
        if (entry->element->holds_pair && entry->rank > 0)
            item->offsets[entry->rank - 1] *= 2;
        wf_buffer_add(&loader->tiles, &tile, sizeof tile);
    }
    if (loader->tiles.failed)
        return wf_fail_memory(loader->error);
    struct wf_tiling tiling = {whole->shape, whole->rank, (const void *)loader->tiles.data,
                               loader->tiles.bytes / sizeof(struct wf_tile)};
    return list_unplaced(loader, wf_join(model, &tiling, loader->error));
}

static bool add_slices(struct loader *loader, const struct wf_dcp_entry *entry)
{
    for (const struct wf_dcp_item *item = entry->items; item; item = item->next) {
        if (!item->file->source)
            continue;
        const struct wf_tensor *chunk = new_chunk(loader, entry, item);
        if (!chunk || !list_unplaced(loader, wf_model_new_view(loader->model, chunk, chunk->shape,
                                                               chunk->rank, loader->error)))
            return false;
        if (memcmp(item->shape, entry->shape, entry->rank * sizeof *entry->shape) != 0)
            wf_name_list_add(&loader->slices, WF_ESCAPED(entry->name));
    }
    return true;
}

static bool add_value(struct loader *loader, const struct wf_dcp_entry *entry)
{
    const struct wf_dcp_item *item = entry->items;
    struct wf_source *source = item->file->source;
    if (!source)
        return true;
    if (item->bytes > loader->unread_bytes)
        return wf_fail(loader->error, "%s: damaged: its values overlap, and pass the files' size",
                       loader->model->sources[0]->path);
    loader->unread_bytes -= item->bytes;
    struct wf_slice slice = wf_slice_of((struct wf_range){source, item->offset, item->bytes});
    struct wf_zip zip = {.source = &slice.source};
    bool ok = wf_dcp_read_zip(&zip, loader->error) &&
              wf_torch_load_archive(&loader->values, &zip, &entry->name, loader->error);
    wf_zip_free(&zip);
    return ok || wf_fail_in(loader->error, "%s: the value %s at byte %" PRIu64, source->path,
                            WF_ESCAPED(entry->name), item->offset);
}

/* Values are keys, so they are read at once. A server gets the requests for them side by side. */
static void expect_values(const struct wf_dcp_index *index)
{
    for (const struct wf_dcp_entry *entry = index->entries; entry; entry = entry->next)
        if (!entry->element && entry->items->file->source)
            wf_source_expect(entry->items->file->source, entry->items->offset, entry->items->bytes);
}

static bool add_entries(struct loader *loader, struct wf_dcp_index *index, bool joins)
{
    for (struct wf_dcp_entry *entry = index->entries; entry; entry = entry->next) {
        entry->name.data =
            wf_model_copy(loader->model, entry->name.data, entry->name.bytes, loader->error);
        if (!entry->name.data || !(!entry->element ? add_value
                                   : joins         ? add_joined
                                                   : add_slices)(loader, entry))
            return false;
    }
    return true;
}

bool wf_dcp_load(struct wf_model *model, struct wf_dcp_index *index, bool joins,
                 struct wf_error *error)
{
    struct loader loader = {model, error, wf_dcp_chunks_new(model, error), .values.model = model};
    model->format = "dcp";
    for (uint32_t i = 1; i < model->source_count; i++)
        loader.unread_bytes += model->sources[i]->bytes;
    expect_values(index);
    bool ok = loader.chunks && add_entries(&loader, index, joins);
    if (ok && loader.slices.count > 0)
        wf_model_warn(model, model->sources[1]->path,
                      "only one rank's slice is in this file, and is shown for %s",
                      loader.slices.text);
    wf_buffer_free(&loader.tiles);
    return wf_imports_end(&loader.values.imports, model, ok, error);
}
