#include "core/compare/diff.h"

#include "core/compare/content.h"
#include "core/compare/keys.h"
#include "core/compare/operands.h"
#include "core/compare/settings/files.h"
#include "core/compare/settings/settings.h"
#include "core/compare/tensors.h"
#include "core/model/derived.h"
#include "core/open/selection.h"

#include <stdlib.h>

static bool pairs_as_stored(const struct wf_diff *diff, const struct wf_comparison *comparison)
{
    return diff->request->options->names == WF_NAMES_STORED ||
           (comparison->b_is_adapter && comparison->b.model->naming == diff->a.model->naming);
}

bool wf_diff_open(struct wf_diff *diff, struct wf_context *context,
                  const struct wf_diff_request *request, struct wf_error *error)
{
    *diff = (struct wf_diff){.context = context, .request = request};
    bool ok = wf_operands_open(diff, error);
    for (size_t i = 0; ok && i < diff->count; i++) {
        struct wf_comparison *comparison = &diff->comparisons[i];
        struct wf_pairing_options options = {pairs_as_stored(diff, comparison), &context->decoder,
                                             &diff->renamed_a};
        ok = wf_pairing_find(&comparison->pairing, diff->a.model, comparison->b.model, options,
                             error);
    }
    return ok;
}

/* A glob may match the name that either tensor has, or is stored under. */
static bool is_selected(const struct wf_open_options *options, struct wf_pair pair)
{
    const char *names[4];
    size_t count = 0;
    for (unsigned s = 0; s < 2; s++) {
        const struct wf_tensor *tensor = *wf_pair_side(&pair, s);
        if (!tensor)
            continue;
        names[count++] = tensor->name.shown;
        names[count++] = wf_tensor_as_stored(tensor)->name.shown;
    }
    return wf_is_selected(options, names, count);
}

static enum wf_status status_by_headers(struct wf_pair pair)
{
    if (!pair.a || !pair.b)
        return pair.a ? WF_ONLY_A : WF_ONLY_B;
    return wf_pair_fit(pair) == WF_FIT_WHOLE ? WF_UNREAD : WF_OTHER_SHAPE;
}

static bool list_findings(const struct wf_diff *diff, struct wf_comparison *comparison,
                          struct wf_error *error)
{
    const struct wf_open_options *options = diff->request->options;
    struct wf_pairing *pairing = &comparison->pairing;
    if (!pairs_as_stored(diff, comparison) && !wf_pair_by_content(diff, comparison, error))
        return false;
    comparison->findings = calloc(pairing->count + 1, sizeof *comparison->findings);
    if (!comparison->findings)
        return wf_fail_memory(error);
    bool has_selection = wf_has_selection(options);
    for (size_t i = 0; i < pairing->count; i++) {
        struct wf_pair pair = pairing->pairs[i];
        if (!has_selection || is_selected(options, pair))
            comparison->findings[comparison->count++] = (struct wf_finding){
                .figures = WF_NO_FIGURES, .pair = pair, .status = status_by_headers(pair)};
    }
    return comparison->count > 0 || !has_selection ||
           wf_fail(error, "--only and --exclude leave no tensor to compare");
}

/* This comes before the tensors, so that its memory is free again when the cache fills. */
static bool compare_headers(struct wf_diff *diff, struct wf_error *error)
{
    struct wf_model_settings a = {.model = diff->a.model, .decoder = diff->context->decoder};
    a.decoder.cancel = diff->request->cancel;
    bool ok = true;
    for (size_t i = 0; ok && i < diff->count; i++) {
        struct wf_comparison *comparison = &diff->comparisons[i];
        struct wf_model_settings b = {.model = comparison->b.model, .decoder = a.decoder};
        ok = wf_cancel_check(diff->request->cancel, error) &&
             wf_compare_settings(&a, &b, &comparison->settings, &comparison->doubts, error) &&
             wf_compare_keys(&comparison->keys, (const struct wf_model *[]){a.model, b.model},
                             error);
        wf_model_settings_free(&b);
    }
    wf_model_settings_free(&a);
    return ok;
}

/* Returns whether any tensor has values. */
static bool add_up(struct wf_comparison *comparison)
{
    bool has_values = false;
    const struct wf_finding *end = comparison->findings + comparison->count;
    for (const struct wf_finding *finding = comparison->findings; finding < end; finding++) {
        comparison->statuses[finding->status]++;
        comparison->exempt += finding->pair.is_exempt && finding->status != WF_CHANGED;
        has_values |= wf_pair_either(finding->pair)->elements > 0;
        if (wf_is_in_overall(finding))
            wf_distance_add(&comparison->overall, &finding->distance);
    }
    return has_values;
}

