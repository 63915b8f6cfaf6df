#include "fs/commands/diff.h"

#include "fs/command.h"
#include "fs/tree/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define VALUE_WIDTH 60
#define BAR_WIDTH 12
#define EXAMPLE_NAMES 3

static const struct {
    const char *status; /* in the table */
    const char *words;  /* in the report's total */
    const char *title;  /* of its section in the report */
} verdicts[WF_VERDICT_COUNT] = {
    [WF_SAME] = {"same", "same", NULL},
    [WF_CHANGED] = {"changed", "changed", "Changed tensors, largest change first"},
    [WF_OTHER_SHAPE] = {"shape", "of another shape", "Tensors of another shape"},
    [WF_ONLY_A] = {"only_a", "only in A", "Tensors only in A"},
    [WF_ONLY_B] = {"only_b", "only in B", "Tensors only in B"},
    [WF_UNREAD] = {"-", "unreadable", "Tensors that could not be read"},
};

static const struct wf_tensor *either(const struct wf_tensor_pair *pair)
{
    return pair->a ? pair->a : pair->b;
}

static bool finish(struct wf_buffer *out, bool ok)
{
    ok = ok && wf_output(out);
    wf_buffer_free(out);
    return ok;
}

bool wf_diff_has_no_match(const struct wf_diff *diff)
{
    size_t only_a = diff->verdicts[WF_ONLY_A];
    size_t only_b = diff->verdicts[WF_ONLY_B];
    return only_a > 0 && only_b > 0 && only_a + only_b == diff->pair_count;
}

bool wf_diff_print_table(const struct wf_diff *diff)
{
    struct wf_buffer out = {0};
    wf_buffer_add_text(&out, "name\tstatus\tdtype_a\tdtype_b\tmax_abs\trmse\trel_l2\tcosine\n");
    bool ok = true;
    for (size_t i = 0; ok && i < diff->pair_count; i++) {
        const struct wf_tensor_pair *pair = &diff->pairs[i];
        const struct wf_figures *figures = &pair->figures;
        wf_buffer_printf(&out, "%s\t%s\t%s\t%s", either(pair)->name.shown,
                         verdicts[pair->verdict].status, pair->a ? pair->a->dtype_name : "-",
                         pair->b ? pair->b->dtype_name : "-");
        if (pair->has_figures)
            wf_buffer_printf(&out, "\t%.8e\t%.8e\t%.8e\t%.8e\n", figures->max_abs, figures->rmse,
                             figures->rel_l2, figures->cosine);
        else
            wf_buffer_add_text(&out, "\t-\t-\t-\t-\n");
        ok = wf_output_if_full(&out);
    }
    return finish(&out, ok);
}

static void print_key(struct wf_buffer *out, char sign, const struct wf_key *key)
{
    if (!key)
        return;
    wf_buffer_printf(out, "  %c %s (", sign, key->name.shown);
    wf_print_type(out, &key->value);
    wf_buffer_add_text(out, "): ");
    wf_print_brief(out, &key->value, VALUE_WIDTH);
    wf_buffer_add_char(out, '\n');
}

static bool print_keys(struct wf_buffer *out, const struct wf_diff *diff)
{
    if (diff->changed_key_count == 0)
        return true;
    wf_buffer_add_text(out, "Changed keys (- in A, + in B):\n");
    for (size_t i = 0; i < diff->changed_key_count; i++) {
        print_key(out, '-', diff->changed_keys[i].a);
        print_key(out, '+', diff->changed_keys[i].b);
        if (!wf_output_if_full(out))
            return false;
    }
    wf_buffer_add_char(out, '\n');
    return true;
}

/* By verdict; among the changed, first what no figure shows (new NaNs), then by falling rel_l2. */
static int compare_pairs(const void *first, const void *second)
{
    const struct wf_tensor_pair *a = first;
    const struct wf_tensor_pair *b = second;
    if (a->verdict != b->verdict)
        return a->verdict < b->verdict ? -1 : 1;
    if (a->unmeasured != b->unmeasured)
        return a->unmeasured ? -1 : 1;
    if (a->figures.rel_l2 != b->figures.rel_l2)
        return a->figures.rel_l2 > b->figures.rel_l2 ? -1 : 1;
    return wf_name_compare(either(a)->name.shown, either(b)->name.shown);
}

/* The changed pair with the largest rel_l2 up to `limit`, or NULL. */
static const struct wf_tensor_pair *find_largest(const struct wf_diff *diff, double limit)
{
    const struct wf_tensor_pair *largest = NULL;
    for (const struct wf_tensor_pair *pair = diff->pairs; pair < diff->pairs + diff->pair_count;
         pair++)
        if (pair->verdict == WF_CHANGED && pair->figures.rel_l2 <= limit &&
            pair->figures.rel_l2 > (largest ? largest->figures.rel_l2 : 0))
            largest = pair;
    return largest;
}

