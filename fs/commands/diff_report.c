/* The default report of `weightfs diff`. It is meant for people, so its layout may change. */
#include "fs/commands/diff_report.h"

#include "core/model/print.h"
#include "fs/terminal/output.h"

#include <inttypes.h>
#include <stdlib.h>

#define BAR_WIDTH 12
#define MAX_LISTED 10 /* in each section, unless --all is given */
#define EXAMPLE_NAMES 3

/* The lists of tensors, in the order of the report. The settings follow the first. */
enum section {
    NONFINITE,
    WEIGHTS,
    OTHER_SHAPE,
    ONLY_A,
    ONLY_B,
    RENAMED,
    UNREAD,
    BOOKKEEPING,
    EXEMPT,
    SAME,
};

static const char *const titles[SAME] = {
    [NONFINITE] = "Tensors whose NaNs or infinities differ",
    [WEIGHTS] = "Changed tensors, largest change first",
    [OTHER_SHAPE] = "Tensors of another shape",
    [ONLY_A] = "Tensors only in A",
    [ONLY_B] = "Tensors only in B",
    [RENAMED] = "Renamed tensors, with equal values",
    [UNREAD] = "Tensors that could not be read",
    [BOOKKEEPING] = "Changed integers and optimizer state",
    [EXEMPT] = "Constants, buffers and made-up names, which do not count",
};

static const char *const words[WF_STATUS_COUNT] = {
    [WF_CHANGED] = "changed",  [WF_OTHER_SHAPE] = "of another shape",
    [WF_ONLY_A] = "only in A", [WF_ONLY_B] = "only in B",
    [WF_RENAMED] = "renamed",  [WF_UNREAD] = "unreadable",
};

struct report {
    struct wf_buffer out;
    const struct wf_diff *diff;
    const struct wf_comparison *comparison;
    bool in_full;
    double scale; /* the change that fills a bar */
};

static bool is_bookkeeping(const struct wf_finding *finding)
{
    struct wf_str name = wf_str_of(wf_finding_name(finding));
    return wf_is_integer_pair(finding->pair) || wf_str_contains(name, "optimizer") ||
           wf_str_ends_with(name, ".step") || wf_str_contains(name, ".exp_avg") ||
           wf_str_starts_with(name, "callbacks.");
}

static enum section section_of(const struct wf_finding *finding)
{
    static const enum section by_status[WF_STATUS_COUNT] = {
        [WF_SAME] = SAME,     [WF_OTHER_SHAPE] = OTHER_SHAPE, [WF_ONLY_A] = ONLY_A,
        [WF_ONLY_B] = ONLY_B, [WF_RENAMED] = RENAMED,         [WF_UNREAD] = UNREAD,
    };
    if (finding->status != WF_CHANGED)
        return finding->pair.is_exempt ? EXEMPT : by_status[finding->status];
    if (finding->distance.nonfinite > 0)
        return NONFINITE;
    return is_bookkeeping(finding) ? BOOKKEEPING : WEIGHTS;
}

/* The figure by which it is ranked. It is never NaN. */
static double change_of(const struct wf_finding *finding)
{
    const struct wf_figures *figures = &finding->figures;
    return fmax(finding->distance.is_weighted ? figures->weighted_l2 : figures->rel_l2, 0);
}

/* Changes that no figure shows come first, such as new NaNs; then those that an imatrix covers. */
int wf_diff_rank(const struct wf_finding *a, const struct wf_finding *b)
{
    if (a->distance.nonfinite != b->distance.nonfinite)
        return a->distance.nonfinite > b->distance.nonfinite ? -1 : 1;
    if (a->distance.bytes_differ != b->distance.bytes_differ)
        return a->distance.bytes_differ ? -1 : 1;
    if (a->distance.is_weighted != b->distance.is_weighted)
        return a->distance.is_weighted ? -1 : 1;
    if (change_of(a) != change_of(b))
        return change_of(a) > change_of(b) ? -1 : 1;
    return wf_name_compare(wf_finding_name(a), wf_finding_name(b));
}

/* The findings are large, so the report sorts these. */
struct entry {
    enum section section;
    const struct wf_finding *finding;
};

static int order_by_change(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    return wf_diff_rank(a->finding, b->finding);
}

static int order_by_dtypes(const void *first, const void *second)
{
    struct wf_pair a = ((const struct entry *)first)->finding->pair;
    struct wf_pair b = ((const struct entry *)second)->finding->pair;
    int order = wf_name_compare(a.a->dtype_name, b.a->dtype_name);
    return order != 0 ? order : wf_name_compare(a.b->dtype_name, b.b->dtype_name);
}

