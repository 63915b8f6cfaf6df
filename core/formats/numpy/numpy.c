/*
 * A .npy file is a magic, two bytes of version, the length of the header, the header and the data.
 * A .npz file is a zip of those.
 */
#include "core/formats/format.h"

#include "core/formats/numpy/descr.h"
#include "core/formats/numpy/header.h"
#include "core/formats/pytorch/scan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define VERSION_AT 6
#define LENGTH_AT 8
#define HIGHEST_VERSION 3
#define MAX_HEADER_BYTES (64 * WF_KIB)
#define MAX_ITEM_BYTES WF_MIB

struct npy {
    struct wf_model *model;
    struct wf_imports *imports;
    struct wf_str name;
    struct wf_range rest; /* what has not been parsed */
    bool may_be_cut;
    uint32_t version;
};

static bool take(struct npy *npy, size_t bytes, void *out, struct wf_error *error)
{
    struct wf_range *rest = &npy->rest;
    if (bytes > rest->bytes)
        return wf_fail(error, "truncated: the NumPy header ends early, at byte %" PRIu64,
                       rest->offset + rest->bytes);
    if (!wf_source_read(rest->source, rest->offset, bytes, out, NULL, error))
        return false;
    rest->offset += bytes;
    rest->bytes -= bytes;
    return true;
}

static bool read_header(struct npy *npy, char text[MAX_HEADER_BYTES], struct wf_npy_header *header,
                        struct wf_dense *array, struct wf_error *error)
{
    /* Version 1 has two bytes of length, and the later ones four. */
    uint8_t start[LENGTH_AT + 4] = {0};
    if (!take(npy, LENGTH_AT + 2, start, error))
        return false;
    if (memcmp(start, MAGIC, VERSION_AT) != 0)
        return wf_fail(error, "damaged: it does not start as a NumPy array does");
    npy->version = start[VERSION_AT];
    if (npy->version == 0 || npy->version > HIGHEST_VERSION)
        return wf_fail(error, "version %u of the NumPy format; only 1 to %d are known",
                       npy->version, HIGHEST_VERSION);
    if (npy->version > 1 && !take(npy, 2, start + LENGTH_AT + 2, error))
        return false;
    size_t bytes = wf_load_u32(start + LENGTH_AT);
    if (bytes > MAX_HEADER_BYTES)
        return wf_fail(error, "the NumPy header is longer than the limit of 64 KiB");
    return take(npy, bytes, text, error) &&
           (wf_npy_parse_header((struct wf_str){text, bytes}, header, array) ||
            wf_fail(error,
                    "damaged: the NumPy header is not a dict of descr, fortran_order and shape"));
}

/* Returns the item size of strings, dates, long doubles and untyped bytes; for others, 0. */
static uint32_t size_of_other_type(struct wf_str code)
{
    char text[16];
    if (code.bytes < 2 || code.bytes >= sizeof text)
        return 0;
    (void)snprintf(text, sizeof text, "%.*s", (int)code.bytes, code.data);
    char *end;
    uint64_t count = strtoul(text + 1, &end, 10);
    bool is_time = (text[0] == 'M' || text[0] == 'm') && *end == '[';
    if (!text[0] || !strchr("SUVMmfc", text[0]) || (*end && !is_time) || count > MAX_ITEM_BYTES)
        return 0;
    return (uint32_t)count * (text[0] == 'U' ? 4 : 1);
}

/* If the array cannot be shown, this warns and leaves `item_bytes` 0. */
static bool set_type(struct npy *npy, const struct wf_npy_header *header, struct wf_dense *array,
                     struct wf_error *error)
{
    struct wf_model *model = npy->model;
    const char *path = npy->rest.source->path;
    struct wf_str code = header->descr;
    array->big_endian = wf_str_starts_with(code, ">");
    if (code.bytes > 0 && code.data[0] && strchr("<>|=", code.data[0]))
        code = wf_str_from(code, 1);
    if (wf_numpy_set_type(array, code))
        return true;

