/* The report of `weightfs diff` on several B: a row for each, and what the figures leave out. */
#include "core/base/escape.h"
#include "fs/commands/diff_report.h"
#include "fs/terminal/output.h"

#include <inttypes.h>

#define MAX_NAME_WIDTH 48

/* NULL if no weight differs. */
static const struct wf_finding *find_worst(const struct wf_comparison *comparison)
{
    const struct wf_finding *worst = NULL;
    const struct wf_finding *end = comparison->findings + comparison->count;
    for (const struct wf_finding *each = comparison->findings; each < end; each++)
        if (wf_is_in_overall(each) &&
            (each->distance.max_abs > 0 || each->distance.nonfinite > 0) &&
            (!worst || wf_diff_rank(each, worst) < 0))
            worst = each;
    return worst;
}

static void print_operand(struct wf_buffer *out, const struct wf_operand *operand, size_t width)
{
    size_t start = out->bytes;
    wf_escape_line(out, wf_str_of(operand->name));
    wf_buffer_printf(out, "%*s %13" PRIu64 " %6.2f",
                     (int)(width - wf_min(out->bytes - start, width)), "", operand->totals.bytes,
                     wf_bits_per_weight(operand->totals));
}

static void print_row(struct wf_buffer *out, const struct wf_diff *diff,
                      const struct wf_comparison *comparison, size_t width)
{
    struct wf_figures figures = wf_overall_figures(comparison);
    print_operand(out, &comparison->b, width);
    wf_buffer_printf(out, " %9.3g", figures.rel_l2);
    if (diff->imatrix)
        wf_buffer_printf(out, " %11.3g", figures.weighted_l2);
    wf_buffer_printf(out, " %9.3g %9.6f  %-9s  ", figures.max_abs, figures.cosine,
                     wf_verdict_name(comparison->verdict));
    const struct wf_finding *worst = find_worst(comparison);
    if (!worst)
        wf_buffer_add_text(out, "-\n");
    else if (worst->distance.nonfinite > 0)
        wf_buffer_printf(out, "%s (NaN or infinity)\n", wf_finding_name(worst));
    else
        wf_buffer_printf(out, "%s (%.3g)\n", wf_finding_name(worst),
                         worst->distance.is_weighted ? worst->figures.weighted_l2
                                                     : worst->figures.rel_l2);
}

static void begin_remark(struct wf_buffer *out, const struct wf_comparison *comparison)
{
    wf_escape_line(out, wf_str_of(comparison->b.name));
    wf_buffer_add_text(out, ": ");
}

static void print_remarks(struct wf_buffer *out, const struct wf_comparison *comparison)
{
    struct wf_name_list names = {0};
    WF_EACH_CHANGE(change, &comparison->settings)
        if (change->counts)
            wf_name_list_add(&names, wf_change_name(change)->shown);
    if (names.count > 0) {
        begin_remark(out, comparison);
        wf_buffer_printf(out, "settings differ: %s.\n", names.text);
    }
    for (struct wf_str rest = {comparison->caveats.data, comparison->caveats.bytes};
         rest.bytes > 0;) {
        struct wf_str line = wf_str_take_until(&rest, '\n');
        begin_remark(out, comparison);
        wf_buffer_printf(out, "%.*s\n", (int)line.bytes, line.data);
    }
    size_t left_out = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct wf_finding *finding = &comparison->findings[i];
        left_out +=
            finding->status != WF_SAME && !finding->pair.is_exempt && !wf_is_in_overall(finding);
    }
    if (left_out > 0) {
        begin_remark(out, comparison);
        wf_buffer_printf(
            out, "the figures leave out tensors that differ (%zu); --all lists them.\n", left_out);
    }
}

bool wf_diff_print_overview(const struct wf_diff *diff)
{
    size_t width = wf_max(strlen(diff->a.name), strlen("model"));
    for (size_t i = 0; i < diff->count; i++)
        width = wf_max(width, strlen(diff->comparisons[i].b.name));
    width = wf_min(width, MAX_NAME_WIDTH);

    struct wf_buffer out = {0};
    wf_buffer_printf(&out, "%-*s %13s %6s %9s%s %9s %9s  %-9s  worst tensor\n", (int)width, "model",
                     "bytes", "bits", "rel_l2", diff->imatrix ? " weighted_l2" : "", "max_abs",
                     "cosine", "verdict");
    print_operand(&out, &diff->a, width);
    wf_buffer_add_char(&out, '\n');
    for (size_t i = 0; i < diff->count; i++)
        print_row(&out, diff, &diff->comparisons[i], width);
    for (size_t i = 0; i < diff->count; i++)
        print_remarks(&out, &diff->comparisons[i]);
    bool ok = wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}