static void add_doubts(const struct wf_diff *diff, struct wf_comparison *comparison,
                       bool has_values)
{
    struct wf_warnings a = comparison->pairing.sides[0].model->warnings;
    struct wf_warnings b = comparison->pairing.sides[1].model->warnings;
    bool keys_count = diff->request->strictness == WF_COUNT_ALL;
    /* A file of keys alone, such as training_args.bin, is not meant to hold weights. */
    bool is_of_keys = keys_count && comparison->count == 0 && diff->a.model->key_count > 0;
    if (a.is_incomplete || b.is_incomplete)
        wf_buffer_add_text(&comparison->doubts, "tensor data was skipped\n");
    else if (a.why_partial || b.why_partial)
        wf_buffer_printf(&comparison->doubts, "%c is not whole (%s)\n", a.why_partial ? 'A' : 'B',
                         a.why_partial ? a.why_partial : b.why_partial);
    else if (!has_values && !is_of_keys)
        wf_buffer_add_text(&comparison->doubts, "there are no weights\n");
}

/* Values that are not keys can still be known to be equal, if the files are. */
static bool doubt_keys(const struct wf_diff *diff, struct wf_comparison *comparison,
                       struct wf_error *error)
{
    const struct wf_model *a = diff->a.model, *b = comparison->b.model;
    if (diff->request->strictness != WF_COUNT_ALL ||
        (!a->warnings.lacks_keys && !b->warnings.lacks_keys))
        return true;
    bool are_equal = a->source_count == b->source_count;
    for (uint32_t i = 0; are_equal && i < a->source_count; i++) {
        struct wf_source *files[] = {a->sources[i], b->sources[i]};
        uint64_t offset = 0;
        are_equal = files[0]->bytes == files[1]->bytes;
        if (are_equal && !wf_find_first_difference(files, diff->request->cancel, &offset, error))
            return false;
        are_equal &= offset == files[0]->bytes;
    }
    if (!are_equal)
        wf_buffer_add_text(&comparison->doubts, "some values that are no tensors were skipped\n");
    return true;
}

static bool conclude(const struct wf_diff *diff, struct wf_comparison *comparison,
                     struct wf_error *error)
{
    add_doubts(diff, comparison, add_up(comparison));
    for (unsigned s = 0; s < 2 && comparison->overall.max_abs > 0; s++)
        if (comparison->pairing.sides[s].model->warnings.is_rotated)
            wf_buffer_printf(&comparison->caveats,
                             "%c's weights are in a rotated basis: these figures mean something "
                             "only if the other's are in the same one.\n",
                             "AB"[s]);
    bool differs = comparison->statuses[WF_SAME] + comparison->exempt < comparison->count ||
                   comparison->settings.counted > 0 ||
                   (diff->request->strictness == WF_COUNT_ALL && comparison->keys.counted > 0);
    if (!differs && !doubt_keys(diff, comparison, error))
        return false;
    if (comparison->failures.bytes > 0 || (!differs && comparison->doubts.bytes > 0))
        comparison->verdict = WF_VERDICT_UNKNOWN;
    else
        comparison->verdict = differs ? WF_VERDICT_DIFFERENT : WF_VERDICT_SAME;
    return (!comparison->caveats.failed && !comparison->failures.failed &&
            !comparison->doubts.failed) ||
           wf_fail_memory(error);
}

bool wf_diff_run(struct wf_diff *diff, struct wf_error *error)
{
    bool ok = diff->request->strictness == WF_COUNT_TENSORS || compare_headers(diff, error);
    for (size_t i = 0; ok && i < diff->count; i++)
        ok = list_findings(diff, &diff->comparisons[i], error);
    ok = ok && wf_compare_tensors(diff, error);
    for (size_t i = 0; ok && i < diff->count; i++)
        ok = conclude(diff, &diff->comparisons[i], error);
    return ok;
}

enum wf_verdict wf_diff_verdict(const struct wf_diff *diff)
{
    enum wf_verdict verdict = WF_VERDICT_SAME;
    for (size_t i = 0; i < diff->count; i++) {
        const struct wf_comparison *comparison = &diff->comparisons[i];
        if (comparison->failures.bytes > 0)
            return WF_VERDICT_UNKNOWN;
        if (verdict != WF_VERDICT_DIFFERENT && comparison->verdict != WF_VERDICT_SAME)
            verdict = comparison->verdict;
    }
    return verdict;
}

void wf_diff_free(struct wf_diff *diff)
{
    for (size_t i = 0; i < diff->count; i++) {
        struct wf_comparison *comparison = &diff->comparisons[i];
        free(comparison->findings);
        wf_changes_free(&comparison->settings);
        wf_changes_free(&comparison->keys);
        wf_buffer_free(&comparison->caveats);
        wf_buffer_free(&comparison->failures);
        wf_buffer_free(&comparison->doubts);
        wf_pairing_free(&comparison->pairing);
        wf_model_close(comparison->b.model);
    }
    wf_model_close(diff->imatrix);
    wf_model_close(diff->renamed_a);
    wf_model_close(diff->a.model);
    wf_arena_free(&diff->arena);
}