    array->item_bytes = header->fortran_order ? 0 : size_of_other_type(code);
    if (array->item_bytes == 0) {
        const char *kind = code.bytes == 0 ? "a structured type" : "the type ";
        wf_model_warn_incomplete(model, path, "skipped %s: weightfs does not read arrays of %s%s%s",
                                 WF_ESCAPED(npy->name), kind, code.bytes ? WF_ESCAPED(code) : "",
                                 wf_str_starts_with(code, "O") ? ", which are pickled objects"
                                                               : "");
        return true;
    }
    array->dtype_name = wf_arena_printf(&model->arena, "NUMPY_%s", WF_ESCAPED(code));
    wf_model_warn(model, path, "tensor %s has the NumPy type %s, so it has no f32%s",
                  WF_ESCAPED(npy->name), WF_ESCAPED(code),
                  wf_str_is(code, "V2") ? "; numpy saves bfloat16 as this type" : "");
    return array->dtype_name || wf_fail_memory(error);
}

static bool add_array(struct npy *npy, struct wf_error *error)
{
    char text[MAX_HEADER_BYTES];
    struct wf_npy_header header;
    struct wf_dense array = {0};
    if (!read_header(npy, text, &header, &array, error) || !set_type(npy, &header, &array, error))
        return false;
    if (array.item_bytes == 0)
        return !header.has_objects ||
               wf_pickle_scan_range((struct wf_pickle_scan){npy->imports, npy->model, error},
                                    npy->rest, npy->name);

    struct wf_range storage = npy->rest;
    if (npy->may_be_cut)
        storage.bytes = INT64_MAX;
    wf_dense_pack(&array, header.fortran_order);
    if (!wf_dense_place(&array, storage, 0))
        return wf_fail(error, "damaged: the array's shape needs more than its %" PRIu64 " bytes",
                       npy->rest.bytes);
    struct wf_tensor *tensor = wf_dense_new(npy->model, npy->name, &array, error);
    if (!tensor)
        return false;
    if (array.span.bytes < npy->rest.bytes)
        wf_model_warn_incomplete(npy->model, storage.source->path,
                                 "skipped %" PRIu64
                                 " bytes after %s; numpy.save may have added more arrays there",
                                 npy->rest.bytes - array.span.bytes, WF_ESCAPED(npy->name));
    npy->model->big_endian |= tensor->big_endian;
    return wf_model_list_tensor(npy->model, tensor, error);
}

static bool is_npy(struct wf_str head)
{
    return wf_str_starts_with(head, MAGIC);
}

static bool load_npy(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_imports imports = {0};
    struct npy npy = {
        model, &imports, wf_str_of("tensor"), {source, 0, source->bytes}, .may_be_cut = true};
    bool ok = add_array(&npy, error) && wf_model_mark_cut(model, error);
    model->format = "npy";
    model->version = npy.version;
    return wf_imports_end(&imports, model, ok, error);
}

static bool is_npz(const struct wf_zip *zip)
{
    return wf_zip_find_suffix(zip, ".npy") != NULL;
}

static bool add_members(struct wf_model *model, struct wf_zip *zip, struct wf_imports *imports,
                        struct wf_error *error)
{
    struct wf_name_list others = {0};
    for (const struct wf_zip_member *member = zip->first; member; member = member->next) {
        struct npy npy = {model, imports, .name = member->name};
        if (wf_str_ends_with(npy.name, "/") || wf_str_starts_with(npy.name, "__MACOSX/"))
            continue;
        if (!wf_str_strip_suffix(&npy.name, ".npy")) {
            wf_name_list_add(&others, WF_ESCAPED(member->name));
            continue;
        }
        npy.name.data = wf_arena_copy(&model->arena, npy.name.data, npy.name.bytes);
        if (!npy.name.data)
            return wf_fail_memory(error);
        if (!wf_zip_open(zip, member, &npy.rest, error))
            return false;
        if (!add_array(&npy, error))
            return wf_fail_in(error, "%s", WF_ESCAPED(member->name));
    }
    if (others.count > 0)
        wf_model_warn_incomplete(model, zip->source->path,
                                 "skipped members that are not arrays: %s", others.text);
    return true;
}

static bool load_npz(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    struct wf_imports imports = {0};
    model->format = "npz";
    model->last_name_wins = true; /* as in Python's zipfile */
    return wf_imports_end(&imports, model, add_members(model, zip, &imports, error), error);
}

const struct wf_format wf_format_npy = {
    .title = "NumPy",
    .recognizes = is_npy,
    .load = load_npy,
    .extensions = {"npy"},
    .preference = 1,
    .is_fallback = true,
};

const struct wf_format wf_format_npz = {
    .recognizes_zip = is_npz,
    .load_zip = load_npz,
    .extensions = {"npz"},
    .preference = 2,
    .is_fallback = true,
};
