#include "core/formats/pytorch/archive.h"

#include "core/formats/pytorch/scan.h"

#include <stdlib.h>

#define MAX_WORD_BYTES 32

const struct wf_zip_member *wf_torch_find_folder(const struct wf_zip *zip, const char *name,
                                                 struct wf_str *folder)
{
    for (const struct wf_zip_member *member = zip->first; member; member = member->next) {
        *folder = member->name;
        if (wf_str_strip_suffix(folder, name) &&
            (folder->bytes == 0 || wf_str_ends_with(*folder, "/")))
            return member;
    }
    return NULL;
}

const struct wf_zip_member *wf_torch_find_member(const struct wf_torch_archive *archive,
                                                 const char *subfolder, struct wf_str name)
{
    char path[WF_ZIP_MAX_NAME_BYTES];
    const struct wf_str parts[] = {archive->folder, wf_str_of(subfolder), name};
    size_t bytes = 0;
    for (size_t i = 0; i < WF_COUNT(parts); bytes += parts[i++].bytes) {
        if (parts[i].bytes > sizeof path - bytes)
            return NULL;
        memcpy(path + bytes, parts[i].data, parts[i].bytes);
    }
    return wf_map_get(&archive->zip->by_name, (struct wf_str){path, bytes});
}

/* Reads a tiny member such as "byteorder". If there is no such member, `word` stays as it is. */
static bool read_word(const struct wf_torch_archive *archive, const char *name,
                      char word[MAX_WORD_BYTES], struct wf_error *error)
{
    const struct wf_zip_member *member = wf_torch_find_member(archive, "", wf_str_of(name));
    if (!member)
        return true;
    struct wf_range content;
    size_t bytes = (size_t)wf_min(member->bytes, MAX_WORD_BYTES - 1);
    word[bytes] = '\0';
    return wf_zip_open(archive->zip, member, &content, error) &&
           wf_source_read(content.source, content.offset, bytes, word, NULL, error);
}

bool wf_torch_read_version_and_order(const struct wf_torch_archive *archive, struct wf_error *error)
{
    char version[MAX_WORD_BYTES] = "";
    char order[MAX_WORD_BYTES] = "little";
    if (!read_word(archive, "version", version, error) ||
        !read_word(archive, ".data/version", version, error) ||
        !read_word(archive, "byteorder", order, error))
        return false;
    archive->file->version = (uint32_t)strtoul(version, NULL, 10);
    archive->file->big_endian = strcmp(order, "big") == 0;
    return archive->file->big_endian || strcmp(order, "little") == 0 ||
           wf_fail(error, "the byte order is \"%s\", neither little nor big", order);
}

static bool read_pickle(const struct wf_torch_archive *archive, const struct wf_zip_member *member,
                        struct wf_error *error)
{
    struct wf_range content;
    if (!wf_zip_open_header(archive->zip, member, &content, error))
        return false;
    struct wf_stream stream;
    archive->file->source = content.source;
    wf_stream_over_file(&stream, content.source, content.offset + content.bytes);
    wf_stream_seek(&stream, content.offset);
    return wf_torch_read_pickle(archive->file, &stream, error);
}

static bool locate_storages(const struct wf_torch_archive *archive, const char *subfolder,
                            struct wf_error *error)
{
    for (struct wf_torch_storage *storage = archive->file->storages; storage;
         storage = storage->next) {
        const struct wf_zip_member *member = wf_torch_find_member(archive, subfolder, storage->key);
        uint64_t stated_bytes = storage->data.bytes;
        if (member && !wf_zip_open(archive->zip, member, &storage->data, error))
            return false;
        storage->data.bytes = wf_min(storage->data.bytes, stated_bytes);
    }
    return true;
}

static bool load_pickle(const struct wf_torch_archive *archive, const struct wf_zip_member *member,
                        const char *subfolder, const struct wf_str *root, struct wf_error *error)
{
    bool ok = read_pickle(archive, member, error) && locate_storages(archive, subfolder, error) &&
              wf_torch_flatten(archive->file, root, error);
    wf_torch_free_pickle(archive->file);
    return ok;
}

/* Returns data.pkl, or NULL. */
static const struct wf_zip_member *begin(struct wf_torch_archive *archive, struct wf_error *error)
{
    const struct wf_zip_member *data =
        wf_torch_find_folder(archive->zip, "data.pkl", &archive->folder);
    if (!data)
        wf_error_set(error, "damaged: the archive has no data.pkl");
    return data && wf_torch_read_version_and_order(archive, error) ? data : NULL;
}

bool wf_torch_read_archive(struct wf_torch_file *file, struct wf_zip *zip, struct wf_error *error)
{
    struct wf_torch_archive archive = {.file = file, .zip = zip};
    const struct wf_zip_member *data = begin(&archive, error);
    return data && read_pickle(&archive, data, error) && locate_storages(&archive, "data/", error);
}

bool wf_torch_load_archive(struct wf_torch_file *file, struct wf_zip *zip,
                           const struct wf_str *root, struct wf_error *error)
{
    struct wf_torch_archive archive = {.file = file, .zip = zip};
    const struct wf_zip_member *data = begin(&archive, error);
    if (!data)
        return false;
    const struct wf_zip_member *constants =
        wf_torch_find_member(&archive, "", wf_str_of("constants.pkl"));
    struct wf_str name = wf_str_of("constants");
    return load_pickle(&archive, data, "data/", root, error) &&
           (!constants || load_pickle(&archive, constants, "constants/", &name, error)) &&
           wf_pickle_scan_archive((struct wf_pickle_scan){&file->imports, file->model, error}, zip,
                                  (const struct wf_zip_member *[]){data, constants});
}
