/*
 * The archives of torch.export.save. In data/weights/ and data/constants/, a JSON config describes
 * each tensor as a view of a member beside it. Tensors of a subclass, and all tensors of older
 * archives, are in nested files that torch.save wrote.
 */
#include "core/formats/format.h"
#include "core/formats/pytorch/view.h"

#include "core/formats/dense.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/scan.h"
#include "core/json/json.h"

#include <stdlib.h>

/* Tied tensors share a nested file, which is parsed again for each. This bounds that work. */
#define MAX_INNER_RATIO 16

static const struct section {
    const char *subfolder;
    const char *config_suffix; /* It follows the program's name. */
} sections[] = {
    {"data/weights/", "_weights_config.json"},
    {"data/constants/", "_constants_config.json"},
};

/* Before torch 2.8, these members at the top of the zip held the tensors. */
static const char *const older_members[] = {
    "serialized_state_dict.pt", "serialized_constants.pt", "serialized_state_dict.json",
    "serialized_constants.json", /* The .json ones are zips too. */
};

struct loader {
    struct wf_torch_archive archive;
    struct wf_error *error;
    bool has_several_programs; /* If so, a tensor's name starts with its program's. */
    uint64_t inner_bytes;
    struct wf_map loaded; /* the nested files that have been read, by name */
    struct wf_arena scratch;
};

static bool load_inner(struct loader *loader, const struct wf_zip_member *member,
                       const struct wf_str *root)
{
    struct wf_zip *outer = loader->archive.zip;
    struct wf_range content;
    if (member->bytes == 0) /* An older archive without constants has an empty member. */
        return true;
    if (!wf_zip_open_header(outer, member, &content, loader->error))
        return false;
    if (!wf_map_put(&loader->loaded, member->name, (void *)member))
        return wf_fail_memory(loader->error);
    loader->inner_bytes += member->packed_bytes;
    if (loader->inner_bytes / MAX_INNER_RATIO > outer->source->bytes)
        return wf_fail(
            loader->error,
            "the pickled tensors share their files past the limit of %d times the archive",
            MAX_INNER_RATIO);

    struct wf_torch_file *file = loader->archive.file;
    bool big_endian = file->big_endian;
    struct wf_slice slice = wf_slice_of(content);
    struct wf_zip zip = {.source = &slice.source};
    bool ok =
        wf_zip_read(&zip, loader->error) && wf_torch_load_archive(file, &zip, root, loader->error);
    wf_zip_free(&zip);
    file->big_endian = big_endian;
    return ok || wf_fail_in(loader->error, "%s", WF_ESCAPED(member->name));
}

static bool parse_integer(const struct wf_json *symbolic, uint64_t *natural)
{
    return wf_json_natural(wf_json_get(symbolic, "as_int"), natural);
}

static bool parse_integers(const struct wf_json *list, uint32_t count, uint64_t *naturals)
{
    if (!wf_json_is_array(list) || wf_json_count(list) != count)
        return false;
    WF_JSON_EACH(item, list)
        if (!parse_integer(item, naturals++))
            return false;
    return true;
}

/* Fills in `array` and returns NULL, or returns why the tensor cannot be shown. */
static const char *parse_meta(const struct wf_json *meta, struct wf_range storage,
                              struct wf_dense *array)
{
    uint64_t id;
    const struct wf_torch_element *element =
        wf_json_natural(wf_json_get(meta, "dtype"), &id) ? wf_torch_element_of_export_id(id) : NULL;
    if (!element)
        return "its type is unknown";
    array->dtype_name = element->shown;
    array->item_bytes = element->bytes;
    array->rank = (uint32_t)wf_json_count(wf_json_get(meta, "sizes"));
    if (array->rank > WF_MAX_RANK)
        return NULL;
    uint64_t first;
    if (!parse_integer(wf_json_get(meta, "storage_offset"), &first) ||
        !parse_integers(wf_json_get(meta, "sizes"), array->rank, array->shape) ||
        !parse_integers(wf_json_get(meta, "strides"), array->rank, array->strides))
        return WF_TORCH_MALFORMED;
    return wf_dense_place(array, storage, first) ? NULL : WF_TORCH_TOO_SHORT;
}

