/*
 * A GGUF model: one file, or the parts PREFIX-00001-of-00003.gguf and so on. Each part is a whole
 * GGUF file that knows its place from its split.* keys, and the first has the model's keys.
 */
#include "core/formats/format.h"

#include "core/formats/ggml/gguf_header.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_PARTS 99999U /* the names have five digits */
#define MAX_MISSING_NAMED 4U
#define SINGLE_HINT "use -o single to open this part alone"

struct place {
    uint64_t index; /* from 0, though the names count from 1 */
    uint64_t count;
};

struct split {
    struct wf_model *model;
    const struct wf_gguf_header *named; /* the part that the user gave */
    struct place place;                 /* of that part */
    const char *numbering;              /* where "-00001-of-00003" is in its path */
};

struct numbering {
    char text[48];
};

static uint64_t natural_or(const struct wf_gguf_header *header, const char *key, uint64_t absent)
{
    const struct wf_value *value = wf_gguf_header_find(header, key);
    uint64_t natural;
    return value && wf_value_as_natural(value, &natural) ? natural : absent;
}

static struct place place_of(const struct wf_gguf_header *header)
{
    return (struct place){natural_or(header, "split.no", 0), natural_or(header, "split.count", 0)};
}

static bool add_keys(struct wf_model *model, const struct wf_gguf_header *header,
                     bool with_split_keys, struct wf_error *error)
{
    model->format = "gguf";
    model->version = header->version;
    model->big_endian = header->big_endian;
    const struct wf_value *architecture = wf_gguf_header_find(header, "general.architecture");
    if (architecture && architecture->type == WF_STRING)
        model->architecture = architecture->string;

    for (uint32_t i = 0; i < header->key_count; i++) {
        const struct wf_gguf_key *key = &header->keys[i];
        if ((with_split_keys || !wf_str_starts_with(key->name, "split.")) &&
            !wf_model_add_key(model, key->name, key->value, error))
            return false;
    }
    return true;
}

static const char *file_name(const char *absolute_path)
{
    return strrchr(absolute_path, '/') + 1;
}

static struct numbering numbering_of(uint64_t index, uint64_t count)
{
    struct numbering numbering;
    (void)snprintf(numbering.text, sizeof numbering.text, "-%05" PRIu64 "-of-%05" PRIu64, index + 1,
                   count);
    return numbering;
}

static bool find_numbering(struct split *split, struct wf_error *error)
{
    struct place place = split->place;
    if (place.count > MAX_PARTS || place.index >= place.count)
        return wf_fail(error,
                       "split.no %" PRIu64 " and split.count %" PRIu64
                       " name no part of a split model; " SINGLE_HINT,
                       place.index, place.count);

    struct numbering expected = numbering_of(place.index, place.count);
    const char *name = file_name(split->named->source->path);
    for (const char *found = name; (found = strstr(found, expected.text)); found++)
        split->numbering = found;
    if (!split->numbering)
        return wf_fail(error,
                       "this is part %" PRIu64 " of %" PRIu64 ", but the others cannot be found, "
                       "as its name does not end in %s.gguf; rename it, or " SINGLE_HINT,
                       place.index + 1, place.count, expected.text);
    return true;
}

/* Every part's path is as long as the named one's, which the system has accepted. */
static void format_path(const struct split *split, uint64_t index, char path[PATH_MAX])
{
    const char *named = split->named->source->path;
    struct numbering numbering = numbering_of(index, split->place.count);
    (void)snprintf(path, PATH_MAX, "%.*s%s%s", (int)(split->numbering - named), named,
                   numbering.text, split->numbering + strlen(numbering.text));
}

