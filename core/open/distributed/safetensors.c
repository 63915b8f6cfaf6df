/*
 * A torch.distributed checkpoint as safetensors. Rank R, counted from 1, saves its slices of the
 * tensors that belong in file N as shard-R-model-N-of-M.safetensors, unless it has none of them.
 */
#include "core/assemble/saved_offsets.h"
#include "core/base/text.h"
#include "core/open/filename.h"
#include "core/open/shards.h"
#include "core/open/training.h"

#include <inttypes.h>

#define NUMBER "[0-9][0-9][0-9][0-9][0-9]"
#define PATTERN "shard-" NUMBER "-model-" NUMBER "-of-" NUMBER ".safetensors"

/* A server with no listing is asked for this many ranks past the last, or as many as were found. */
#define MIN_LOOKAHEAD 4

wf_training_finder wf_distributed_safetensors_find;

struct name {
    uint64_t rank; /* 0 for any other name */
    uint64_t number;
    uint64_t count;
};

static struct name parse_name(const char *text)
{
    struct name name = {0};
    struct wf_str rest = wf_str_of(text);
    bool fits = wf_glob_matches(PATTERN, text, 0) && wf_str_strip_prefix(&rest, "shard-") &&
                wf_str_take_natural(&rest, &name.rank) && wf_str_strip_prefix(&rest, "-model-") &&
                wf_str_take_natural(&rest, &name.number) && wf_str_strip_prefix(&rest, "-of-") &&
                wf_str_take_natural(&rest, &name.count);
    return fits && name.number > 0 && name.number <= name.count ? name : (struct name){0};
}

static const char *spell_name(struct wf_search *search, struct name name)
{
    return wf_search_printf(search,
                            "shard-%05" PRIu64 "-model-%05" PRIu64 "-of-%05" PRIu64 ".safetensors",
                            name.rank, name.number, name.count);
}

static bool visit_file(struct wf_model *shard, const struct wf_format *format, size_t index,
                       void *context, struct wf_error *error)
{
    (void)format, (void)index;
    return wf_saved_offsets_read(context, shard, error);
}

/* The last rank's file is due if a tensor of its number is in the files of all the others. */
static bool check_last_rank(struct wf_search *search, const struct wf_file_set *set,
                            const struct wf_saved_offsets *slices)
{
    struct name last = parse_name(wf_path_name(set->paths[set->count - 1]));
    const char *folder = wf_search_parent(search, set->paths[0]);
    for (const struct wf_sliced *each = slices->first; each && last.rank > 2; each = each->next) {
        if (each->count != last.rank - 1)
            continue;
        last.number = parse_name(wf_path_name(each->path)).number;
        const char *name = spell_name(search, last);
        const char *path = name && folder ? wf_search_join(search, folder, name) : NULL;
        if (!path || wf_search_is_missing(search, path))
            return path &&
                   wf_fail(search->error, "%s: a rank's file is missing: %s", set->folder, name);
    }
    return true;
}

static bool check_whole(struct wf_search *search, const struct wf_file_set *set,
                        const struct wf_saved_offsets *slices, struct wf_model *model)
{
    struct wf_model *notes = wf_model_new(search->error); /* load.c gives its warnings later. */
    struct wf_side_files files = {search->store, set->folder, &search->scratch, notes,
                                  set->paths[0]};
    const struct wf_json *config;
    bool is_proven;
    bool ok = notes && check_last_rank(search, set, slices) &&
              wf_side_file_load(&files, WF_HF_CONFIG, &config, search->error) &&
              (wf_saved_offsets_check_sizes(slices, config, &is_proven, search->error) ||
               wf_fail_in(search->error, "%s", set->folder));
    wf_model_close(notes);
    if (ok && !is_proven)
        wf_model_warn(model, set->folder,
                      "these files do not record the whole shapes, and no config.json confirms "
                      "them; if a file after %s is missing, tensors are cut short",
                      wf_path_name(set->paths[set->count - 1]));
    return ok;
}

static bool join(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model)
{
    struct wf_saved_offsets slices = {0};
    search->model->needs_config_check = true;
    bool ok = wf_shards_load(search, set, model, visit_file, &slices) &&
              (wf_saved_offsets_join(&slices, model, search->error) ||
               wf_fail_in(search->error, "%s", set->folder)) &&
              check_whole(search, set, &slices, model);
    wf_saved_offsets_free(&slices);
    return ok;
}

