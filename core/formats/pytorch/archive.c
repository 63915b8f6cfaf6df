/* The container of torch 1.6 and later: a zip of one folder, with data.pkl and data/KEY in it. */
#include "core/formats/pytorch/checkpoint.h"

#include <stdlib.h>

#define MAX_NOTE_BYTES 32

struct archive {
    struct wf_torch_file *file;
    struct wf_zip *zip;
    struct wf_str folder; /* with its slash */
    struct wf_buffer name;
};

static bool locate(struct wf_zip *zip, const struct wf_zip_member *member, uint64_t *offset,
                   struct wf_error *error)
{
    struct wf_range content;
    if (!wf_zip_open(zip, member, &content, error))
        return false;
    *offset = content.offset;
    return content.source == zip->source ||
           wf_fail(error, "a zip member is compressed; use `zip -0 -r`");
}

/* Also gives the folder that it is in. */
static const struct wf_zip_member *find_pickle(const struct wf_zip *zip, struct wf_str *folder)
{
    for (const struct wf_zip_member *member = zip->first; member; member = member->next) {
        *folder = member->name;
        if (wf_str_strip_suffix(folder, "data.pkl") &&
            (folder->bytes == 0 || wf_str_ends_with(*folder, "/")))
            return member;
    }
    return NULL;
}

/* TorchScript, torch.package and torch.export may have a data.pkl too. */
bool wf_torch_is_archive(const struct wf_zip *zip)
{
    return find_pickle(zip, &(struct wf_str){0}) && !wf_zip_find_suffix(zip, "/constants.pkl") &&
           !wf_zip_find_suffix(zip, "/.data/extern_modules") &&
           !wf_zip_find_suffix(zip, "/archive_format");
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
    *member = wf_map_get(&archive->zip->by_name, (struct wf_str){path->data, path->bytes});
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
    return locate(archive->zip, member, &offset, error) &&
           wf_source_read(archive->file->source, offset, bytes, note, NULL, error);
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
    if (!locate(archive->zip, member, &offset, error))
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
        if (!locate(archive->zip, member, &storage->offset, error))
            return false;
        storage->bytes = wf_min(storage->bytes, member->bytes);
    }
    return true;
}

bool wf_torch_read_archive(struct wf_torch_file *file, struct wf_zip *zip, struct wf_error *error)
{
    struct archive archive = {.file = file, .zip = zip};
    const struct wf_zip_member *pickle = find_pickle(zip, &archive.folder);
    bool ok = read_pickle(&archive, pickle, error) && read_notes(&archive, error) &&
              locate_storages(&archive, error);
    wf_buffer_free(&archive.name);
    return ok;
}
