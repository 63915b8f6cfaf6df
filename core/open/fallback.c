#include "core/open/fallback.h"

#include "core/base/text.h"
#include "core/formats/formats.h"
#include "core/formats/impostor.h"

struct candidate {
    const char *path; /* NULL if the file is not a candidate */
    bool has_weights; /* false for an LFS pointer, say */
    unsigned preference;
    bool has_standard_name;
    bool is_arrays;
};

static bool examine(struct wf_search *search, const char *folder, const char *name,
                    struct candidate *candidate)
{
    const char *dot = strrchr(name, '.');
    const struct wf_format *format = dot ? wf_format_of_fallback_extension(dot + 1) : NULL;
    if (!format)
        return true;
    const char *path = wf_search_join(search, folder, name);
    if (!path || wf_search_stat(search, path) != WF_PATH_FILE)
        return path != NULL;

    struct wf_probe probe = {0};
    if (!wf_format_probe(search->store, path, &probe, search->error) &&
        !wf_error_is_permanent(search->error))
        return false;
    struct wf_str stem = {name, (size_t)(dot - name)};
    *candidate = (struct candidate){path, probe.format != NULL, format->preference,
                                    wf_str_is(stem, "model") || wf_str_is(stem, "weights"),
                                    wf_str_starts_with_any_case(wf_str_of(dot), ".np")};
    return true;
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->has_weights != b->has_weights)
        return a->has_weights;
    if (a->preference != b->preference)
        return a->preference > b->preference;
    return a->has_standard_name > b->has_standard_name;
}

bool wf_fallback_choose(struct wf_search *search, const struct wf_listing *listing,
                        struct wf_file_set *set)
{
    struct candidate *candidates = wf_search_alloc(search, listing->count, sizeof *candidates);
    const struct candidate *best = NULL;
    if (!candidates)
        return false;
    for (size_t i = 0; i < listing->count; i++) {
        if (!examine(search, listing->folder, listing->names[i], &candidates[i]))
            return false;
        if (candidates[i].path && (!best || is_better(&candidates[i], best)))
            best = &candidates[i];
    }
    if (!best)
        return true;
    /* Beside a model in a format that we do not read, numpy files are only its data. */
    for (size_t i = 0; best->is_arrays && !best->has_standard_name && i < listing->count; i++)
        if (!wf_impostor_check_name(listing->names[i], search->error))
            return wf_fail_in(search->error, "%s/%s", listing->folder, listing->names[i]);

    struct wf_name_list rivals = {0};
    struct wf_name_list not_shown = {0};
    for (size_t i = 0; i < listing->count; i++)
        if (candidates[i].path)
            wf_name_list_add(is_better(best, &candidates[i]) ? &not_shown : &rivals,
                             listing->names[i]);
    if (rivals.count > 1 && best->has_weights)
        return wf_fail(search->error, "%s: there are several models here; name one of %s",
                       listing->folder, rivals.text);
    if (not_shown.count > 0)
        wf_model_warn(search->model, listing->folder, "%s is shown, and not %s",
                      wf_path_name(best->path), not_shown.text);
    return wf_file_set_of_one(search, best->path, set);
}