/* Raises `last->rank` to the greatest in the listing. */
static bool find_last_listed(struct wf_search *search, const struct wf_listing *listing,
                             bool is_named, struct name *last)
{
    for (size_t i = 0; i < listing->count; i++) {
        struct name name = parse_name(listing->names[i]);
        if (name.rank == 0 || (is_named && name.count != last->count))
            continue;
        if (last->rank > 0 && name.count != last->count)
            return wf_fail(search->error, "%s: %s is from another run than the files before it",
                           listing->folder, listing->names[i]);
        *last = name.rank > last->rank ? name : *last;
    }
    return true;
}

/* Appends the paths of the files that ranks `from` to `last.rank` have. */
static bool add_present(struct wf_search *search, const char *folder, uint64_t from,
                        struct name last, struct wf_buffer *paths)
{
    uint64_t count = (last.rank + 1 - from) * last.count;
    if (last.rank * last.count > WF_MAX_SHARDS)
        return wf_fail(search->error, "%s: more shards than the limit of %u", folder,
                       WF_MAX_SHARDS);
    const char **names = wf_search_alloc(search, count + 1, sizeof *names);
    for (uint64_t i = 0; names && i < count; i++)
        if (!(names[i] = spell_name(
                  search, (struct name){from + i / last.count, 1 + i % last.count, last.count})))
            return false;
    if (!names)
        return false;
    wf_search_expect(search, folder, names);
    for (; *names; names++) {
        const char *path = wf_search_join(search, folder, *names);
        if (!path)
            return false;
        if (!wf_search_is_missing(search, path))
            wf_buffer_add(paths, &path, sizeof path);
    }
    return !paths->failed || wf_fail_memory(search->error);
}

static bool list_files(struct wf_search *search, const char *folder, struct name last,
                       struct wf_file_set *set)
{
    struct wf_buffer paths = {0};
    bool ok = add_present(search, folder, 1, last, &paths);
    for (size_t before = 0; ok && search->store->guesses_names && paths.bytes > before &&
                            search->store_error.code == 0;) {
        uint64_t from = last.rank + 1;
        before = paths.bytes;
        last.rank += wf_max(last.rank / 2, MIN_LOOKAHEAD);
        ok = add_present(search, folder, from, last, &paths);
    }
    if (ok)
        set->paths =
            wf_search_checked(search, wf_arena_copy(&search->scratch, paths.data, paths.bytes));
    set->count = set->paths ? paths.bytes / sizeof *set->paths : 0;
    wf_buffer_free(&paths);
    return set->paths != NULL;
}

/* A hole in either series of numbers might hide whole tensors, which would leave no gap. */
static bool check_numbers(struct wf_search *search, const struct wf_file_set *set, struct name any)
{
    bool *is_there = wf_search_alloc(search, any.count + 1, sizeof *is_there);
    if (!is_there)
        return false;
    struct name missing = {0};
    for (uint64_t i = 0, rank = 0; i < set->count; i++) {
        struct name name = parse_name(wf_path_name(set->paths[i]));
        if (name.rank > rank + 1 && missing.rank == 0)
            missing = (struct name){rank + 1, name.number, any.count};
        rank = name.rank;
        is_there[name.number] = true;
    }
    for (uint64_t number = 1; number <= any.count && missing.rank == 0; number++)
        if (!is_there[number])
            missing = (struct name){1, number, any.count};
    const char *name = missing.rank > 0 ? spell_name(search, missing) : "";
    return name && (!*name ||
                    wf_fail(search->error, "%s: a rank's file is missing: %s", set->folder, name));
}

bool wf_distributed_safetensors_find(struct wf_search *search,
                                     const struct wf_training_place *place, struct wf_file_set *set)
{
    struct wf_listing listing = place->listing;
    struct name last = place->path ? parse_name(wf_path_name(place->path)) : (struct name){0};
    if (place->path &&
        (last.rank == 0 || search->options->single || wf_search_is_missing(search, place->path)))
        return true;
    if (place->path && !search->store->guesses_names &&
        !wf_search_list(search, place->folder, &listing))
        return false;
    if (!find_last_listed(search, &listing, place->path != NULL, &last))
        return false;
    if (last.rank == 0)
        return true;
    set->folder = place->folder;
    set->join = join;
    return list_files(search, place->folder, last, set) && check_numbers(search, set, last);
}
