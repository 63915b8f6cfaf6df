/* A torch.distributed checkpoint: `.metadata`, and the files that it names. */
#include "core/formats/pytorch/dcp.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/formats.h"
#include "core/io/bounds.h"
#include "core/open/filename.h"
#include "core/open/training.h"

#include <inttypes.h>

/* With more files on a server, none is asked for until it is read. */
#define MAX_ASKED_FILES 64

wf_training_finder wf_dcp_find;

static const char *path_of(struct wf_search *search, const char *folder, const char *index_path,
                           const struct wf_dcp_file *file)
{
    if (!wf_path_stays_inside(file->name) || wf_path_is_hidden(file->name.data)) {
        wf_error_set(search->error,
                     "%s: it names the file \"%.400s\", which is outside the folder or hidden",
                     index_path, file->name.data);
        return NULL;
    }
    const char *path = wf_search_join(search, folder, file->name.data);
    return path && wf_store_check_bounds(search->store, folder, index_path, path, search->error)
               ? path
               : NULL;
}

static bool open_file(struct wf_search *search, struct wf_model *model, struct wf_dcp_file *file,
                      const char *path, bool asks)
{
    struct wf_error *error = search->error;
    file->source = asks ? wf_store_open_file(search->store, path, error)
                        : wf_store_open_presumed_file(search->store, path, file->bytes, error);
    if (!file->source || !wf_model_add_source(model, file->source, error))
        return false;
    return file->source->bytes >= file->bytes ||
           wf_fail(error,
                   "%s: found %" PRIu64 " bytes, and " WF_DCP_INDEX " expects %" PRIu64
                   "; the file is truncated, or from another run",
                   path, file->source->bytes, file->bytes);
}

static bool open_all(struct wf_search *search, const struct wf_file_set *set,
                     struct wf_dcp_index *index, struct wf_model *model)
{
    /* The set's folder is that of the config, which a Trainer keeps one level up. */
    const char *folder = wf_search_parent(search, set->index_path);
    if (!folder)
        return false;
    if (index->file_count > WF_MAX_SHARDS)
        return wf_fail(search->error, "%s: it names more files than the limit of %u",
                       set->index_path, WF_MAX_SHARDS);
    if (search->options->single && index->file_count > 1)
        return wf_fail(search->error,
                       "%s: this model has %zu files; with -o single, name one of them", folder,
                       index->file_count);
    struct wf_file_set files = {
        .paths = wf_search_alloc(search, index->file_count, sizeof *files.paths)};
    for (const struct wf_dcp_file *file = index->files; files.paths && file; file = file->next)
        if (!(files.paths[files.count++] = path_of(search, folder, set->index_path, file)))
            return false;
    bool asks = files.count <= MAX_ASKED_FILES || !wf_search_is_remote(search);
    if (!files.paths || (asks && !wf_file_set_check_present(search, &files, set->index_path)))
        return false;
    const char **path = files.paths;
    for (struct wf_dcp_file *file = index->files; file; file = file->next)
        if (!open_file(search, model, file, *path++, asks))
            return false;
    return true;
}

/* Returns the index's record of a file that the user has named. */
static struct wf_dcp_file *find_named(struct wf_search *search, const struct wf_dcp_index *index,
                                      const char *path)
{
    struct wf_dcp_file *file = index->files;
    while (file && !wf_str_is(file->name, wf_path_name(path)))
        file = file->next;
    if (!file)
        wf_error_set(search->error,
                     "%s: " WF_DCP_INDEX " has nothing in this file; is it from another run?",
                     path);
    return file;
}

static bool read_index(struct wf_search *search, const char *path, struct wf_dcp_index *index,
                       struct wf_model *model)
{
    struct wf_error *error = search->error;
    struct wf_probe probe;
    if (!wf_format_probe(search->store, path, &probe, error))
        return false;
    if (!probe.format)
        return wf_format_refuse(path, probe.head, error);
    struct wf_source *source = wf_store_open_file(search->store, path, error);
    if (!source || !wf_model_add_source(model, source, error))
        return false;
    bool ok = wf_dcp_index_read(index, source, error) || wf_fail_in(error, "%s", path);
    return wf_imports_end(&index->imports, model, ok, error);
}

