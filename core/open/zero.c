/* Finds and loads the files of one step of a DeepSpeed run. core/assemble/zero.h joins them. */
#include "core/assemble/zero.h"
#include "core/base/text.h"
#include "core/open/filename.h"
#include "core/open/trainer.h"
#include "core/open/training.h"

#include <inttypes.h>

#define RANK "zero_pp_rank_"
#define BF16 "bf16_"
#define ANY_FILE "*mp_rank_[0-9]*_states.pt"
#define MODULE "mp_rank_00_model_states.pt" /* In stage 3 a rank comes before it. */
#define PARTITION "mp_rank_00_optim_states.pt"

wf_training_finder wf_zero_find;

struct step {
    struct wf_search *search;
    const char *folder;
    const char *prefix; /* of the partitions' names */
    struct wf_zero_checkpoint checkpoint;
};

/* The files that are loaded side by side. */
struct batch {
    struct wf_store *store;
    struct wf_zero_file *files;
};

static const char *path_of(struct wf_search *search, const char *folder, const char *prefix,
                           size_t rank, const char *end)
{
    const char *name = wf_search_printf(search, "%s" RANK "%zu_%s", prefix, rank, end);
    return name ? wf_search_join(search, folder, name) : NULL;
}

static const char *prefix_of(const char *name)
{
    return wf_str_starts_with(wf_str_of(name), BF16) ? BF16 : "";
}

/* A folder that may be entered but not listed counts as empty. */
static bool list(struct wf_search *search, const char *folder, struct wf_listing *listing)
{
    return wf_search_list(search, folder, listing) || search->error->code == EACCES;
}

static bool load_ahead(void *context, size_t index)
{
    struct batch *batch = context;
    struct wf_zero_file *file = &batch->files[index];
    struct wf_error left_for_its_turn;
    return file->model || wf_zero_file_load(file, batch->store, &left_for_its_turn);
}

/* Loads those of the files that are not loaded yet. */
static bool load_files(struct step *step, struct wf_zero_file *files, size_t count)
{
    struct wf_search *search = step->search;
    struct wf_store *store = search->store;
    struct wf_file_set set = {.paths = wf_search_alloc(search, count, sizeof *set.paths)};
    for (; set.paths && set.count < count; set.count++)
        set.paths[set.count] = files[set.count].path;
    if (!set.paths || !wf_file_set_check_present(search, &set, step->folder))
        return false;
    if (store->ops->expect && store->ops->expect(store, set.paths, count))
        wf_parallel_for(count, store->connections, load_ahead, &(struct batch){store, files});
    for (size_t i = 0; i < count; i++)
        if (!files[i].model && !wf_zero_file_load(&files[i], store, search->error))
            return false;
    return true;
}

static bool name_files(struct step *step, const struct wf_zero_partition *first)
{
    struct wf_search *search = step->search;
    struct wf_zero_checkpoint *checkpoint = &step->checkpoint;
    if (first->ranks > WF_MAX_SHARDS)
        return wf_fail(search->error, "%s: more ranks than the limit of %u", step->folder,
                       WF_MAX_SHARDS);
    size_t ranks = (size_t)first->ranks;
    size_t modules = first->stage == 3 ? ranks : 1;
    struct wf_zero_file *files = wf_search_alloc(search, modules + ranks, sizeof *files);
    if (!files)
        return false;
    for (size_t i = 0; i < modules; i++) {
        files[i].role = i == 0 ? WF_ZERO_FIRST_MODULE : WF_ZERO_MODULE;
        files[i].path = first->stage == 3 ? path_of(search, step->folder, "", i, MODULE)
                                          : wf_search_join(search, step->folder, MODULE);
        if (!files[i].path)
            return false;
    }
    for (size_t i = 0; i < ranks; i++)
        if (!(files[modules + i].path = path_of(search, step->folder, step->prefix, i, PARTITION)))
            return false;
    *checkpoint = (struct wf_zero_checkpoint){files + modules, files, ranks, modules};
    return true;
}

/* A run with fewer ranks or another precision has overwritten only some files of an older one. */
static bool check_no_strays(const struct step *step)
{
    struct wf_listing listing;
    if (!list(step->search, step->folder, &listing))
        return false;
    for (size_t i = 0; i < listing.count; i++) {
        struct wf_str name = wf_str_of(listing.names[i]);
        bool has_prefix = wf_str_strip_prefix(&name, BF16);
        uint64_t rank;
        if (!wf_glob_matches(ANY_FILE, listing.names[i], 0) || !wf_str_strip_prefix(&name, RANK) ||
            !wf_str_take_natural(&name, &rank))
            continue;
        bool is_own = wf_str_is(name, "_" PARTITION)
                          ? has_prefix == (*step->prefix != '\0')
                          : wf_str_is(name, "_" MODULE) &&
                                step->checkpoint.partitions[0].partition.stage == 3;
        if (!is_own || rank >= step->checkpoint.ranks)
            return wf_fail(step->search->error,
                           "%s: %s is no file of the run of %zu ranks that rank 0 describes, so "
                           "the folder mixes files of different runs",
                           step->folder, listing.names[i], step->checkpoint.ranks);
    }
    return true;
}

