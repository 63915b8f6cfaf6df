/*
 * Each index, each series of numbered shards and each other weights file is a *candidate*. The best
 * one is chosen if every other one can be explained: as the same model in another form, as a side
 * file, or as a file without weights. Any other candidate is a *rival*, and the user has to choose.
 */
#include "core/open/folder.h"

#include "core/base/map.h"
#include "core/base/text.h"
#include "core/formats/formats.h"
#include "core/open/adapter.h"
#include "core/open/fallback.h"
#include "core/open/filename.h"
#include "core/open/llama_parts.h"

/* On a server, at most this many shards of an index are probed to find one with weights. */
#define MAX_REMOTE_PROBES 4

enum role {
    ROLE_TRAINING_STATE,
    ROLE_COPY,      /* the weights once more, for a trainer to resume from */
    ROLE_COMPANION, /* weights that go with a model, such as a projector */
    ROLE_MODEL,
};

struct candidate {
    struct candidate *next;
    const char *path; /* of the index, or of its first file */
    struct wf_filename name;
    const struct wf_format *format; /* by its content, if it has weights */
    enum role role;
    bool has_weights; /* false for an LFS pointer, say, or an index without any of its shards */
    bool is_mlx;
    bool needs_extension;
    bool is_checkpoint;
};

struct survey {
    struct wf_search *search;
    struct wf_listing listing;
    struct wf_map claimed; /* from the names of shards to their candidates */
    struct candidate *first;
    struct candidate **end;
};

static const struct {
    const char *pattern;
    enum role role;
} side_files[] = {
    {"training_args", ROLE_TRAINING_STATE}, {"optimizer*", ROLE_TRAINING_STATE},
    {"scheduler*", ROLE_TRAINING_STATE},    {"scaler", ROLE_TRAINING_STATE},
    {"rng_state*", ROLE_TRAINING_STATE},    {"random_states*", ROLE_TRAINING_STATE},
    {"*mmproj*", ROLE_COMPANION},           {"imatrix*", ROLE_COMPANION},
    {"*[-.]imatrix", ROLE_COMPANION},       {"*_fp8_map", ROLE_COMPANION},
    {"pytorch_model_fsdp", ROLE_COPY},
};

/* The names that libraries give to a folder's model, best first. They all mean the same model. */
static const char *const standard_stems[] = {
    "model",
    "diffusion_pytorch_model",
    "pytorch_model",
    "consolidated",
};

static enum role role_of(const struct wf_filename *name)
{
    for (size_t i = 0; i < WF_COUNT(side_files); i++)
        if (wf_glob_matches(side_files[i].pattern, name->base, 0))
            return side_files[i].role;
    return ROLE_MODEL;
}

/* Returns the base name without a variant such as ".fp16". A version's ".1" is not a variant. */
static struct wf_str stem_of(const struct candidate *candidate)
{
    const char *base = candidate->name.base;
    const char *dot = strrchr(base, '.');
    bool is_variant = candidate->is_checkpoint && dot && wf_is_letter(dot[1]);
    return (struct wf_str){base, is_variant ? (size_t)(dot - base) : strlen(base)};
}

static bool is_plain(const struct candidate *candidate)
{
    return wf_str_is(stem_of(candidate), candidate->name.base);
}

/* Returns a higher number for a better standard stem, and 0 for any other name. */
static size_t standard_rank(const struct candidate *candidate)
{
    for (size_t i = 0; i < WF_COUNT(standard_stems) && candidate->is_checkpoint; i++)
        if (wf_str_is(stem_of(candidate), standard_stems[i]))
            return WF_COUNT(standard_stems) - i;
    return 0;
}

/* An unreadable file counts as having no weights. If it is chosen anyway, loading reports why. */
static bool probe(struct wf_search *search, const char *path, struct candidate *candidate)
{
    struct wf_probe found;
    if (wf_search_stat(search, path) != WF_PATH_FILE)
        return true;
    if (!wf_format_probe(search->store, path, &found, search->error))
        return wf_error_is_permanent(search->error);
    if (found.format && !found.format->is_fallback) {
        candidate->format = found.format;
        candidate->has_weights = true;
        candidate->is_checkpoint = found.format->is_checkpoint;
        candidate->is_mlx = memmem(found.head.data, found.head.bytes, "\"mlx\"", 5) != NULL;
        candidate->needs_extension = found.format->needs_extension;
    }
    return true;
}

