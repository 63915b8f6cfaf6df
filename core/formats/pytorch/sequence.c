/*
 * The container before torch 1.6. It has five pickles in a row: a magic number, a version, facts
 * about the system, the saved object, and a list of storage keys. For each key, a count and the
 * data follow. Those are little-endian on every system.
 */
#include "core/formats/pytorch/checkpoint.h"

#include "core/formats/impostor.h"

#include <inttypes.h>

#define VERSION 1001

/* The number 0x1950A86A20F9469CFC6C, in binary and as protocols 0 and 1 write it. */
#define MAGIC "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19."
#define DECIMAL_MAGIC "L119547037146038801333356L\n."
#define MAGIC_WITHIN_BYTES 32
#define HEAD_BYTES 64

static bool fail_plain_pickle(struct wf_error *error)
{
    return wf_fail(error, "a Python pickle, but not one that torch.save wrote");
}

static bool skip_pickle(struct wf_torch_file *file, struct wf_stream *stream,
                        struct wf_error *error)
{
    struct wf_pickle pickle = {0};
    bool ok = wf_pickle_read(&pickle, stream, &file->imports, error);
    wf_pickle_free(&pickle);
    return ok;
}

/* Consumes the first pickle. It checks the bytes first, since another file's pickle can be huge. */
static bool read_magic(struct wf_torch_file *file, struct wf_stream *stream, struct wf_error *error)
{
    char head[HEAD_BYTES];
    size_t bytes = (size_t)wf_min(stream->end, sizeof head);
    if (!wf_source_read(stream->source, 0, bytes, head, NULL, error))
        return false;
    if (!wf_impostor_check_pickle((struct wf_str){head, bytes}, error))
        return false;
    bool found = memmem(head, wf_min(bytes, MAGIC_WITHIN_BYTES), MAGIC, strlen(MAGIC)) ||
                 wf_str_starts_with((struct wf_str){head, bytes}, DECIMAL_MAGIC);
    if (!found && bytes >= MAGIC_WITHIN_BYTES)
        return fail_plain_pickle(error);
    return skip_pickle(file, stream, error) && (found || fail_plain_pickle(error));
}

static bool read_version(struct wf_torch_file *file, struct wf_stream *stream,
                         struct wf_error *error)
{
    struct wf_pickle pickle = {0};
    uint64_t version;
    bool ok = wf_pickle_read(&pickle, stream, &file->imports, error);
    if (ok && !wf_py_as_natural(pickle.root, &version))
        ok = fail_plain_pickle(error);
    else if (ok && version != VERSION)
        ok = wf_fail(error, "version %" PRIu64 " of the older PyTorch format; only %d is known",
                     version, VERSION);
    wf_pickle_free(&pickle);
    return ok;
}

/* Checks a storage's count against the pickle's, unless the file ends before it. */
static bool check_count(const struct wf_source *source, const struct wf_torch_storage *storage,
                        struct wf_error *error)
{
    uint64_t count;
    uint64_t expected = storage->data.bytes / storage->element->bytes;
    if (storage->data.offset > source->bytes)
        return true;
    if (!wf_source_read(source, storage->data.offset - sizeof count, sizeof count, &count, NULL,
                        error))
        return false;
    return count == expected ||
           wf_fail(error,
                   "damaged: storage %s has %" PRIu64 " elements by its header at byte %" PRIu64
                   ", and %" PRIu64 " by the pickle",
                   WF_ESCAPED(storage->key), count, storage->data.offset - sizeof count, expected);
}

static bool locate_storage(struct wf_torch_file *file, struct wf_py key, struct wf_error *error)
{
    if (key.kind != WF_PY_STRING)
        return wf_fail(error, "damaged: the list of storages holds something other than keys");
    struct wf_torch_storage *storage = wf_map_get(&file->storages_by_key, wf_py_text(key));
    if (!storage || !storage->element)
        return wf_fail(error, "storage %s is of an unknown type, so the data cannot be laid out",
                       WF_ESCAPED(wf_py_text(key)));

    storage->data.source = file->source;
    storage->data.offset = file->expected_bytes + sizeof(uint64_t);
    if (!wf_add(storage->data.offset, storage->data.bytes, &file->expected_bytes) ||
        file->expected_bytes > INT64_MAX)
        return wf_fail(error, "damaged: storage %s is larger than a file can be",
                       WF_ESCAPED(storage->key));
    return check_count(file->source, storage, error);
}

static bool locate_storages(struct wf_torch_file *file, struct wf_stream *stream,
                            struct wf_error *error)
{
    struct wf_pickle pickle = {0};
    bool ok = wf_pickle_read(&pickle, stream, &file->imports, error);
    struct wf_py keys = wf_py_items(pickle.root);
    file->expected_bytes = wf_stream_offset(stream);
    for (uint32_t i = 0; ok && i < keys.count; i++)
        ok = locate_storage(file, keys.items[i], error);
    wf_pickle_free(&pickle);
    return ok;
}

/* Calls wf_model_mark_cut, and also warns if only data that no tensor shows is missing. */
static bool mark_cut(struct wf_torch_file *file, struct wf_error *error)
{
    struct wf_source *source = file->source;
    if (!wf_model_mark_cut(file->model, error))
        return false;
    if (file->expected_bytes <= source->bytes || source->may_grow)
        return true;
    wf_model_warn(file->model, source->path,
                  "truncated: found %" PRIu64 " bytes, expected %" PRIu64
                  "; the tensors shown are whole. Is the download complete?",
                  source->bytes, file->expected_bytes);
    return wf_source_allow_growth(source, error);
}

bool wf_torch_load_sequence(struct wf_torch_file *file, struct wf_error *error)
{
    struct wf_stream stream;
    wf_stream_over_file(&stream, file->source, file->source->bytes);
    file->version = VERSION;
    bool ok = read_magic(file, &stream, error) && read_version(file, &stream, error) &&
              skip_pickle(file, &stream, error) && wf_torch_read_pickle(file, &stream, error) &&
              locate_storages(file, &stream, error) && wf_torch_flatten(file, NULL, error) &&
              mark_cut(file, error);
    wf_torch_free_pickle(file);
    return ok;
}