static bool add_key(struct wf_model *model, const char *name, uint64_t number,
                    struct wf_error *error)
{
    return wf_model_value(model, name) ||
           wf_model_add_key(model, wf_str_of(name),
                            (struct wf_value){WF_I64, .integer = (int64_t)number}, error);
}

/* The first partition tells which files there are, and the first module if they can be joined. */
static bool load_step(struct step *step, const char *first_path)
{
    struct wf_zero_checkpoint *checkpoint = &step->checkpoint;
    struct wf_zero_file first = {first_path, WF_ZERO_PARTITION, .model = NULL};
    if (wf_search_is_missing(step->search, first_path))
        return wf_fail(step->search->error,
                       "%s: %s is missing, and ZeRO keeps the weights in the optimizer's files; "
                       "-o single shows one file",
                       step->folder, wf_path_name(first_path));
    if (!load_files(step, &first, 1) || !name_files(step, &first.partition)) {
        wf_model_close(first.model);
        return false;
    }
    checkpoint->partitions[0] = first;
    return load_files(step, checkpoint->modules, 1) && check_no_strays(step) &&
           load_files(step, checkpoint->modules, checkpoint->module_count + checkpoint->ranks);
}

static bool join(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model)
{
    struct wf_error *error = search->error;
    struct step step = {search, wf_search_parent(search, set->paths[0]),
                        .prefix = prefix_of(wf_path_name(set->paths[0]))};
    const struct wf_zero_checkpoint *checkpoint = &step.checkpoint;
    bool ok = step.folder && load_step(&step, set->paths[0]);
    for (size_t i = 0; i < checkpoint->module_count + checkpoint->ranks; i++) {
        struct wf_model *file = checkpoint->modules[i].model;
        if (ok)
            ok = wf_model_adopt(model, file, error);
        else
            wf_model_close(file);
    }
    if (!ok)
        return false;

    /* The module may wrap the config's model, or have been saved without frozen parameters. */
    search->model->needs_config_check = true;
    model->format = "zero";
    return add_key(model, "zero_stage", checkpoint->partitions[0].partition.stage, error) &&
           add_key(model, "partition_count", checkpoint->ranks, error) &&
           wf_zero_assemble(model, checkpoint, error);
}

/* Finds what the partitions' names start with. That is NULL if there is no sign of ZeRO. */
static bool find_prefix(struct wf_search *search, const struct wf_listing *listing,
                        const char **prefix)
{
    /* A server may list nothing. Rank 1 is asked for as well, since rank 0 may be missing. */
    static const char *const usual[] = {
        BF16 RANK "0_" PARTITION, RANK "0_" PARTITION, BF16 RANK "1_" PARTITION,
        RANK "1_" PARTITION,      RANK "0_" MODULE,    NULL,
    };
    wf_search_expect(search, listing->folder, usual);
    *prefix = NULL;
    for (const char *const *name = usual; *name && !*prefix; name++) {
        const char *path = wf_search_join(search, listing->folder, *name);
        if (!path)
            return false;
        if (!wf_search_is_missing(search, path))
            *prefix = prefix_of(*name);
    }
    for (size_t i = 0; i < listing->count && !*prefix; i++)
        if (wf_glob_matches("*" RANK "*_states.pt", listing->names[i], 0))
            *prefix = prefix_of(listing->names[i]);
    return true;
}

static bool is_step(const struct wf_training_place *place)
{
    bool found = place->path && wf_glob_matches(ANY_FILE, wf_path_name(place->path), 0);
    for (size_t i = 0; i < place->listing.count && !found; i++)
        found = wf_glob_matches(ANY_FILE, place->listing.names[i], 0);
    return found;
}

bool wf_zero_find(struct wf_search *search, const struct wf_training_place *place,
                  struct wf_file_set *set)
{
    if (!is_step(place) ||
        (place->path && (search->options->single || wf_search_is_missing(search, place->path))))
        return true;
    struct wf_listing listing;
    const char *prefix;
    if (!list(search, place->folder, &listing) || !find_prefix(search, &listing, &prefix))
        return false;
    if (!prefix)
        return true;
    if (search->options->single)
        return wf_fail(search->error, "%s: each rank has its files here; with -o single, name one",
                       place->folder);
    const char *first = path_of(search, place->folder, prefix, 0, PARTITION);
    if (!first || !wf_file_set_of_one(search, first, set))
        return false;
    set->join = join;
    return wf_trainer_find_config(search, set);
}
