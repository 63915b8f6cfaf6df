/*
 * The folders of verl and its forks. Each rank saves its state dict of DTensors as
 * model_world_size_W_rank_R.pt, and the config and tokenizer lie in huggingface/.
 */
#include "core/assemble/dtensors.h"
#include "core/base/text.h"
#include "core/io/bounds.h"
#include "core/open/filename.h"
#include "core/open/shards.h"
#include "core/open/training.h"

#include <inttypes.h>

#define SETTINGS "fsdp_config.json"
#define SIDE_FOLDER "huggingface"

wf_training_finder wf_rank_files_find;

struct series {
    const char *stem;
    uint64_t ranks; /* 0 if there is no series */
};

static struct series parse_name(const char *text)
{
    struct wf_str name = wf_str_of(text);
    struct series series = {.stem = wf_str_starts_with(name, "optim") ? "optim" : "model"};
    bool fits = wf_str_strip_prefix(&name, series.stem) &&
                wf_str_strip_prefix(&name, "_world_size_") &&
                wf_str_take_natural(&name, &series.ranks) && wf_str_strip_prefix(&name, "_rank_") &&
                wf_str_take_natural(&name, &(uint64_t){0}) && wf_str_is(name, ".pt");
    return fits ? series : (struct series){0};
}

/* `context` is the model of the ranks before this one. */
static bool visit_rank(struct wf_model *shard, const struct wf_format *format, size_t rank,
                       void *context, struct wf_error *error)
{
    const struct wf_model *earlier = context;
    (void)format;
    if (strcmp(shard->format, "pytorch") != 0)
        return wf_fail(error, "a rank's file must be one of torch.save");
    if (wf_str_contains((struct wf_str){shard->imports.data, shard->imports.bytes},
                        ".ShardedTensor\n"))
        return wf_fail(error, "it holds FSDP 1's ShardedTensor, which weightfs does not join; "
                              "-o single shows one file");
    if (rank == 0)
        return true;
    shard->key_count = 0;
    bool is_alike = shard->tensor_count == earlier->tensor_count / rank;
    for (uint32_t i = 0; is_alike && i < shard->tensor_count; i++)
        is_alike = wf_str_equal(shard->tensors[i]->name.stored, earlier->tensors[i]->name.stored);
    return is_alike ||
           wf_fail(error, "it has other tensors than rank 0, so it is from another run or is a "
                          "pipeline stage, which weightfs does not join; -o single shows one file");
}

static bool join(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model)
{
    return wf_shards_load(search, set, model, visit_rank, model) &&
           wf_dtensors_join(model, search->error);
}

static bool find_in_listing(struct wf_search *search, const struct wf_listing *listing,
                            struct series *found)
{
    const char *first = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        struct series series = parse_name(listing->names[i]);
        if (series.ranks == 0 || strcmp(series.stem, "model") != 0)
            continue;
        if (first && series.ranks != found->ranks)
            return wf_fail(search->error, "%s: %s is from another run than %s; name one of them",
                           listing->folder, listing->names[i], first);
        first = first ? first : listing->names[i];
        *found = series;
    }
    return true;
}

/* On a server with no listing, only the settings tell the names of the files. */
static bool find_in_settings(struct wf_search *search, const char *path, struct series *series)
{
    const struct wf_json *settings = wf_search_read_json(search, path, &search->model->access);
    *series = (struct series){.stem = "model"};
    if (!wf_json_natural(wf_json_get(settings, "world_size"), &series->ranks))
        series->ranks = 0;
    return settings != NULL;
}

static bool find_series(struct wf_search *search, const struct wf_training_place *place,
                        struct series *series)
{
    if (place->path && strcmp(wf_path_name(place->path), SETTINGS) == 0)
        return find_in_settings(search, place->path, series);
    if (place->path) {
        if (!search->options->single && !wf_search_is_missing(search, place->path))
            *series = parse_name(wf_path_name(place->path));
        return true;
    }
    for (size_t i = 0; search->store->guesses_names && i < place->listing.count; i++) {
        if (strcmp(place->listing.names[i], SETTINGS) == 0) {
            const char *path = wf_search_join(search, place->folder, SETTINGS);
            return path && find_in_settings(search, path, series);
        }
    }
    return find_in_listing(search, &place->listing, series);
}

/* The optimizer's state is no model for that config. */
static bool find_side_folder(struct wf_search *search, const char *folder, struct series series,
                             struct wf_file_set *set)
{
    const char *inner = wf_search_join(search, folder, SIDE_FOLDER);
    const char *config = inner ? wf_search_join(search, inner, WF_HF_CONFIG) : NULL;
    if (!config)
        return false;
    set->folder = folder;
    set->is_lone = strcmp(series.stem, "model") != 0;
    if (set->is_lone || wf_search_is_missing(search, config))
        return true;
    if (wf_store_check_bounds(search->store, folder, set->paths[0], inner, search->error))
        set->folder = inner;
    else if (wf_error_is_permanent(search->error))
        wf_model_warn(search->model, search->error->text, "the folder is ignored");
    else
        return false;
    return true;
}

bool wf_rank_files_find(struct wf_search *search, const struct wf_training_place *place,
                        struct wf_file_set *set)
{
    struct series series = {0};
    if (!find_series(search, place, &series))
        return false;
    if (series.ranks == 0)
        return true;
    if (series.ranks > WF_MAX_SHARDS)
        return wf_fail(search->error, "%s: more ranks than the limit of %u", place->folder,
                       WF_MAX_SHARDS);
    set->join = join;
    set->paths = wf_search_alloc(search, series.ranks, sizeof *set->paths);
    for (; set->paths && set->count < series.ranks; set->count++) {
        const char *name = wf_search_printf(search, "%s_world_size_%" PRIu64 "_rank_%zu.pt",
                                            series.stem, series.ranks, set->count);
        if (!name || !(set->paths[set->count] = wf_search_join(search, place->folder, name)))
            return false;
    }
    return set->paths && wf_file_set_check_present(search, set, place->folder) &&
           find_side_folder(search, place->folder, series, set);
}
