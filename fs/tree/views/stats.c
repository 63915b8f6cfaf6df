/* views/stats.tsv and views/stats/<name>.txt. Numbers have fixed widths, so sizes need no pass. */
#include "core/analysis/statistics.h"
#include "fs/tree/print.h"
#include "fs/tree/rows.h"

#include <inttypes.h>
#include <math.h>

/* No figure of floats, not even the least mean, has an exponent of three digits. */
#define FIGURE_WIDTH ((int)sizeof "-1.23456789e+00" - 1)
#define FIGURES 4
#define COUNTS 3
#define BAR_WIDTH 40

static struct wf_pass *plan_statistics(const struct wf_tree *tree, uint32_t item)
{
    return wf_statistics_pass(tree->model->tensors[item]);
}

static void conclude_statistics(const struct wf_pass *pass, struct wf_buffer *result)
{
    struct wf_statistics statistics = wf_statistics_result(pass);
    wf_buffer_add(result, &statistics, sizeof statistics);
}

static const struct wf_analysis statistics_analysis = {
    .plan = plan_statistics,
    .conclude = conclude_statistics,
    .remembered_bytes = sizeof(struct wf_statistics),
    .most_spare = WF_MOST_SPARE_ROWS,
};

/* A reader of the histogram has read the statistics first. */
static struct wf_pass *plan_histogram(const struct wf_tree *tree, uint32_t item)
{
    return wf_histogram_pass(
        tree->model->tensors[item],
        wf_results_recall(&tree->views->statistics, &statistics_analysis, item));
}

static void conclude_histogram(const struct wf_pass *pass, struct wf_buffer *result)
{
    struct wf_histogram histogram = wf_histogram_result(pass);
    wf_buffer_add(result, &histogram, sizeof histogram);
}

static const struct wf_analysis histogram_analysis = {
    .plan = plan_histogram,
    .conclude = conclude_histogram,
    .most_spare = 1024,
};

static int count_width(const struct wf_tensor *tensor)
{
    int digits = 1;
    for (uint64_t rest = tensor->elements; rest >= 10; rest /= 10)
        digits++;
    return digits;
}

static void print_figure(struct wf_buffer *out, double figure)
{
    wf_buffer_printf(out, "%*.8e", FIGURE_WIDTH, isnan(figure) ? NAN : figure); /* never -nan */
}

/* The seven numbers, each after its label. */
static void print_statistics(struct wf_buffer *out, const struct wf_statistics *statistics,
                             const char *const labels[FIGURES + COUNTS], int width)
{
    double figures[FIGURES] = {statistics->min, statistics->max, statistics->mean, statistics->std};
    uint64_t counts[COUNTS] = {statistics->nans, statistics->infinities, statistics->zeros};
    for (size_t i = 0; i < FIGURES; i++) {
        wf_buffer_add_text(out, labels[i]);
        print_figure(out, figures[i]);
    }
    for (size_t i = 0; i < COUNTS; i++)
        wf_buffer_printf(out, "%s%*" PRIu64, labels[FIGURES + i], width, counts[i]);
    wf_buffer_add_char(out, '\n');
}

static uint64_t row_bytes(const struct wf_tree *tree, uint32_t item)
{
    const struct wf_tensor *tensor = tree->model->tensors[item];
    if (tensor->unreadable || !tensor->has_f32)
        return 0;
    int numbers = FIGURES * (1 + FIGURE_WIDTH) + COUNTS * (1 + count_width(tensor));
    return strlen(tensor->name.shown) + (size_t)numbers + 1;
}

static void print_row(struct wf_buffer *out, const struct wf_tensor *tensor, const void *result)
{
    static const char *const tabs[] = {"\t", "\t", "\t", "\t", "\t", "\t", "\t"};
    wf_buffer_add_text(out, tensor->name.shown);
    print_statistics(out, result, tabs, count_width(tensor));
}

static struct wf_rows rows_of(struct wf_views *views)
{
    return (struct wf_rows){
        .header = "name\tmin\tmax\tmean\tstd\tnan\tinf\tzeros\n",
        .row_bytes = row_bytes,
        .print = print_row,
        .analysis = &statistics_analysis,
        .results = &views->statistics,
        .parts = &views->statistics_rows,
    };
}