static bool add_entry(struct loader *loader, const struct section *section, struct wf_str name,
                      const struct wf_json *entry)
{
    struct wf_torch_file *file = loader->archive.file;
    const struct wf_json *meta = wf_json_get(entry, "tensor_meta");
    const struct wf_zip_member *member = wf_torch_find_member(
        &loader->archive, section->subfolder, wf_json_string(wf_json_get(entry, "path_name")));
    struct wf_dense array = {.big_endian = file->big_endian};
    const char *flaw = "its storage is not in the file";
    if (member && !wf_json_is_object(meta)) {
        flaw = "it is an object of a custom class";
        struct wf_pickle_scan scan = {&file->imports, file->model, loader->error};
        if (!wf_pickle_scan_member(scan, loader->archive.zip, member))
            return false;
    } else if (member && wf_json_is_true(wf_json_get(entry, "use_pickle"))) {
        return load_inner(loader, member, &name);
    } else if (member) {
        struct wf_range storage;
        if (!wf_zip_open(loader->archive.zip, member, &storage, loader->error))
            return false;
        flaw = parse_meta(meta, storage, &array);
    }
    if (flaw && wf_json_is_object(meta))
        wf_model_mark_partial(file->model, WF_PARTIAL_SKIPPED);
    if (flaw) {
        wf_model_warn_incomplete(file->model, loader->archive.zip->source->path, "skipped %s: %s",
                                 WF_ESCAPED(name), flaw);
        return true;
    }
    struct wf_tensor *tensor = wf_dense_new(file->model, name, &array, loader->error);
    return tensor && wf_model_list_tensor(file->model, tensor, loader->error);
}

/* Returns the member's "config" object, which lies in the scratch arena; or NULL on failure. */
static const struct wf_json *read_config(struct loader *loader, const struct wf_zip_member *member)
{
    struct wf_error *error = loader->error;
    struct wf_range content;
    if (!wf_json_check_size(member->bytes, error) ||
        !wf_zip_open_header(loader->archive.zip, member, &content, error))
        return NULL;
    struct wf_str text = {wf_range_read(content, error), (size_t)content.bytes};
    const struct wf_json *root = text.data ? wf_json_parse(text, &loader->scratch, error) : NULL;
    free((char *)text.data);
    const struct wf_json *config = wf_json_get(root, "config");
    if (root && !wf_json_is_object(config))
        wf_error_set(error, "damaged: it has no object \"config\"");
    return wf_json_is_object(config) ? config : NULL;
}

static bool load_config(struct loader *loader, const struct section *section,
                        const struct wf_zip_member *member, struct wf_str program)
{
    const struct wf_json *config = read_config(loader, member);
    if (!config)
        return wf_fail_in(loader->error, "%s", WF_ESCAPED(member->name));
    size_t prefix_bytes = loader->has_several_programs ? program.bytes + 1 : 0;
    WF_JSON_EACH(entry, config) {
        struct wf_str own = wf_json_name(entry);
        char *name =
            wf_arena_alloc(&loader->archive.file->model->arena, prefix_bytes + own.bytes, 1);
        if (!name)
            return wf_fail_memory(loader->error);
        if (prefix_bytes > 0)
            *(char *)mempcpy(name, program.data, program.bytes) = '.';
        memcpy(name + prefix_bytes, own.data, own.bytes);
        if (!add_entry(loader, section, (struct wf_str){name, prefix_bytes + own.bytes}, entry))
            return false;
    }
    wf_arena_free(&loader->scratch);
    return true;
}

/* Returns whether the member is named PROGRAM + `suffix` in the section, and sets `program`. */
static bool names_program(const struct loader *loader, const struct section *section,
                          const struct wf_zip_member *member, const char *suffix,
                          struct wf_str *program)
{
    size_t skipped = loader->archive.folder.bytes + strlen(section->subfolder);
    if (member->name.bytes < skipped)
        return false;
    struct wf_str name = {member->name.data + skipped, member->name.bytes - skipped};
    *program = name;
    return wf_str_strip_suffix(program, suffix) && program->bytes <= WF_NAME_MAX_BYTES &&
           wf_torch_find_member(&loader->archive, section->subfolder, name) == member;
}

