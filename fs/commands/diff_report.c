/* The default report of `weightfs diff`. It is meant for people, so its layout may change. */
#include "core/model/print.h"
#include "fs/commands/command.h"
#include "fs/commands/diff.h"
#include "fs/terminal/output.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define BAR_WIDTH 12
#define MAX_LISTED 10 /* in each section, unless --all is given */
#define EXAMPLE_NAMES 3

static const struct {
    const char *words; /* in the total */
    const char *title; /* of its section */
} verdicts[WF_VERDICT_COUNT] = {
    [WF_SAME] = {"same", NULL},
    [WF_CHANGED] = {"changed", "Changed tensors, largest change first"},
    [WF_OTHER_SHAPE] = {"of another shape", "Tensors of another shape"},
    [WF_ONLY_A] = {"only in A", "Tensors only in A"},
    [WF_ONLY_B] = {"only in B", "Tensors only in B"},
    [WF_UNREAD] = {"unreadable", "Tensors that could not be read"},
};

static void print_pairing(struct wf_buffer *out, const struct wf_diff *diff)
{
    const struct wf_side *sides = diff->pairing.sides;
    bool is_renamed =
        sides[0].model->naming == WF_NAMING_HF || sides[1].model->naming == WF_NAMING_HF;
    if (diff->b_is_adapter) {
        wf_buffer_add_text(out, "B is an adapter, so A is compared with A plus B.\n\n");
        return;
    }
    if (!is_renamed && sides[0].prefix.bytes + sides[1].prefix.bytes == 0)
        return;
    wf_buffer_printf(out, "Tensors are paired by their %snames", is_renamed ? "Hugging Face " : "");
    for (unsigned s = 0; s < 2; s++)
        if (sides[s].prefix.bytes > 0)
            wf_buffer_printf(out, "%s the prefix \"%.*s\" of %c",
                             s == 1 && sides[0].prefix.bytes > 0 ? " and" : ", without",
                             (int)sides[s].prefix.bytes, sides[s].prefix.data, "AB"[s]);
    wf_buffer_add_text(out, ".\n\n");
}

static int compare_dtypes(const struct wf_finding *a, const struct wf_finding *b)
{
    int order = wf_name_compare(a->pair.a->dtype_name, b->pair.a->dtype_name);
    return order != 0 ? order : wf_name_compare(a->pair.b->dtype_name, b->pair.b->dtype_name);
}

static bool counts_in_total(const struct wf_finding *finding)
{
    return finding->has_figures && finding->verdict != WF_OTHER_SHAPE;
}

static int order_by_dtypes(const void *a, const void *b)
{
    if (!counts_in_total(a) || !counts_in_total(b))
        return counts_in_total(b) - counts_in_total(a);
    return compare_dtypes(a, b);
}

/* Sorts by verdict, then by changes that no figure shows (such as new NaNs), then by rel_l2. */
static int order_by_change(const void *first, const void *second)
{
    const struct wf_finding *a = first;
    const struct wf_finding *b = second;
    if (a->verdict != b->verdict)
        return a->verdict < b->verdict ? -1 : 1;
    if (a->distance.nonfinite != b->distance.nonfinite)
        return a->distance.nonfinite > b->distance.nonfinite ? -1 : 1;
    if (a->distance.bytes_differ != b->distance.bytes_differ)
        return a->distance.bytes_differ ? -1 : 1;
    double changes[] = {fmax(a->figures.rel_l2, 0), fmax(b->figures.rel_l2, 0)}; /* never NaN */
    if (changes[0] != changes[1])
        return changes[0] > changes[1] ? -1 : 1;
    return wf_name_compare(a->name, b->name);
}

/* The largest finite rel_l2 of a changed tensor, which fills a bar and is the darkest shade. */
static double find_scale(const struct wf_diff *diff)
{
    double scale = 0;
    for (size_t i = 0; i < diff->count; i++)
        if (diff->findings[i].verdict == WF_CHANGED && isfinite(diff->findings[i].figures.rel_l2))
            scale = fmax(scale, diff->findings[i].figures.rel_l2);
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
    wf_buffer_printf(out, "rel_l2 %.3g, max_abs %.3g, cosine %.6f", figures.rel_l2, figures.max_abs,
                     figures.cosine);
}