static bool open_files(struct wf_search *search, const struct wf_file_set *set,
                       struct wf_dcp_index *index, struct wf_model *model, bool is_one_file)
{
    if (!is_one_file)
        return open_all(search, set, index, model);
    struct wf_dcp_file *file = find_named(search, index, set->paths[0]);
    return file && open_file(search, model, file, set->paths[0], true);
}

static bool join(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model)
{
    struct wf_dcp_index index = {0};
    bool is_one_file = set->paths[0] != set->index_path;
    search->model->needs_config_check = true;
    bool ok = read_index(search, set->index_path, &index, model) &&
              open_files(search, set, &index, model, is_one_file) &&
              wf_dcp_load(model, &index, !is_one_file, search->error);
    wf_arena_free(&index.arena);
    return ok;
}

static bool is_part(const char *name)
{
    return wf_str_ends_with(wf_str_of(name), ".distcp") ||
           wf_glob_matches("__[0-9]*" WF_DCP_INDEX, name, 0);
}

static bool refuse_without_index(struct wf_search *search, const char *folder)
{
    const char *own = wf_search_join(search, folder, "__0" WF_DCP_INDEX);
    if (own && !wf_search_is_missing(search, own))
        return wf_fail(search->error,
                       "%s: each rank has saved an index of its own (use_collectives=False), "
                       "which weightfs does not join",
                       folder);
    return own &&
           wf_fail(search->error,
                   "%s: this torch.distributed checkpoint lacks its hidden file " WF_DCP_INDEX
                   "; the save has not finished, or a copy left that file out",
                   folder);
}

/* Many servers deny all hidden files, so one is not asked for if the folder has another model. */
static bool may_have_index(const struct wf_search *search, const struct wf_listing *listing)
{
    for (size_t i = 0; search->store->guesses_names && i < listing->count; i++)
        if (!wf_str_ends_with(wf_str_of(listing->names[i]), "_config.json") &&
            strcmp(listing->names[i], WF_HF_CONFIG) != 0)
            return false;
    return true;
}

/* Other programs also keep a file of that name. */
static bool is_index(struct wf_search *search, const char *path, bool *is_found)
{
    struct wf_probe probe;
    if (wf_search_stat(search, path) != WF_PATH_FILE)
        return true;
    if (!wf_format_probe(search->store, path, &probe, search->error))
        return wf_error_is_permanent(search->error);
    *is_found = wf_dcp_index_recognizes(probe.head);
    return true;
}

bool wf_dcp_find(struct wf_search *search, const struct wf_training_place *place,
                 struct wf_file_set *set)
{
    const char *name = place->path ? wf_path_name(place->path) : "";
    bool names_part = is_part(name) && !wf_search_is_missing(search, place->path);
    bool is_found = names_part;
    for (size_t i = 0; i < place->listing.count; i++)
        is_found |= is_part(place->listing.names[i]);
    bool names_index = strcmp(name, WF_DCP_INDEX) == 0;
    const char *index =
        names_index ? place->path : wf_search_join(search, place->folder, WF_DCP_INDEX);
    bool may_be_found = place->path ? names_index : may_have_index(search, &place->listing);
    if (!index || (!is_found && may_be_found && !is_index(search, index, &is_found)))
        return false;
    if (!is_found)
        return true;
    if (search->store->is_one_file)
        return wf_fail(search->error,
                       "%s: a URL with a query gives access to one file only, and a "
                       "torch.distributed checkpoint needs its folder",
                       place->path);
    if (wf_search_is_missing(search, index))
        return refuse_without_index(search, place->folder);
    if (!wf_file_set_of_one(search, names_part && search->options->single ? place->path : index,
                            set))
        return false;
    set->index_path = index;
    set->join = join;
    return true;
}