static double rel_l2_of(const struct wf_finding *finding)
{
    return finding->figures.rel_l2;
}

/* The largest finite figure of a changed weight. */
static double find_scale(const struct wf_comparison *comparison,
                         double (*figure_of)(const struct wf_finding *))
{
    double scale = 0;
    const struct wf_finding *end = comparison->findings + comparison->count;
    for (const struct wf_finding *each = comparison->findings; each < end; each++)
        if (each->status == WF_CHANGED && !is_bookkeeping(each) && isfinite(figure_of(each)))
            scale = fmax(scale, figure_of(each));
    return scale > 0 ? scale : 1;
}

static void print_dtypes(struct wf_buffer *out, struct wf_pair pair)
{
    wf_buffer_add_text(out, pair.a->dtype_name);
    if (strcmp(pair.a->dtype_name, pair.b->dtype_name) != 0)
        wf_buffer_printf(out, " -> %s", pair.b->dtype_name);
}

static void print_nonfinite(struct wf_buffer *out, const struct wf_distance *distance)
{
    if (distance->nonfinite > 0)
        wf_buffer_printf(out, "  (NaN or infinity differs in %" PRIu64 " of %" PRIu64 " values)",
                         distance->nonfinite, distance->pairs + distance->skipped);
}

static void print_figures(struct wf_buffer *out, const struct wf_distance *distance)
{
    struct wf_figures figures = wf_distance_figures(distance);
    wf_buffer_printf(out, "rel_l2 %.3g, ", figures.rel_l2);
    if (distance->is_weighted)
        wf_buffer_printf(out, "weighted_l2 %.3g, ", figures.weighted_l2);
    wf_buffer_printf(out, "max_abs %.3g, cosine %.6f", figures.max_abs, figures.cosine);
}

/* Begins a row of a table. Only with an imatrix does it have a column for weighted_l2. */
static void print_errors(struct report *report, struct wf_figures figures)
{
    wf_buffer_add_text(&report->out, "  ");
    if (report->diff->imatrix)
        wf_buffer_printf(&report->out, "%11.3g ", figures.weighted_l2);
    wf_buffer_printf(&report->out, "%9.3g", figures.rel_l2);
}

static void print_error_titles(struct report *report)
{
    wf_buffer_printf(&report->out, "  %s%9s", report->diff->imatrix ? "weighted_l2 " : "",
                     "rel_l2");
}

static void print_change(struct report *report, const struct wf_finding *finding)
{
    struct wf_buffer *out = &report->out;
    bool is_nonfinite = finding->distance.nonfinite > 0;
    char bar[BAR_WIDTH + 1] = "";
    double share = is_nonfinite ? 1 : fmin(change_of(finding) / report->scale, 1);
    memset(bar, is_nonfinite ? '!' : '#', (size_t)ceil(BAR_WIDTH * share));
    print_errors(report, finding->figures);
    wf_buffer_printf(out, " %-*s %9.3g %9.6f  %s  ", BAR_WIDTH, bar, finding->figures.max_abs,
                     finding->figures.cosine, wf_finding_name(finding));
    print_dtypes(out, finding->pair);
    print_nonfinite(out, &finding->distance);
    wf_buffer_add_text(out, finding->has_figures ? "\n" : "  (no f32; compared as stored)\n");
}

static void print_dtype_and_shape(struct wf_buffer *out, const struct wf_tensor *tensor)
{
    wf_buffer_printf(out, "%s [", tensor->dtype_name);
    wf_print_shape(out, tensor, ", ");
    wf_buffer_add_char(out, ']');
}

static void print_shapes(struct wf_buffer *out, const struct wf_finding *finding)
{
    struct wf_pair pair = finding->pair;
    wf_buffer_printf(out, "  %s", wf_finding_name(finding));
    if (finding->status == WF_RENAMED)
        wf_buffer_printf(out, " -> %s", pair.b->name.shown);
    wf_buffer_add_text(out, "  ");
    print_dtype_and_shape(out, wf_pair_either(pair));
    if (finding->status == WF_OTHER_SHAPE) {
        wf_buffer_add_text(out, " -> ");
        print_dtype_and_shape(out, pair.b);
    }
    if (finding->status == WF_OTHER_SHAPE && finding->has_figures) {
        wf_buffer_printf(out, "\n    in the %" PRIu64 " rows that both have: ",
                         wf_min(pair.a->shape[0], pair.b->shape[0]));
        print_figures(out, &finding->distance);
        print_nonfinite(out, &finding->distance);
    }
    wf_buffer_add_char(out, '\n');
}