static bool size_table(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    (void)item;
    struct wf_rows rows = rows_of(tree->views);
    return wf_rows_size(tree, &rows, bytes, error);
}

static bool read_table(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                       struct wf_error *error)
{
    (void)item;
    struct wf_rows rows = rows_of(tree->views);
    return wf_rows_read(tree, &rows, read, error);
}

static void leave_table(struct wf_tree *tree)
{
    wf_results_cancel_prepared(&tree->views->statistics);
}

const struct wf_kind wf_kind_stats_table = {
    .name = "stats.tsv",
    .cost = WF_COST_ROWS,
    .size = size_table,
    .read = read_table,
    .leave = leave_table,
};

/* All of a page up to the bins. */
static void print_heading(struct wf_buffer *out, const struct wf_tensor *tensor,
                          const struct wf_statistics *statistics)
{
    static const char *const labels[] = {
        "\nmin:   ", "\nmax:   ", "\nmean:  ", "\nstd:   ", "\nnan:   ", "\ninf:   ", "\nzeros: "};
    wf_buffer_printf(out, "name:  %s\ndtype: %s\nshape: ", tensor->name.shown, tensor->dtype_name);
    wf_print_shape(out, tensor, " ");
    print_statistics(out, statistics, labels,
                     (int)wf_max(FIGURE_WIDTH, (size_t)count_width(tensor)));
    wf_buffer_printf(out, "\n%*s  values\n", FIGURE_WIDTH, "from");
}

static uint64_t bin_bytes(const struct wf_tensor *tensor)
{
    return FIGURE_WIDTH + strlen("  ") + BAR_WIDTH + strlen(" \n") + (size_t)count_width(tensor);
}

/* A dot marks a bin with too few values for a bar, since those are the outliers. */
static void print_bins(struct wf_buffer *out, const struct wf_tensor *tensor,
                       const struct wf_statistics *statistics, const struct wf_histogram *histogram)
{
    uint64_t fullest = 1;
    for (unsigned bin = 0; bin < WF_HISTOGRAM_BINS; bin++)
        fullest = wf_max(fullest, histogram->counts[bin]);

    for (unsigned bin = 0; bin < WF_HISTOGRAM_BINS; bin++) {
        uint64_t count = histogram->counts[bin];
        char bar[BAR_WIDTH + 1] = {count > 0 ? '.' : '\0'};
        memset(bar, '#', (size_t)(count * BAR_WIDTH / fullest));
        print_figure(out, wf_histogram_edge(statistics, bin));
        wf_buffer_printf(out, "  %-*s %*" PRIu64 "\n", BAR_WIDTH, bar, count_width(tensor), count);
    }
}

static bool size_page(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    const struct wf_tensor *tensor = tree->model->tensors[item];
    struct wf_buffer heading = {0};
    print_heading(&heading, tensor, &(struct wf_statistics){0});
    if (!wf_rendered_bytes(&heading, bytes, error))
        return false;
    *bytes += WF_HISTOGRAM_BINS * bin_bytes(tensor);
    return true;
}

static bool read_page(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                      struct wf_error *error)
{
    struct wf_statistics statistics;
    struct wf_histogram histogram;
    struct wf_read first = {0, sizeof statistics, (char *)&statistics, read->cancel};
    struct wf_read second = {0, sizeof histogram, (char *)&histogram, read->cancel};
    if (!wf_results_read(&tree->views->statistics, &statistics_analysis, item, &first, error) ||
        !wf_results_read(&tree->views->histograms, &histogram_analysis, item, &second, error))
        return false;

    struct wf_buffer text = {0};
    print_heading(&text, tree->model->tensors[item], &statistics);
    print_bins(&text, tree->model->tensors[item], &statistics, &histogram);
    struct wf_read rest = *read;
    return wf_read_take_rendered(&rest, &text, error);
}

static const struct wf_kind page = {
    .name = ".txt",
    .each = WF_EACH_TENSOR,
    .exists = wf_item_has_f32,
    .cost = WF_COST_PASS,
    .size = size_page,
    .read = read_page,
    .check = wf_check_f32_item,
};

const struct wf_kind wf_kind_stats = {
    .name = "stats",
    .children = (const struct wf_kind *const[]){&page, NULL},
};
