/* The container of torch 1.6 and later: a zip of one folder, with data.pkl and data/KEY in it. */
#include "core/formats/pytorch/checkpoint.h"

#include "core/io/zip.h"

#include <stdlib.h>

#define UNREAD "which weightfs does not read"
#define SAVE_AGAIN "; save its state_dict() with torch.save"
#define MAX_NOTE_BYTES 32

struct archive {
    struct wf_torch_file *file;
    struct wf_zip zip;
    struct wf_str folder; /* with its slash */
    struct wf_buffer name;
};

/* Other things that come as zips, by the end of a member's name. */
static const struct {
    const char *suffix;
    const char *message;
} relatives[] = {
    {"/constants.pkl", "a TorchScript archive, " UNREAD SAVE_AGAIN},
    {"/.data/extern_modules", "a torch.package archive, " UNREAD SAVE_AGAIN},
    {"/archive_format", "a torch.export archive, " UNREAD SAVE_AGAIN},
    {"serialized_exported_program.json", "a torch.export archive, " UNREAD SAVE_AGAIN},
    {"model.weights.h5", "a Keras archive, " UNREAD},
};

static bool ends_with(struct wf_str name, const char *suffix)
{
    return wf_str_strip_suffix(&name, suffix);
}

static bool refuse_relatives(const struct wf_zip *zip, struct wf_error *error)
{
    for (const struct wf_zip_member *member = zip->first; member; member = member->next)
        for (size_t i = 0; i < WF_COUNT(relatives); i++)
            if (ends_with(member->name, relatives[i].suffix))
                return wf_fail(error, "%s", relatives[i].message);
    return true;
}

static const struct wf_zip_member *find_pickle(struct archive *archive, struct wf_error *error)
{
    const struct wf_zip_member *first = archive->zip.first;
    for (const struct wf_zip_member *member = first; member; member = member->next) {
        archive->folder = member->name;
        if (wf_str_strip_suffix(&archive->folder, "data.pkl") &&
            (archive->folder.bytes == 0 || ends_with(archive->folder, "/")))
            return member;
    }
    if (!first)
        wf_error_set(error, "an empty zip archive, not a model");
    else if (ends_with(first->name, ".npy"))
        wf_error_set(error, "a NumPy .npz zip archive, not a model; read it with `numpy.load`");
    else
        wf_error_set(error,
                     "a zip archive of something else (%s), not a PyTorch checkpoint; unpack it "
                     "with `unzip`",
                     WF_ESCAPED(first->name));
    return NULL;
}

/* `member` becomes NULL if the folder has none of that name. */
static bool find_member(struct archive *archive, const char *subfolder, struct wf_str name,
                        const struct wf_zip_member **member, struct wf_error *error)
{
    struct wf_buffer *path = &archive->name;
    path->bytes = 0;
    wf_buffer_add(path, archive->folder.data, archive->folder.bytes);
    wf_buffer_add_text(path, subfolder);
    wf_buffer_add(path, name.data, name.bytes);
    if (path->failed)
        return wf_fail_memory(error);
    *member = wf_map_get(&archive->zip.by_name, (struct wf_str){path->data, path->bytes});
    return true;
}

/* Reads the start of a member that holds a word. Leaves `note` as it is if there is none. */
static bool read_note(struct archive *archive, const char *name, char note[MAX_NOTE_BYTES],
                      struct wf_error *error)
{
    const struct wf_zip_member *member;
    if (!find_member(archive, "", wf_str_of(name), &member, error))
        return false;
    if (!member)
        return true;
    uint64_t offset;
    size_t bytes = (size_t)wf_min(member->bytes, MAX_NOTE_BYTES - 1);
    note[bytes] = '\0';
    return wf_zip_locate(&archive->zip, member, &offset, error) &&
           wf_source_read(archive->file->source, offset, bytes, note, error);
}

static bool read_notes(struct archive *archive, struct wf_error *error)
{
    char version[MAX_NOTE_BYTES] = "";
    char order[MAX_NOTE_BYTES] = "little";
    if (!read_note(archive, "version", version, error) ||
        !read_note(archive, ".data/version", version, error) ||
        !read_note(archive, "byteorder", order, error))
        return false;
    archive->file->version = (uint32_t)strtoul(version, NULL, 10);
    archive->file->big_endian = strcmp(order, "big") == 0;
    return archive->file->big_endian || strcmp(order, "little") == 0 ||
           wf_fail(error, "the byte order is \"%s\", neither little nor big", order);
}

static bool read_pickle(struct archive *archive, const struct wf_zip_member *member,
                        struct wf_error *error)
{
    uint64_t offset;
    if (!wf_zip_locate(&archive->zip, member, &offset, error))
        return false;
    struct wf_stream stream;
    wf_stream_over_file(&stream, archive->file->source, offset + member->bytes);
    wf_stream_seek(&stream, offset);
    return wf_torch_read_pickle(archive->file, &stream, error);
}

static bool locate_storages(struct archive *archive, struct wf_error *error)
{
    for (struct wf_torch_storage *storage = archive->file->storages; storage;
         storage = storage->next) {
        const struct wf_zip_member *member;
        if (!find_member(archive, "data/", storage->key, &member, error))
            return false;
        if (!member)
            continue;
        if (!wf_zip_locate(&archive->zip, member, &storage->offset, error))
            return false;
        storage->bytes = wf_min(storage->bytes, member->bytes);
    }
    return true;
}

static bool read_archive(struct archive *archive, struct wf_error *error)
{
    if (!wf_zip_read(&archive->zip, error) || !refuse_relatives(&archive->zip, error))
        return false;
    const struct wf_zip_member *pickle = find_pickle(archive, error);
    return pickle && read_pickle(archive, pickle, error) && read_notes(archive, error) &&
           locate_storages(archive, error);
}

bool wf_torch_read_archive(struct wf_torch_file *file, struct wf_error *error)
{
    struct archive archive = {.file = file, .zip.source = file->source};
    bool ok = read_archive(&archive, error);
    wf_zip_free(&archive.zip);
    wf_buffer_free(&archive.name);
    return ok;
}