static void print_change(struct wf_buffer *out, const struct wf_tensor_pair *pair, double full_bar)
{
    const struct wf_figures *figures = &pair->figures;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)ceil(BAR_WIDTH * fmin(figures->rel_l2 / full_bar, 1)));
    if (pair->has_figures)
        wf_buffer_printf(out, "  %9.3g %-*s %9.3g %9.6f", figures->rel_l2, BAR_WIDTH, bar,
                         figures->max_abs, figures->cosine);
    else
        wf_buffer_printf(out, "  %9s %-*s %9s %9s", "-", BAR_WIDTH, "", "-", "-");

    wf_buffer_printf(out, "  %s  %s", pair->a->name.shown, pair->a->dtype_name);
    if (strcmp(pair->a->dtype_name, pair->b->dtype_name) != 0)
        wf_buffer_printf(out, " -> %s", pair->b->dtype_name);
    if (pair->unmeasured)
        wf_buffer_add_text(out, pair->has_figures ? "  (NaN or infinity differs)"
                                                  : "  (no f32; compared as stored)");
    wf_buffer_add_char(out, '\n');
}

static void print_form(struct wf_buffer *out, const struct wf_tensor *tensor)
{
    wf_buffer_printf(out, "%s [", tensor->dtype_name);
    wf_print_shape(out, tensor, ", ");
    wf_buffer_add_char(out, ']');
}

static void print_uncompared(struct wf_buffer *out, const struct wf_tensor_pair *pair)
{
    wf_buffer_printf(out, "  %s  ", either(pair)->name.shown);
    print_form(out, either(pair));
    if (pair->verdict == WF_OTHER_SHAPE) {
        wf_buffer_add_text(out, " -> ");
        print_form(out, pair->b);
    }
    wf_buffer_add_char(out, '\n');
}

static bool print_section(struct wf_buffer *out, const struct wf_tensor_pair *pairs, size_t count,
                          size_t left_out, double full_bar)
{
    wf_buffer_printf(out, "%s:\n", verdicts[pairs->verdict].title);
    if (pairs->verdict == WF_CHANGED)
        wf_buffer_printf(out, "  %9s %*s %9s %9s\n", "rel_l2", BAR_WIDTH, "", "max_abs", "cosine");
    for (size_t i = 0; i < count; i++) {
        if (pairs->verdict == WF_CHANGED)
            print_change(out, &pairs[i], full_bar);
        else
            print_uncompared(out, &pairs[i]);
        if (!wf_output_if_full(out))
            return false;
    }
    if (left_out > 0)
        wf_buffer_printf(out, "  and %zu more\n", left_out);
    wf_buffer_add_char(out, '\n');
    return true;
}

/* The pairs are sorted. With no match, a few names show how the two models name their tensors. */
static bool print_tensors(struct wf_buffer *out, const struct wf_diff *diff)
{
    const struct wf_tensor_pair *largest = find_largest(diff, DBL_MAX);
    bool no_match = wf_diff_has_no_match(diff);
    const struct wf_tensor_pair *pairs = diff->pairs;
    for (size_t verdict = 0; verdict < WF_VERDICT_COUNT; pairs += diff->verdicts[verdict++]) {
        size_t count = diff->verdicts[verdict];
        size_t shown = no_match ? (size_t)wf_min(count, EXAMPLE_NAMES) : count;
        if (verdict != WF_SAME && count > 0 &&
            !print_section(out, pairs, shown, count - shown, largest ? largest->figures.rel_l2 : 1))
            return false;
    }
    if (no_match)
        wf_buffer_add_text(out, "No tensor names match, so no values were compared. "
                                "Tensors pair by name, and formats often name them differently.\n");
    return true;
}

static void print_total(struct wf_buffer *out, const struct wf_diff *diff)
{
    wf_buffer_printf(out, "Keys: %zu changed. Tensors: %zu same", diff->changed_key_count,
                     diff->verdicts[WF_SAME]);
    if (diff->tolerated > 0)
        wf_buffer_printf(out, " (%zu within the tolerance)", diff->tolerated);
    for (size_t verdict = WF_SAME + 1; verdict < WF_VERDICT_COUNT; verdict++)
        if (diff->verdicts[verdict] > 0)
            wf_buffer_printf(out, ", %zu %s", diff->verdicts[verdict], verdicts[verdict].words);
    wf_buffer_add_text(out, ".\n");

    struct wf_figures total = wf_distance_figures(&diff->total);
    if (diff->total.max_abs > 0)
        wf_buffer_printf(out,
                         "Over all %" PRIu64 " values: rel_l2 %.3g, max_abs %.3g, cosine %.6f.\n",
                         diff->total.pairs, total.rel_l2, total.max_abs, total.cosine);
    const struct wf_tensor_pair *largest = find_largest(diff, INFINITY);
    if (largest)
        wf_buffer_printf(out, "Largest change: %s, rel_l2 %.3g.\n", largest->a->name.shown,
                         largest->figures.rel_l2);
}

bool wf_diff_print_report(struct wf_diff *diff)
{
    qsort(diff->pairs, diff->pair_count, sizeof *diff->pairs, compare_pairs);
    struct wf_buffer out = {0};
    bool ok = print_keys(&out, diff) && print_tensors(&out, diff);
    print_total(&out, diff);
    return finish(&out, ok);
}