static bool load_section(struct loader *loader, const struct section *section)
{
    for (const struct wf_zip_member *member = loader->archive.zip->first; member;
         member = member->next) {
        struct wf_str program;
        if (names_program(loader, section, member, section->config_suffix, &program)) {
            if (!load_config(loader, section, member, program))
                return false;
        } else if (names_program(loader, section, member, ".pt", &program) &&
                   !load_inner(loader, member, loader->has_several_programs ? &program : NULL)) {
            return false;
        }
    }
    return true;
}

static bool load_programs(struct loader *loader)
{
    size_t count = 0;
    for (const struct wf_zip_member *member = loader->archive.zip->first; member;
         member = member->next) {
        struct wf_str program;
        count += names_program(loader, sections, member, sections->config_suffix, &program) ||
                 names_program(loader, sections, member, ".pt", &program);
    }
    if (count == 0)
        return wf_fail(loader->error,
                       "a torch.export archive without a table of weights, as AOTInductor packs "
                       "them into its compiled code; save the program with torch.export.save");
    loader->has_several_programs = count > 1;
    bool ok = wf_torch_read_version_and_order(&loader->archive, loader->error);
    for (size_t i = 0; ok && i < WF_COUNT(sections); i++)
        ok = load_section(loader, &sections[i]);
    return ok;
}

static bool load_older(struct loader *loader)
{
    for (size_t i = 0; i < WF_COUNT(older_members); i++) {
        const struct wf_zip_member *member =
            wf_torch_find_member(&loader->archive, "", wf_str_of(older_members[i]));
        if (member && !load_inner(loader, member, NULL))
            return false;
    }
    return true;
}

/* torch.export.load also unpickles the sample inputs. */
static bool scan_other_members(struct loader *loader)
{
    struct wf_zip *zip = loader->archive.zip;
    struct wf_torch_file *file = loader->archive.file;
    struct wf_pickle_scan scan = {&file->imports, file->model, loader->error};
    for (const struct wf_zip_member *member = zip->first; member; member = member->next) {
        struct wf_str name = member->name;
        bool has_pickles = wf_str_ends_with(name, ".pt") ||
                           wf_str_ends_with(name, "serialized_example_inputs.json");
        if (has_pickles && wf_map_get(&loader->loaded, name) != member &&
            !wf_pickle_scan_member(scan, zip, member))
            return false;
    }
    return wf_pickle_scan_archive(scan, zip, (const struct wf_zip_member *[2]){NULL});
}

static bool is_older(const struct wf_zip *zip, struct wf_str *folder)
{
    return wf_torch_find_folder(zip, "serialized_state_dict.pt", folder) ||
           wf_torch_find_folder(zip, "serialized_state_dict.json", folder);
}

static bool recognizes(const struct wf_zip *zip)
{
    struct wf_str folder;
    return wf_torch_find_folder(zip, "archive_format", &folder) || is_older(zip, &folder);
}

static bool load(struct wf_model *model, struct wf_zip *zip, struct wf_error *error)
{
    struct wf_torch_file file = {.model = model};
    struct loader loader = {.archive = {.file = &file, .zip = zip}, .error = error};
    struct wf_str *folder = &loader.archive.folder;
    bool ok = wf_torch_find_folder(zip, "archive_format", folder)
                  ? load_programs(&loader)
                  : is_older(zip, folder) && load_older(&loader);
    ok = ok && scan_other_members(&loader);
    wf_map_free(&loader.loaded);
    wf_arena_free(&loader.scratch);
    model->format = "pt2";
    model->big_endian = file.big_endian;
    model->last_name_wins = true;
    return wf_imports_end(&file.imports, model, ok, error);
}

const struct wf_format wf_format_pt2 = {
    .recognizes_zip = recognizes,
    .load_zip = load,
    .extensions = {"pt2"},
    .preference = 20,
    .is_fallback = true,
};
