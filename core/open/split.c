#include "core/open/split.h"

#include "core/open/filename.h"
#include "core/open/shards.h"

#include <inttypes.h>
#include <stdio.h>

#define SINGLE_HINT "use -o single to open this part alone"
#define NUMBER_DIGITS 5

/* What a part says of itself. */
struct place {
    uint64_t index; /* from 0, though the names count from 1 */
    uint64_t count;
    uint64_t tensors; /* in all parts; UINT64_MAX if it does not say */
    bool big_endian;
    uint32_t version;
};

static uint64_t natural_or(const struct wf_model *part, const char *key, uint64_t absent)
{
    const struct wf_value *value = wf_model_value(part, key);
    uint64_t natural;
    return value && wf_value_as_natural(value, &natural) ? natural : absent;
}

static struct place place_of(const struct wf_model *part)
{
    return (struct place){natural_or(part, "split.no", 0), natural_or(part, "split.count", 0),
                          natural_or(part, "split.tensors.count", UINT64_MAX), part->big_endian,
                          part->version};
}

/* Finds the part's own number in its path. */
static bool find_number(const char *path, struct place place, struct wf_str *digits,
                        struct wf_error *error)
{
    if (place.count > WF_MAX_SHARDS || place.index >= place.count)
        return wf_fail(error,
                       "%s: split.no %" PRIu64 " and split.count %" PRIu64
                       " name no part of a split model; " SINGLE_HINT,
                       path, place.index, place.count);

    char expected[48];
    (void)snprintf(expected, sizeof expected, "-%05" PRIu64 "-of-%05" PRIu64, place.index + 1,
                   place.count);
    *digits = (struct wf_str){0};
    for (const char *found = wf_path_name(path); (found = strstr(found, expected)); found++)
        *digits = (struct wf_str){found + 1, NUMBER_DIGITS};
    return digits->data ||
           wf_fail(error,
                   "%s: this is part %" PRIu64 " of %" PRIu64 ", but the others cannot be found, "
                   "as its name does not end in %s.gguf; rename it, or " SINGLE_HINT,
                   path, place.index + 1, place.count, expected);
}

static bool visit_part(struct wf_model *part, const struct wf_format *format, size_t index,
                       void *context, struct wf_error *error)
{
    struct place *named = context;
    struct place place = place_of(part);
    if (format->is_checkpoint || place.index != index || place.count != named->count)
        return wf_fail(error,
                       "its keys do not match its name (split.no is %" PRIu64
                       ", split.count %" PRIu64 "); " SINGLE_HINT,
                       place.index, place.count);
    if (place.big_endian != named->big_endian || place.tensors != named->tensors)
        return wf_fail(error, "it belongs to another model (the byte order or split.tensors.count "
                              "differs); " SINGLE_HINT);
    /* The first part alone describes the model. */
    if (index == 0) {
        named->version = part->version;
    } else {
        part->version = named->version;
        part->key_count = 0;
        part->architecture.bytes = 0;
    }
    return true;
}

static bool load_parts(struct wf_search *search, const char *path, struct place place,
                       struct wf_model *model)
{
    struct wf_str digits;
    struct wf_file_set set;
    if (!find_number(path, place, &digits, search->error) ||
        !wf_file_set_of_split(search, path, digits, (uint32_t)place.count, &set) ||
        !wf_shards_load(search, &set, model, visit_part, &place))
        return false;
    return place.tensors == UINT64_MAX || place.tensors == model->tensor_count ||
           wf_fail(search->error,
                   "%s: its parts hold %u tensors, but split.tensors.count is %" PRIu64
                   ", so they come from different splits; " SINGLE_HINT,
                   path, model->tensor_count, place.tensors);
}

bool wf_split_join(struct wf_search *search, const char *path, struct wf_model **model)
{
    /* llama-gguf-split leaves a count of 0 in a file that it has merged. */
    struct place place = place_of(*model);
    if (place.count > 1) {
        wf_model_close(*model);
        *model = wf_model_new(search->error);
        if (!*model || !load_parts(search, path, place, *model))
            return false;
    }
    struct wf_key **keys = (*model)->keys;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < (*model)->key_count; i++)
        if (!wf_str_starts_with(keys[i]->name.stored, "split."))
            keys[kept++] = keys[i];
    (*model)->key_count = kept;
    return true;
}