static struct candidate *new_candidate(struct survey *survey, const char *name)
{
    struct candidate *candidate = wf_search_alloc(survey->search, 1, sizeof *candidate);
    if (!candidate)
        return NULL;
    candidate->path = wf_search_join(survey->search, survey->listing.folder, name);
    candidate->name = wf_filename_parse(name);
    candidate->role = role_of(&candidate->name);
    candidate->is_checkpoint = !candidate->name.format || candidate->name.format->is_checkpoint;
    return candidate->path ? candidate : NULL;
}

static void add_candidate(struct survey *survey, struct candidate *candidate)
{
    *survey->end = candidate;
    survey->end = &candidate->next;
}

static bool claim(struct survey *survey, struct wf_str name, struct candidate *candidate)
{
    return wf_map_put(&survey->claimed, name, candidate) || wf_fail_memory(survey->search->error);
}

static bool survey_index(struct survey *survey, const char *name)
{
    struct wf_search *search = survey->search;
    struct candidate *candidate = new_candidate(survey, name);
    struct wf_file_set set;
    if (!candidate)
        return false;
    add_candidate(survey, candidate);
    if (!wf_file_set_read_index(search, candidate->path, &(struct wf_access){0}, &set))
        return wf_error_is_permanent(search->error);

    size_t probes_left = wf_search_is_remote(search) ? MAX_REMOTE_PROBES : SIZE_MAX;
    WF_JSON_EACH(member, set.weight_map) {
        struct wf_str shard = wf_file_set_entry(member);
        if (wf_map_get(&survey->claimed, shard) == candidate)
            continue;
        if (!wf_path_stays_inside(shard)) {
            candidate->has_weights = true; /* Loading it will then report the bad entry. */
            continue;
        }
        const char *path = wf_search_join(search, set.folder, shard.data);
        bool is_probed = !candidate->has_weights && probes_left > 0;
        probes_left -= is_probed;
        if (!path || !claim(survey, shard, candidate) ||
            (is_probed && !probe(search, path, candidate)))
            return false;
    }
    return true;
}

static bool is_candidate(struct wf_search *search, const struct candidate *candidate)
{
    if (candidate->name.format)
        return !wf_search_is_folder(search, candidate->path);
    return candidate->has_weights && !candidate->needs_extension;
}

/* Probing a remote file costs a request, so files with these extensions are not probed there. */
static bool is_named_as_no_model(const char *name)
{
    static const char *const extensions[] = {"json", "jsonl", "md",  "txt",  "py",    "yaml",
                                             "yml",  "jinja", "csv", "pdf",  "model", "png",
                                             "jpg",  "jpeg",  "gif", "webp", "mp4",   "wav"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < WF_COUNT(extensions); i++)
        if (wf_str_is_any_case(wf_str_of(dot + 1), extensions[i]))
            return true;
    return false;
}

static bool needs_probe(const struct survey *survey, const char *name)
{
    return !wf_filename_parse(name).is_index && !wf_map_get(&survey->claimed, wf_str_of(name)) &&
           !(wf_search_is_remote(survey->search) && is_named_as_no_model(name));
}

static bool survey_file(struct survey *survey, const char *name)
{
    struct wf_search *search = survey->search;
    struct candidate *candidate = new_candidate(survey, name);
    if (!candidate || !probe(search, candidate->path, candidate))
        return false;
    if (!is_candidate(search, candidate))
        return true;

    /* A series is keyed by its first part, or by a slash and its name without the number. */
    struct wf_str digits = candidate->name.shard_number;
    const char *series = candidate->name.shard_count > 0
                             ? wf_search_printf(search, "/%.*s%s", (int)(digits.data - name), name,
                                                digits.data + digits.bytes)
                             : wf_llama_first_part(search, name, candidate->format);
    if (!series)
        return false;
    struct candidate *earlier = wf_map_get(&survey->claimed, wf_str_of(series));
    if (earlier) {
        earlier->has_weights |= candidate->has_weights;
        return true;
    }
    add_candidate(survey, candidate);
    return claim(survey, wf_str_of(series), candidate);
}