/* If no names match, a few examples show how each model names its tensors. */
static size_t limit_of(const struct report *report, enum section section)
{
    if (report->in_full)
        return SIZE_MAX;
    return section == EXEMPT || wf_diff_has_no_match(report->comparison) ? EXAMPLE_NAMES
                                                                         : MAX_LISTED;
}

/* Prints the leading entries that are of that section, and moves past them. */
static bool print_section(struct report *report, enum section section, const struct entry **next,
                          const struct entry *end)
{
    struct wf_buffer *out = &report->out;
    if (*next == end || (*next)->section != section)
        return true;
    bool has_changes = (*next)->finding->status == WF_CHANGED;
    wf_buffer_printf(out, "%s:\n", titles[section]);
    if (has_changes) {
        print_error_titles(report);
        wf_buffer_printf(out, " %*s %9s %9s\n", BAR_WIDTH, "", "max_abs", "cosine");
    }
    size_t limit = limit_of(report, section);
    size_t count = 0;
    for (; *next < end && (*next)->section == section; ++*next) {
        if (count++ >= limit)
            continue;
        if (has_changes)
            print_change(report, (*next)->finding);
        else
            print_shapes(out, (*next)->finding);
        if (!wf_output_if_full(out))
            return false;
    }
    if (count > limit)
        wf_buffer_printf(out, "  and %zu more, which --all lists\n", count - limit);
    wf_buffer_add_char(out, '\n');
    return true;
}

/* `entries` has room for all findings. `largest` becomes the change that matters most. */
static bool print_differences(struct report *report, struct entry *entries,
                              const struct wf_finding **largest)
{
    const struct wf_comparison *comparison = report->comparison;
    struct entry *end = entries;
    for (size_t i = 0; i < comparison->count; i++)
        if (comparison->findings[i].status != WF_SAME)
            *end++ = (struct entry){section_of(&comparison->findings[i]), &comparison->findings[i]};
    qsort(entries, (size_t)(end - entries), sizeof *entries, order_by_change);
    if (end > entries && entries->section <= WEIGHTS)
        *largest = entries->finding;

    const struct entry *next = entries;
    bool ok = print_section(report, NONFINITE, &next, end) &&
              wf_diff_print_settings(&report->out, &comparison->settings, report->in_full);
    if (end > entries && !wf_diff_has_no_match(comparison))
        wf_diff_print_grid(&report->out, comparison, find_scale(comparison, rel_l2_of),
                           report->in_full);
    for (enum section section = WEIGHTS; ok && section < SAME; section++)
        ok = print_section(report, section, &next, end);
    if (wf_diff_has_no_match(comparison))
        wf_buffer_add_text(&report->out, "No tensor names match, and no values do.\n");
    return ok && wf_diff_print_keys(&report->out, &comparison->keys, report->in_full);
}

/* A single row would repeat the total, and is left out. */
static void print_by_dtype(struct report *report, struct entry *entries)
{
    const struct wf_comparison *comparison = report->comparison;
    struct wf_buffer *out = &report->out;
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++)
        if (wf_is_in_overall(&comparison->findings[i]))
            entries[count++].finding = &comparison->findings[i];
    qsort(entries, count, sizeof *entries, order_by_dtypes);
    if (count == 0 || order_by_dtypes(&entries[0], &entries[count - 1]) == 0)
        return;
    wf_buffer_add_text(out, "By dtype:\n");
    print_error_titles(report);
    wf_buffer_printf(out, " %9s %9s %8s %13s\n", "max_abs", "cosine", "tensors", "values");
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct wf_distance total = {0};
        for (; end < count && order_by_dtypes(&entries[first], &entries[end]) == 0; end++)
            wf_distance_add(&total, &entries[end].finding->distance);
        struct wf_figures figures = wf_distance_figures(&total);
        print_errors(report, figures);
        wf_buffer_printf(out, " %9.3g %9.6f %8zu %13" PRIu64 "  ", figures.max_abs, figures.cosine,
                         end - first, total.pairs + total.skipped);
        print_dtypes(out, entries[first].finding->pair);
        print_nonfinite(out, &total);
        wf_buffer_add_char(out, '\n');
    }
    wf_buffer_add_char(out, '\n');
}

static void print_size(struct wf_buffer *out, char side, struct wf_totals totals)
{
    wf_buffer_printf(out, "%c has %" PRIu64 " bytes of tensors", side, totals.bytes);
    if (totals.parameters > 0)
        wf_buffer_printf(out, ", %.2f bits per weight", wf_bits_per_weight(totals));
    wf_buffer_add_text(out, side == 'A' ? ". " : ".\n");
}