static void print_change(struct wf_buffer *out, const struct wf_finding *finding, double scale)
{
    const struct wf_figures *figures = &finding->figures;
    bool is_nonfinite = finding->distance.nonfinite > 0;
    char bar[BAR_WIDTH + 1] = "";
    double share = is_nonfinite ? 1 : fmin(figures->rel_l2 / scale, 1);
    memset(bar, is_nonfinite ? '!' : '#', (size_t)ceil(BAR_WIDTH * share));
    if (finding->has_figures)
        wf_buffer_printf(out, "  %9.3g %-*s %9.3g %9.6f", figures->rel_l2, BAR_WIDTH, bar,
                         figures->max_abs, figures->cosine);
    else
        wf_buffer_printf(out, "  %9s %-*s %9s %9s", "-", BAR_WIDTH, "", "-", "-");

    wf_buffer_printf(out, "  %s  ", finding->name);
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
    wf_buffer_printf(out, "  %s  ", finding->name);
    print_dtype_and_shape(out, wf_pair_either(pair));
    if (finding->verdict == WF_OTHER_SHAPE) {
        wf_buffer_add_text(out, " -> ");
        print_dtype_and_shape(out, pair.b);
    }
    if (finding->has_figures) {
        wf_buffer_printf(out, "\n    in the %" PRIu64 " rows that both have: ",
                         wf_min(pair.a->shape[0], pair.b->shape[0]));
        print_figures(out, &finding->distance);
        print_nonfinite(out, &finding->distance);
    }
    wf_buffer_add_char(out, '\n');
}

static bool print_section(struct wf_buffer *out, const struct wf_finding *findings, size_t count,
                          size_t limit, double scale)
{
    wf_buffer_printf(out, "%s:\n", verdicts[findings->verdict].title);
    if (findings->verdict == WF_CHANGED)
        wf_buffer_printf(out, "  %9s %*s %9s %9s\n", "rel_l2", BAR_WIDTH, "", "max_abs", "cosine");
    for (size_t i = 0; i < wf_min(count, limit); i++) {
        if (findings->verdict == WF_CHANGED)
            print_change(out, &findings[i], scale);
        else
            print_shapes(out, &findings[i]);
        if (!wf_output_if_full(out))
            return false;
    }
    if (count > limit)
        wf_buffer_printf(out, "  and %zu more, which --all lists\n", count - limit);
    wf_buffer_add_char(out, '\n');
    return true;
}

/* If no names match, a few examples show how each model names its tensors. */
static bool print_tensors(struct wf_buffer *out, const struct wf_diff *diff, bool in_full)
{
    double scale = find_scale(diff);
    bool no_match = wf_diff_has_no_match(diff);
    size_t limit = no_match ? EXAMPLE_NAMES : MAX_LISTED;
    if (!no_match)
        wf_diff_print_grid(out, diff, scale, in_full);
    const struct wf_finding *findings = diff->findings;
    for (size_t verdict = 0; verdict < WF_VERDICT_COUNT; findings += diff->verdicts[verdict++]) {
        size_t count = diff->verdicts[verdict];
        if (verdict != WF_SAME && count > 0 &&
            !print_section(out, findings, count, in_full ? count : limit, scale))
            return false;
    }
    if (no_match)
        wf_buffer_add_text(out, "No tensor names match, so no values were compared.\n");
    return true;
}