static bool survey_folder(struct survey *survey)
{
    const struct wf_listing *listing = &survey->listing;
    for (size_t i = 0; i < listing->count; i++)
        if (wf_filename_parse(listing->names[i]).is_index &&
            !survey_index(survey, listing->names[i]))
            return false;

    const char **others = wf_search_alloc(survey->search, listing->count + 1, sizeof *others);
    if (!others)
        return false;
    for (size_t i = 0, count = 0; i < listing->count; i++)
        if (needs_probe(survey, listing->names[i]))
            others[count++] = listing->names[i];
    wf_search_expect(survey->search, listing->folder, others);
    for (; *others; others++)
        if (!survey_file(survey, *others))
            return false;
    return true;
}

/* As in transformers, a single file is preferred to an index of the same name. */
static size_t form_rank(const struct candidate *candidate)
{
    if (candidate->name.is_index)
        return 1;
    return candidate->name.shard_count > 0 ? 0 : 2;
}

static size_t count_dots(const char *text)
{
    size_t dots = 0;
    for (; *text; text++)
        dots += *text == '.';
    return dots;
}

static unsigned preference_of(const struct candidate *candidate)
{
    return candidate->name.format ? candidate->name.format->preference : 0;
}

/*
 * Returns more than 0 if `a` is the better choice. The first criterion in which they differ
 * decides. So pytorch_model.bin beats model.fp16.safetensors, by its dots, and loses to
 * model.safetensors.
 */
static int compare_ranks(const struct candidate *a, const struct candidate *b)
{
    const size_t criteria[][2] = {
        {a->role, b->role},
        {wf_adapter_includes(wf_path_name(a->path), wf_path_name(b->path)),
         wf_adapter_includes(wf_path_name(b->path), wf_path_name(a->path))},
        {a->has_weights, b->has_weights},
        {standard_rank(a) > 0 || a->name.is_index, standard_rank(b) > 0 || b->name.is_index},
        {count_dots(b->name.base), count_dots(a->name.base)}, /* a variant has one more */
        {preference_of(a), preference_of(b)},
        {standard_rank(a), standard_rank(b)},
        {form_rank(a), form_rank(b)},
    };
    for (size_t i = 0; i < WF_COUNT(criteria); i++)
        if (criteria[i][0] != criteria[i][1])
            return criteria[i][0] > criteria[i][1] ? 1 : -1;
    return 0;
}

static bool are_same_model(const struct candidate *best, const struct candidate *other)
{
    if (!best->is_checkpoint || !other->is_checkpoint || compare_ranks(best, other) == 0)
        return false;
    struct wf_str stem = stem_of(best);
    struct wf_str other_stem = stem_of(other);
    if (wf_str_is(other_stem, best->name.base))
        return true;
    bool same_stem =
        wf_str_equal(stem, other_stem) || (standard_rank(best) && standard_rank(other));
    return same_stem && (is_plain(best) ||
                         strcmp(stem.data + stem.bytes, other_stem.data + other_stem.bytes) == 0);
}

enum verdict {
    VERDICT_SILENT,
    VERDICT_WARN,
    VERDICT_RIVAL,
};

static enum verdict judge(const struct candidate *best, const struct candidate *other)
{
    if (other->role <= ROLE_COPY && other->role < best->role)
        return VERDICT_SILENT;
    if (wf_adapter_includes(wf_path_name(best->path), wf_path_name(other->path)))
        return VERDICT_SILENT;
    if (are_same_model(best, other)) {
        bool is_leftover = best->name.format == other->name.format &&
                           strcmp(best->name.base, other->name.base) == 0;
        bool was_wanted = preference_of(other) > preference_of(best) && is_plain(other);
        return is_leftover || was_wanted ? VERDICT_WARN : VERDICT_SILENT;
    }
    if (other->role < best->role || other->has_weights < best->has_weights)
        return VERDICT_WARN;

    /* Repositories keep extra heads and embeddings beside the weights that they declare. */
    bool has_weak_name = other->name.format && other->name.format->needs_extension;
    bool is_extra = other->is_checkpoint && !other->name.is_index && !standard_rank(other) &&
                    (best->name.is_index || (standard_rank(best) && has_weak_name));
    return is_extra ? VERDICT_WARN : VERDICT_RIVAL;
}