static bool check_all_present(const struct split *split, struct wf_error *error)
{
    struct wf_buffer names = {0};
    uint32_t missing = 0;
    for (uint64_t i = 0; i < split->place.count; i++) {
        char path[PATH_MAX];
        format_path(split, i, path);
        if (access(path, F_OK) != 0 && errno == ENOENT && missing++ < MAX_MISSING_NAMED)
            wf_buffer_printf(&names, "%s%s", missing > 1 ? ", " : "", file_name(path));
    }
    if (missing > MAX_MISSING_NAMED)
        wf_buffer_printf(&names, " and %u more", missing - MAX_MISSING_NAMED);

    if (names.failed)
        wf_error_set_memory(error);
    else if (missing > 0)
        wf_error_set(error, "%u of its %" PRIu64 " parts %s missing: %.*s; " SINGLE_HINT, missing,
                     split->place.count, missing == 1 ? "is" : "are", (int)names.bytes, names.data);
    wf_buffer_free(&names);
    return missing == 0;
}

static uint64_t stated_tensor_count(const struct wf_gguf_header *header, uint64_t absent)
{
    return natural_or(header, "split.tensors.count", absent);
}

static bool check_belongs(const struct split *split, const struct wf_gguf_header *part,
                          uint64_t index, struct wf_error *error)
{
    struct place place = place_of(part);
    if (place.index != index || place.count != split->place.count)
        return wf_fail(error,
                       "its keys do not match its name (split.no is %" PRIu64
                       ", split.count %" PRIu64 "); " SINGLE_HINT,
                       place.index, place.count);
    if (part->big_endian != split->named->big_endian ||
        stated_tensor_count(part, 0) != stated_tensor_count(split->named, 0))
        return wf_fail(error, "it belongs to another model (the byte order or split.tensors.count "
                              "differs); " SINGLE_HINT);
    return true;
}

static bool add_part(struct wf_model *model, const struct wf_gguf_header *part, uint64_t index,
                     struct wf_error *error)
{
    return (index > 0 || add_keys(model, part, false, error)) &&
           wf_gguf_add_tensors(model, part, error);
}

static bool add_sibling(const struct split *split, uint64_t index, struct wf_error *error)
{
    char path[PATH_MAX];
    format_path(split, index, path);
    struct wf_source *source = wf_model_add_source(split->model, path, error);
    if (!source)
        return false;

    struct wf_gguf_header part = {0};
    bool ok = wf_format_of(source, error) && /* which can tell what a failed download is */
              wf_gguf_header_read(&part, source, &split->model->arena, error) &&
              check_belongs(split, &part, index, error) &&
              add_part(split->model, &part, index, error);
    wf_gguf_header_free(&part);
    return ok || wf_fail_in(error, "part %s", file_name(path));
}

static bool add_all_parts(struct wf_model *model, const struct wf_gguf_header *named,
                          struct wf_error *error)
{
    struct split split = {.model = model, .named = named, .place = place_of(named)};
    if (!find_numbering(&split, error) || !check_all_present(&split, error))
        return false;

    uint32_t first = model->tensor_count;
    for (uint64_t i = 0; i < split.place.count; i++)
        if (i == split.place.index ? !add_part(model, named, i, error)
                                   : !add_sibling(&split, i, error))
            return false;

    uint32_t found = model->tensor_count - first;
    uint64_t stated = stated_tensor_count(named, found);
    if (found != stated)
        return wf_fail(error,
                       "its parts hold %u tensors, but split.tensors.count is %" PRIu64
                       ", so they come from different splits; " SINGLE_HINT,
                       found, stated);
    return true;
}

static bool add_model(struct wf_model *model, const struct wf_gguf_header *header, bool single,
                      struct wf_error *error)
{
    /* llama-gguf-split leaves a count of 0 in a file that it has merged. */
    if (!single && place_of(header).count > 1)
        return add_all_parts(model, header, error);
    return add_keys(model, header, single, error) && wf_gguf_add_tensors(model, header, error);
}

static bool load(struct wf_model *model, struct wf_source *source,
                 const struct wf_open_options *options, struct wf_error *error)
{
    struct wf_gguf_header header;
    bool ok = wf_gguf_header_read(&header, source, &model->arena, error) &&
              add_model(model, &header, options->single, error);
    wf_gguf_header_free(&header);
    return ok;
}

static bool recognizes(struct wf_str head, uint64_t file_bytes)
{
    (void)file_bytes;
    return wf_gguf_has_magic(head);
}

const struct wf_format wf_format_gguf = {.recognizes = recognizes, .load = load};
