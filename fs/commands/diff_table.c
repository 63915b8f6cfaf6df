/* `weightfs diff --tsv`. Scripts read it, so columns are only ever added at the end. */
#include "core/model/derived.h"
#include "fs/commands/command.h"
#include "fs/commands/diff.h"
#include "fs/terminal/output.h"

#include <inttypes.h>

static const char *const statuses[WF_VERDICT_COUNT] = {
    [WF_SAME] = "same",     [WF_CHANGED] = "changed", [WF_OTHER_SHAPE] = "shape",
    [WF_ONLY_A] = "only_a", [WF_ONLY_B] = "only_b",   [WF_UNREAD] = "-",
};

static const char *dtype_of(const struct wf_tensor *tensor)
{
    return tensor ? tensor->dtype_name : "-";
}

static const char *stored_name_of(const struct wf_tensor *tensor)
{
    return tensor ? wf_tensor_as_stored(tensor)->name.shown : "-";
}

static void print_row(struct wf_buffer *out, const struct wf_finding *finding)
{
    const struct wf_figures *figures = &finding->figures;
    wf_buffer_printf(out, "%s\t%s\t%s\t%s", finding->name, statuses[finding->verdict],
                     dtype_of(finding->pair.a), dtype_of(finding->pair.b));
    if (finding->has_figures)
        wf_buffer_printf(out, "\t%.8e\t%.8e\t%.8e\t%.8e\t%" PRIu64, figures->max_abs, figures->rmse,
                         figures->rel_l2, figures->cosine, finding->distance.nonfinite);
    else
        wf_buffer_add_text(out, "\t-\t-\t-\t-\t-");
    wf_buffer_printf(out, "\t%s\t%s\n", stored_name_of(finding->pair.a),
                     stored_name_of(finding->pair.b));
}

bool wf_diff_print_table(const struct wf_diff *diff)
{
    struct wf_buffer out = {0};
    wf_buffer_add_text(&out, "name\tstatus\tdtype_a\tdtype_b\tmax_abs\trmse\trel_l2\tcosine"
                             "\tnonfinite\tstored_a\tstored_b\n");
    bool ok = true;
    for (size_t i = 0; ok && i < diff->count; i++) {
        print_row(&out, &diff->findings[i]);
        ok = wf_output_if_full(&out);
    }
    ok = ok && wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}
