#include "core/open/trainer.h"

#include "core/assemble/placeholders.h"
#include "core/base/text.h"
#include "core/formats/formats.h"
#include "core/open/filename.h"
#include "core/open/folder.h"
#include "core/open/training.h"

#define LATEST "latest"
#define STEP "global_step"
#define FSDP "pytorch_model_fsdp_0"

static const char *const marks[] = {WF_TRAINER_STATE, "zero_to_fp32.py", LATEST};

bool wf_trainer_marks_folder(const char *name, struct wf_str head)
{
    if (strcmp(name, LATEST) == 0) /* Ollama's manifests have that name too. */
        return !wf_str_starts_with(wf_json_skip_lead(head), "{");
    for (size_t i = 0; i < WF_COUNT(marks); i++)
        if (strcmp(name, marks[i]) == 0)
            return true;
    return false;
}

static bool has_file(struct wf_search *search, const char *folder, const char *name)
{
    const char *path = wf_search_join(search, folder, name);
    return path && wf_search_stat(search, path) == WF_PATH_FILE;
}

/* Counts the names that match, and gives the last if `name` is not NULL. */
static size_t find_names(const struct wf_listing *listing, const char *pattern, const char **name)
{
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++) {
        bool matches = wf_glob_matches(pattern, listing->names[i], 0);
        count += matches;
        if (matches && name)
            *name = listing->names[i];
    }
    return count;
}

/* Trainers leave many pickles that are no model, so those count only under a usual name. */
static bool names_weights(const char *name)
{
    struct wf_filename parsed = wf_filename_parse(name);
    struct wf_str base = wf_str_of(parsed.base);
    return parsed.format &&
           (!parsed.format->needs_extension ||
            wf_is_among(wf_str_take_until(&base, '.'),
                        "model pytorch_model diffusion_pytorch_model adapter_model"));
}

/* Under ZeRO-3 the weights file may have only empty tensors. An index or a damaged file counts. */
static bool has_own_weights(struct wf_search *search, const struct wf_listing *listing)
{
    size_t i = 0;
    while (i < listing->count && !names_weights(listing->names[i]))
        i++;
    if (i == listing->count)
        return false;
    const char *path = wf_search_join(search, listing->folder, listing->names[i]);
    const struct wf_format *format;
    struct wf_error ignored;
    struct wf_model *model = path ? wf_format_load(search->store, path, &format, &ignored) : NULL;
    bool has_weights = !model || !wf_placeholders_are_in(model);
    wf_model_close(model);
    return has_weights;
}

/* Leaves `*tag` as it is unless the file `latest` could name a subfolder. */
static bool read_latest(struct wf_search *search, const char *folder, const char **tag)
{
    struct wf_side_files files = {search->store, folder, &search->scratch, search->model, NULL};
    const struct wf_str *text = NULL;
    if (has_file(search, folder, LATEST) &&
        !wf_side_file_load_text(&files, LATEST, &text, search->error))
        return false;
    struct wf_str name = text ? wf_str_trim(*text) : wf_str_of("");
    if (name.bytes == 0 || name.bytes > NAME_MAX || memchr(name.data, '\n', name.bytes))
        return true;
    if (!wf_path_stays_inside(name))
        return wf_fail(search->error,
                       "%s: the file " LATEST " names %s, which is outside the folder", folder,
                       WF_ESCAPED(name));
    return (*tag = wf_search_printf(search, "%.*s", (int)name.bytes, name.data)) != NULL;
}

/* A server without listings cannot tell a folder from nothing, but by the files in it. */
static bool find_in_subfolder(struct wf_search *search, const char *folder, const char *name,
                              struct wf_file_set *set)
{
    const char *subfolder = wf_search_join(search, folder, name);
    if (!subfolder)
        return false;
    if (!search->store->guesses_names && !wf_search_is_folder(search, subfolder))
        return true;
    if (!wf_training_find_in(search, subfolder, set))
        return false;
    if (set->count > 0) {
        set->outer_folder = folder;
        return true;
    }
    /* Without ZeRO, or with the optimizer's files deleted, the module's file is all there is. */
    return !has_file(search, subfolder, "mp_rank_00_model_states.pt") ||
           wf_folder_choose(search, subfolder, false, set);
}

static bool find_step(struct wf_search *search, const struct wf_listing *listing,
                      struct wf_file_set *set)
{
    const char *folder = listing->folder;
    const char *tag = NULL;
    if (find_names(listing, STEP "*", &tag) > 1)
        tag = NULL;
    if ((find_names(listing, LATEST, NULL) && !read_latest(search, folder, &tag)) ||
        (tag && !find_in_subfolder(search, folder, tag, set)))
        return false;
    return set->count > 0 || !tag || !wf_str_starts_with(wf_str_of(tag), STEP) ||
           wf_fail(search->error, "%s: the last step is %s, and its files are missing", folder,
                   tag);
}

bool wf_trainer_find(struct wf_search *search, const char *folder, struct wf_file_set *set)
{
    struct wf_listing listing;
    *set = (struct wf_file_set){0};
    if (!wf_search_list(search, folder, &listing))
        return false;
    bool is_trainers = find_names(&listing, WF_TRAINER_STATE, NULL) > 0;
    bool has_step = find_names(&listing, LATEST, NULL) > 0 ||
                    (is_trainers && find_names(&listing, STEP "*", NULL) > 0);
    bool may_have_fsdp =
        find_names(&listing, FSDP, NULL) > 0 || (is_trainers && search->store->guesses_names);
    if (!(has_step || may_have_fsdp) || has_own_weights(search, &listing))
        return true;
    if (has_step)
        return find_step(search, &listing, set);
    if (!find_in_subfolder(search, folder, FSDP, set))
        return false;
    set->wrapper = "model.";
    return true;
}

bool wf_trainer_find_config(struct wf_search *search, struct wf_file_set *set)
{
    if (has_file(search, set->folder, WF_HF_CONFIG))
        return true;
    const char *name = wf_path_name(set->folder);
    const char *parent = name[strspn(name, ".")] ? wf_search_parent(search, set->folder)
                                                 : wf_search_join(search, set->folder, "..");
    for (size_t i = 0; parent && i < WF_COUNT(marks) && !set->outer_folder; i++)
        if (has_file(search, parent, marks[i]))
            set->outer_folder = parent;
    return parent != NULL;
}