static bool is_mlx_shard(const struct candidate *candidate)
{
    const char *name = wf_path_name(candidate->path);
    return candidate->has_weights && form_rank(candidate) == 2 &&
           ((candidate->is_mlx && wf_glob_matches("model*.safetensors", name, 0)) ||
            wf_glob_matches("weights.[0-9][0-9].safetensors", name, 0));
}

/* MLX loads all files with such names. The set stays empty if other models are there too. */
static bool gather_mlx(const struct survey *survey, struct wf_file_set *set)
{
    const char **paths = wf_search_alloc(survey->search, survey->listing.count, sizeof *paths);
    size_t count = 0;
    if (!paths)
        return false;
    for (const struct candidate *each = survey->first; each; each = each->next) {
        if (is_mlx_shard(each))
            paths[count++] = each->path;
        else if (each->has_weights && each->role == ROLE_MODEL)
            return true;
    }
    *set = (struct wf_file_set){
        .folder = survey->listing.folder, .paths = paths, .count = count, .is_guessed = true};
    return true;
}

static bool take(struct wf_search *search, const struct candidate *best, struct wf_file_set *set)
{
    if (best->name.is_index)
        return wf_file_set_read_index(search, best->path, &search->model->access, set) &&
               wf_file_set_follow_index(search, set);
    /* A split GGUF finds its own parts. */
    return best->is_checkpoint ? wf_file_set_by_number(search, best->path, set)
                               : wf_file_set_of_one(search, best->path, set);
}

static bool decide(const struct survey *survey, struct wf_file_set *set)
{
    struct wf_search *search = survey->search;
    const struct candidate *best = survey->first;
    for (const struct candidate *each = best; each; each = each->next)
        if (compare_ranks(each, best) > 0)
            best = each;

    struct wf_name_list rivals = {0};
    struct wf_name_list not_shown = {0};
    for (const struct candidate *each = survey->first; each; each = each->next) {
        enum verdict verdict = each == best ? VERDICT_RIVAL : judge(best, each);
        if (verdict != VERDICT_SILENT)
            wf_name_list_add(verdict == VERDICT_RIVAL ? &rivals : &not_shown,
                             wf_path_name(each->path));
    }
    /* If no candidate has weights, loading the best one reports what it is instead. */
    if (rivals.count > 1 && best->has_weights) {
        if (!gather_mlx(survey, set))
            return false;
        return set->count > 0 ||
               wf_fail(search->error, "%s: there are several models here; name one of %s%s",
                       survey->listing.folder, rivals.text,
                       wf_str_starts_with(wf_str_of(survey->listing.folder), "hf://")
                           ? ", by adding /FILE or :QUANT"
                           : "");
    }
    if (not_shown.count > 0)
        wf_model_warn(search->model, survey->listing.folder, "%s is shown, and not %s",
                      wf_path_name(best->path), not_shown.text);
    return take(search, best, set);
}

static bool fall_back(const struct survey *survey, struct wf_file_set *set)
{
    struct wf_name_list without_weights = {0};
    for (const struct candidate *each = survey->first; each; each = each->next) {
        if (each->has_weights)
            return true;
        wf_name_list_add(&without_weights, wf_path_name(each->path));
    }
    if (!wf_fallback_choose(survey->search, &survey->listing, set))
        return false;
    if (set->count > 0 && without_weights.count > 0)
        wf_model_warn(survey->search->model, survey->listing.folder, "%s is shown, and not %s",
                      wf_path_name(set->paths[0]), without_weights.text);
    return true;
}

bool wf_folder_choose(struct wf_search *search, const char *folder, bool with_fallbacks,
                      struct wf_file_set *set)
{
    struct survey survey = {.search = search, .end = &survey.first};
    *set = (struct wf_file_set){0};
    bool ok = wf_search_list(search, folder, &survey.listing) && survey_folder(&survey) &&
              (!with_fallbacks || fall_back(&survey, set)) &&
              (set->count > 0 || !survey.first || decide(&survey, set));
    wf_map_free(&survey.claimed);
    return ok;
}
