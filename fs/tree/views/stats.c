/* views/stats.tsv and views/stats/<name>.txt. Numbers have fixed widths, so sizes need no pass. */
#include "core/analysis/statistics.h"
#include "core/model/print.h"
#include "fs/tree/kind.h"
#include "fs/tree/table.h"

#include <inttypes.h>
#include <math.h>

/* No statistic of f32 values, not even the smallest mean, has an exponent of three digits. */
#define FIGURE_WIDTH ((int)sizeof "-1.23456789e+00" - 1)
#define FIGURES 4
#define COUNTS 3
#define BAR_WIDTH 40

struct state {
    struct wf_table_state rows; /* its results are the statistics */
    struct wf_results histograms;
};

static struct wf_pass *plan_statistics(const struct wf_tensor *tensor, const void *earlier)
{
    (void)earlier;
    return wf_statistics_pass(tensor);
}

static void conclude_statistics(const struct wf_pass *pass, struct wf_buffer *result)
{
    struct wf_statistics statistics = wf_statistics_result(pass);
    wf_buffer_add(result, &statistics, sizeof statistics);
}

/* The statistics exist, because read_page reads them before the histogram. */
static struct wf_pass *plan_histogram(const struct wf_tensor *tensor, const void *statistics)
{
    return wf_histogram_pass(tensor, statistics);
}

static void conclude_histogram(const struct wf_pass *pass, struct wf_buffer *result)
{
    struct wf_histogram histogram = wf_histogram_result(pass);
    wf_buffer_add(result, &histogram, sizeof histogram);
}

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

/* Prints the seven statistics, each after its label. */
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

static uint64_t row_bytes(const struct wf_file *file, uint32_t item)
{
    const struct wf_tensor *tensor = file->model->tensors[item];
    if (tensor->unreadable || tensor->oversized || !tensor->has_f32)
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

static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    static const struct wf_table table = {
        .header = "name\tmin\tmax\tmean\tstd\tnan\tinf\tzeros\n",
        .row_bytes = row_bytes,
        .print = print_row,
        .analysis = {plan_statistics, conclude_statistics, sizeof(struct wf_statistics),
                     .most_spare = WF_MAX_SPARE_ROWS},
    };
    static const struct wf_analysis histograms = {plan_histogram, conclude_histogram,
                                                  .most_spare = 1024};
    (void)error;
    wf_table_open(file, &table);
    struct state *state = file->state;
    wf_results_init(&state->histograms, file->model, &file->common->passes, &histograms);
    state->histograms.earlier = &state->rows.results;
    return true;
}

static void close_state(void *state)
{
    wf_results_destroy(&((struct state *)state)->histograms);
    wf_table_close(state);
}

static const struct wf_state shared_state = {sizeof(struct state), open_state, close_state};

const struct wf_kind wf_kind_stats_table = {
    .name = "stats.tsv",
    .state = &shared_state,
    .cost = WF_COST_ROWS,
    .size = wf_table_size,
    .read = wf_table_read,
    .leave = wf_table_leave,
};

/* Prints the part of a tensor's page that precedes the histogram. */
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

static bool size_page(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    const struct wf_tensor *tensor = wf_file_tensor(file);
    struct wf_buffer heading = {0};
    print_heading(&heading, tensor, &(struct wf_statistics){0});
    if (!wf_rendered_bytes(&heading, bytes, error))
        return false;
    *bytes += WF_HISTOGRAM_BINS * bin_bytes(tensor);
    return true;
}

static bool read_page(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    struct state *state = file->state;
    struct wf_statistics statistics;
    struct wf_histogram histogram;
    const struct wf_cancel *cancel = read->decoder->cancel;
    if (!wf_results_read(&state->rows.results, file->item, 0, sizeof statistics, &statistics,
                         cancel, error) ||
        !wf_results_read(&state->histograms, file->item, 0, sizeof histogram, &histogram, cancel,
                         error))
        return false;

    struct wf_buffer text = {0};
    print_heading(&text, wf_file_tensor(file), &statistics);
    print_bins(&text, wf_file_tensor(file), &statistics, &histogram);
    return wf_read_take_rendered(read, &text, error);
}

static const struct wf_kind page = {
    .name = ".txt",
    .each = WF_EACH_TENSOR,
    .state = &shared_state,
    .exists = wf_file_has_f32,
    .cost = WF_COST_PASS,
    .size = size_page,
    .read = read_page,
    .check = wf_file_check_pass,
};

const struct wf_kind wf_kind_stats = WF_DIRECTORY("stats", &page);