static void print_counts(struct wf_buffer *out, const struct wf_comparison *comparison)
{
    size_t keys[2] = {0};
    size_t integers[2] = {0};
    WF_EACH_CHANGE(change, &comparison->keys)
        keys[change->source != NULL]++;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct wf_finding *finding = &comparison->findings[i];
        if (finding->status <= WF_CHANGED && wf_is_integer_pair(finding->pair))
            integers[finding->status]++;
    }
    wf_buffer_printf(out, "Settings: %zu changed. Keys: %zu changed", comparison->settings.counted,
                     keys[0]);
    if (keys[1] > 0)
        wf_buffer_printf(out, ", %zu that only one side can have", keys[1]);
    wf_buffer_printf(out, ". Tensors: %zu same", comparison->statuses[WF_SAME]);
    if (comparison->tolerated > 0)
        wf_buffer_printf(out, " (%zu within the tolerance)", comparison->tolerated);
    for (size_t status = WF_SAME + 1; status < WF_STATUS_COUNT; status++)
        if (comparison->statuses[status] > 0)
            wf_buffer_printf(out, ", %zu %s", comparison->statuses[status], words[status]);
    if (comparison->exempt > 0)
        wf_buffer_printf(out, "; %zu of these %s not count", comparison->exempt,
                         comparison->exempt == 1 ? "does" : "do");
    wf_buffer_add_text(out, ".\n");
    if (integers[WF_SAME] + integers[WF_CHANGED] > 0)
        wf_buffer_printf(
            out, "Of integers and bools, which the figures leave out: %zu same, %zu changed.\n",
            integers[WF_SAME], integers[WF_CHANGED]);
}

static void print_largest(struct wf_buffer *out, const struct wf_finding *largest)
{
    if (largest->distance.nonfinite > 0)
        wf_buffer_printf(out, "Largest change: %s, where NaN or infinity differs.\n",
                         wf_finding_name(largest));
    else if (largest->has_figures)
        wf_buffer_printf(out, "Largest change: %s, %s %.3g.\n", wf_finding_name(largest),
                         largest->distance.is_weighted ? "weighted_l2" : "rel_l2",
                         change_of(largest));
}

static void print_totals(struct report *report, struct entry *entries,
                         const struct wf_finding *largest)
{
    const struct wf_comparison *comparison = report->comparison;
    const struct wf_distance *total = &comparison->overall;
    struct wf_buffer *out = &report->out;
    if (total->max_abs > 0 || total->nonfinite > 0)
        print_by_dtype(report, entries);
    print_size(out, 'A', report->diff->a.totals);
    print_size(out, 'B', comparison->b.totals);
    print_counts(out, comparison);
    if (total->nonfinite > 0)
        wf_buffer_printf(out, "NaN or infinity differs in %" PRIu64 " of %" PRIu64 " values.\n",
                         total->nonfinite, total->pairs + total->skipped);
    if (total->max_abs > 0) {
        wf_buffer_printf(out, "Over all %" PRIu64 " %svalues: ", total->pairs,
                         total->skipped > 0 ? "finite " : "");
        print_figures(out, total);
        wf_buffer_add_text(out, ".\n");
    }
    if (largest)
        print_largest(out, largest);
    wf_buffer_add(out, comparison->caveats.data, comparison->caveats.bytes);
}

static void print_heading(struct report *report)
{
    const struct wf_comparison *comparison = report->comparison;
    struct wf_buffer *out = &report->out;
    if (report->diff->count > 1) {
        wf_buffer_add_text(out, "B is ");
        wf_escape_line(out, wf_str_of(comparison->b.name));
        wf_buffer_add_text(out, ".\n");
    }
    if (comparison->b_is_adapter)
        wf_buffer_add_text(out, "B is an adapter, so A is compared with A plus B.\n");
    wf_buffer_add(out, comparison->pairing.notes.data, comparison->pairing.notes.bytes);
    if (out->bytes > 0)
        wf_buffer_add_char(out, '\n');
}

bool wf_diff_print_report(const struct wf_diff *diff, const struct wf_comparison *comparison,
                          bool in_full)
{
    struct report report = {.diff = diff,
                            .comparison = comparison,
                            .in_full = in_full,
                            .scale = find_scale(comparison, change_of)};
    struct entry *entries = calloc(comparison->count + 1, sizeof *entries);
    const struct wf_finding *largest = NULL;
    print_heading(&report);
    report.out.failed |= !entries;
    bool ok = !entries || print_differences(&report, entries, &largest);
    if (ok && entries)
        print_totals(&report, entries, largest);
    wf_buffer_add_text(&report.out, diff->count > 1 ? "\n" : "");
    ok = ok && wf_output(&report.out);
    wf_buffer_free(&report.out);
    free(entries);
    return ok;
}
