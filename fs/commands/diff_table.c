/* `weightfs diff --tsv`. Scripts read it, so columns are only ever added at the end. */
#include "core/model/derived.h"
#include "fs/commands/diff_report.h"
#include "fs/terminal/output.h"

#include <inttypes.h>

static const char *dtype_of(const struct wf_tensor *tensor)
{
    return tensor ? tensor->dtype_name : "-";
}

static const char *stored_name_of(const struct wf_tensor *tensor)
{
    return tensor ? wf_tensor_as_stored(tensor)->name.shown : "-";
}

/* printf writes a NaN with its sign, which not every reader takes for a number. */
static void print_figure(struct wf_buffer *out, double figure)
{
    if (isnan(figure))
        wf_buffer_add_text(out, "\tnan");
    else
        wf_buffer_printf(out, "\t%.8e", figure);
}

static void print_row(struct wf_buffer *out, const struct wf_finding *finding)
{
    const struct wf_figures *figures = &finding->figures;
    const char *status = wf_status_name(finding->status);
    wf_buffer_printf(out, "%s\t%s\t%s\t%s", wf_finding_name(finding), status ? status : "-",
                     dtype_of(finding->pair.a), dtype_of(finding->pair.b));
    print_figure(out, figures->max_abs);
    print_figure(out, figures->rmse);
    print_figure(out, figures->rel_l2);
    print_figure(out, figures->cosine);
    if (finding->has_figures)
        wf_buffer_printf(out, "\t%" PRIu64, finding->distance.nonfinite);
    else
        print_figure(out, NAN);
    wf_buffer_printf(out, "\t%s\t%s", stored_name_of(finding->pair.a),
                     stored_name_of(finding->pair.b));
    print_figure(out, figures->weighted_l2);
    wf_buffer_add_char(out, '\n');
}

bool wf_diff_print_table(const struct wf_comparison *comparison)
{
    struct wf_buffer out = {0};
    wf_buffer_add_text(&out, "name\tstatus\tdtype_a\tdtype_b\tmax_abs\trmse\trel_l2\tcosine"
                             "\tnonfinite\tstored_a\tstored_b\tweighted_l2\n");
    bool ok = true;
    for (size_t i = 0; ok && i < comparison->count; i++) {
        print_row(&out, &comparison->findings[i]);
        ok = wf_output_if_full(&out);
    }
    ok = ok && wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}