/* The findings must be sorted by dtype. A single row would repeat the total, and is left out. */
static void print_by_dtype(struct wf_buffer *out, const struct wf_finding *findings, size_t count)
{
    if (compare_dtypes(&findings[0], &findings[count - 1]) == 0)
        return;
    wf_buffer_printf(out, "By dtype:\n  %9s %9s %9s %8s %13s\n", "rel_l2", "max_abs", "cosine",
                     "tensors", "values");
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct wf_distance total = {0};
        for (; end < count && compare_dtypes(&findings[first], &findings[end]) == 0; end++)
            wf_distance_add(&total, &findings[end].distance);
        struct wf_figures figures = wf_distance_figures(&total);
        wf_buffer_printf(out, "  %9.3g %9.3g %9.6f %8zu %13" PRIu64 "  ", figures.rel_l2,
                         figures.max_abs, figures.cosine, end - first, total.pairs + total.skipped);
        print_dtypes(out, findings[first].pair);
        print_nonfinite(out, &total);
        wf_buffer_add_char(out, '\n');
    }
    wf_buffer_add_char(out, '\n');
}

static void print_counts(struct wf_buffer *out, const struct wf_diff *diff)
{
    size_t foreign = wf_key_changes_count_foreign(&diff->keys);
    wf_buffer_printf(out, "Keys: %zu changed", diff->keys.count - foreign);
    if (foreign > 0)
        wf_buffer_printf(out, ", %zu that only one side can have", foreign);
    wf_buffer_printf(out, ". Tensors: %zu same", diff->verdicts[WF_SAME]);
    if (diff->tolerated > 0)
        wf_buffer_printf(out, " (%zu within the tolerance)", diff->tolerated);
    for (size_t verdict = WF_SAME + 1; verdict < WF_VERDICT_COUNT; verdict++)
        if (diff->verdicts[verdict] > 0)
            wf_buffer_printf(out, ", %zu %s", diff->verdicts[verdict], verdicts[verdict].words);
    wf_buffer_add_text(out, ".\n");
}

static void print_largest(struct wf_buffer *out, const struct wf_finding *largest)
{
    if (largest->distance.nonfinite > 0)
        wf_buffer_printf(out, "Largest change: %s, where NaN or infinity differs.\n",
                         largest->name);
    else if (largest->has_figures)
        wf_buffer_printf(out, "Largest change: %s, rel_l2 %.3g.\n", largest->name,
                         largest->figures.rel_l2);
}

/* Expects the findings sorted by change, and may leave them sorted by dtype. */
static void print_totals(struct wf_buffer *out, struct wf_diff *diff)
{
    struct wf_finding largest = {0};
    struct wf_distance total = {0};
    size_t measured = 0;
    for (const struct wf_finding *finding = diff->findings; finding < diff->findings + diff->count;
         finding++) {
        if (!counts_in_total(finding))
            continue;
        if (!largest.name && finding->verdict == WF_CHANGED)
            largest = *finding;
        wf_distance_add(&total, &finding->distance);
        measured++;
    }
    if (total.max_abs > 0 || total.nonfinite > 0) {
        qsort(diff->findings, diff->count, sizeof *diff->findings, order_by_dtypes);
        print_by_dtype(out, diff->findings, measured);
    }
    print_counts(out, diff);
    if (total.nonfinite > 0)
        wf_buffer_printf(out, "NaN or infinity differs in %" PRIu64 " of %" PRIu64 " values.\n",
                         total.nonfinite, total.pairs + total.skipped);
    if (total.max_abs > 0) {
        wf_buffer_printf(out, "Over all %" PRIu64 " %svalues: ", total.pairs,
                         total.skipped > 0 ? "finite " : "");
        print_figures(out, &total);
        wf_buffer_add_text(out, ".\n");
    }
    print_largest(out, &largest);
    for (unsigned s = 0; s < 2 && total.max_abs > 0; s++)
        if (diff->pairing.sides[s].model->warnings.is_rotated)
            wf_buffer_printf(out,
                             "%c's weights are in a rotated basis: these figures mean something "
                             "only if the other's are in the same one.\n",
                             "AB"[s]);
}

bool wf_diff_print_report(struct wf_diff *diff, bool in_full)
{
    qsort(diff->findings, diff->count, sizeof *diff->findings, order_by_change);
    struct wf_buffer out = {0};
    print_pairing(&out, diff);
    bool ok =
        wf_key_changes_print(&out, &diff->keys, in_full) && print_tensors(&out, diff, in_full);
    print_totals(&out, diff);
    ok = ok && wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}
