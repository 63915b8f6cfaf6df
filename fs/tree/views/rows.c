/*
 * views/rows/<name>.tsv has figures for each row, which is a run along the last axis. Numbers have
 * fixed widths, so where a line starts depends on the tokens alone, and a read computes only its
 * own lines.
 */
#include "core/base/decimal.h"
#include "core/dtypes/sums.h"
#include "fs/tree/kind.h"
#include "fs/tree/tokens.h"

#include <math.h>

#define HEADER "row\tl2\tmax_abs\tnonfinite\ttoken\n"
#define COLUMNS 5
#define MAX_DIGITS 20
#define MAX_NUMBER_BYTES (2 * MAX_DIGITS + 2 * WF_FIGURE_BYTES + COLUMNS)
/* With more rows, the size might not fit an off_t. */
#define MAX_ROWS ((uint64_t)INT64_MAX / (2 * MAX_NUMBER_BYTES))

/* add_values needs one float before the values. This many keep them aligned. */
#define LEAD_ELEMENTS 16

struct state {
    struct wf_tokens *_Atomic tokens; /* loaded when first needed; threads may race for it */
};

struct table {
    const struct wf_tensor *tensor;
    uint64_t rows, row_elements;
    size_t row_digits, count_digits;
    const struct wf_tokens *tokens;
};

static bool count_rows(const struct wf_tensor *tensor, uint64_t *rows)
{
    *rows = 1;
    for (uint32_t i = 0; i + 1 < tensor->rank; i++)
        if (!wf_multiply(*rows, tensor->shape[i], rows))
            return false;
    return *rows <= MAX_ROWS;
}

static bool exists(const struct wf_file *file)
{
    const struct wf_tensor *tensor = wf_file_tensor(file);
    return tensor->has_f32 && tensor->rank >= 2 && count_rows(tensor, &(uint64_t){0});
}

static size_t count_digits(uint64_t number)
{
    size_t digits = 1;
    for (; number >= 10; number /= 10)
        digits++;
    return digits;
}

static bool size_waits(const struct wf_file *file)
{
    const struct state *state = file->state;
    return !state->tokens && wf_tokens_may_label(wf_file_tensor(file)) &&
           wf_tokens_need_file(file->model);
}

static bool find_tokens(const struct wf_file *file, struct table *table, struct wf_error *error)
{
    struct state *state = file->state;
    if (!state->tokens) {
        if (file->is_listed)
            return wf_fail_errno(error, EAGAIN, "the size is not known yet");
        struct wf_tokens *tokens = wf_tokens_load(file->model, error);
        if (!tokens)
            return false;
        if (!atomic_compare_exchange_strong(&state->tokens, &(struct wf_tokens *){NULL}, tokens))
            wf_tokens_free(tokens);
    }
    /* A tensor with far fewer rows, such as a draft model's head, has another vocabulary. */
    const struct wf_tokens *tokens = state->tokens;
    if (table->rows >= tokens->count / 2)
        table->tokens = tokens;
    return true;
}

static bool find_table(const struct wf_file *file, struct table *table, struct wf_error *error)
{
    static const struct wf_tokens none;
    const struct wf_tensor *tensor = wf_file_tensor(file);
    *table =
        (struct table){tensor, .row_elements = tensor->shape[tensor->rank - 1], .tokens = &none};
    count_rows(tensor, &table->rows);
    table->row_digits = count_digits(wf_max(table->rows, 1) - 1);
    table->count_digits = count_digits(table->row_elements);
    return !wf_tokens_may_label(tensor) || find_tokens(file, table, error);
}

/* Returns the offset of a row's line, counted from the end of the header. */
static uint64_t line_start(const struct table *table, uint64_t row)
{
    uint64_t fixed_bytes = table->row_digits + table->count_digits + 2 * (size_t)WF_FIGURE_BYTES;
    return row * (fixed_bytes + COLUMNS) + wf_tokens_bytes(table->tokens, row);
}

static uint64_t row_at(const struct table *table, uint64_t offset)
{
    uint64_t low = 0;
    for (uint64_t high = table->rows; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        if (line_start(table, middle) <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    struct table table;
    if (!find_table(file, &table, error))
        return false;
    *bytes = strlen(HEADER) + line_start(&table, table.rows);
    return true;
}

struct figures {
    double squares;
    float max_abs;
    uint64_t nonfinite;
};

/* This may overwrite the values, and it overwrites the float before them. */
static void add_values(struct figures *figures, enum wf_simd simd, float *values, size_t count)
{
    values[-1] = 0; /* The kernel squares the distances from its first value. */
    struct wf_value_sums sums = wf_sum_values(simd, values - 1, count + 1);
    if (!isfinite(sums.squares)) {
        for (size_t i = 0; i < count; i++) {
            if (!isfinite(values[i])) {
                values[i] = 0;
                figures->nonfinite++;
            }
        }
        sums = wf_sum_values(simd, values - 1, count + 1);
    }
    figures->squares += sums.squares;
    figures->max_abs = fmaxf(figures->max_abs, fmaxf(fabsf(sums.min), fabsf(sums.max)));
}

/* The rows that one read needs. They are scanned on the pool, so `-o threads=` bounds the work. */
struct scan {
    struct wf_pass pass;
    const struct wf_tensor *tensor;
    uint64_t first_row, row_elements;
    struct figures figures[];
};

/* It decodes whole rows, or fixed parts of one, so the figures do not depend on the read's range.
 */
static bool scan_rows(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct scan *scan = (struct scan *)pass;
    _Alignas(64) float room[LEAD_ELEMENTS + WF_PIECE_ELEMENTS];
    float *values = room + LEAD_ELEMENTS;
    uint64_t first = (scan->first_row + piece->first) * scan->row_elements;
    for (uint64_t done = 0; done < scan->row_elements; done += WF_PIECE_ELEMENTS) {
        size_t width = (size_t)wf_min(scan->row_elements - done, WF_PIECE_ELEMENTS);
        if (!wf_tensor_read_f32(piece->decoder, scan->tensor, first + done, piece->count * width,
                                values, error))
            return false;
        for (size_t i = 0; i < piece->count; i++)
            add_values(&scan->figures[piece->first + i], piece->decoder->simd, values + i * width,
                       width);
    }
    return true;
}

static struct scan *new_scan(const struct table *table, uint64_t first_row, size_t rows)
{
    struct scan *scan = wf_pass_new(&(struct wf_pass_plan){
        .visit = scan_rows,
        .units = rows,
        .piece_units = (size_t)wf_max(WF_PIECE_ELEMENTS / wf_max(table->row_elements, 1), 1),
        .grain = rows, /* With one lane, the tensor is read in order. */
        .state_bytes = sizeof *scan + rows * sizeof *scan->figures,
    });
    if (scan) {
        scan->tensor = table->tensor;
        scan->first_row = first_row;
        scan->row_elements = table->row_elements;
    }
    return scan;
}

/* These two write a cell and its tab, and return where the next one starts. */
static char *put_count(char *out, uint64_t number, size_t digits)
{
    memset(out, ' ', digits);
    char *digit = out + digits;
    *digit = '\t';
    do
        *--digit = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return out + digits + 1;
}

static char *put_figure(char *out, double figure)
{
    wf_format_figure(out, figure);
    out[WF_FIGURE_BYTES] = '\t';
    return out + WF_FIGURE_BYTES + 1;
}

static void take_line(struct wf_read *read, const struct table *table, uint64_t row,
                      const struct figures *figures)
{
    bool has_none = figures->nonfinite > 0 && figures->nonfinite == table->row_elements;
    char numbers[MAX_NUMBER_BYTES];
    char *end = put_count(numbers, row, table->row_digits);
    end = put_figure(end, has_none ? NAN : sqrt(figures->squares));
    end = put_figure(end, has_none ? NAN : figures->max_abs);
    end = put_count(end, figures->nonfinite, table->count_digits);
    struct wf_str token = wf_tokens_cell(table->tokens, row);
    wf_read_take_from(read, numbers, (size_t)(end - numbers));
    wf_read_take_from(read, token.data, token.bytes);
    wf_read_take_from(read, "\n", 1);
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    struct wf_read rest = *read;
    struct table table;
    wf_read_take_from(&rest, HEADER, strlen(HEADER));
    if (rest.bytes == 0)
        return true;
    if (!find_table(file, &table, error))
        return false;
    uint64_t row = row_at(&table, rest.offset);
    uint64_t last = row_at(&table, rest.offset + rest.bytes - 1);
    rest.offset -= line_start(&table, row);

    struct scan *scan = new_scan(&table, row, (size_t)(last - row + 1));
    struct wf_pass *pass = (struct wf_pass *)scan;
    bool ok = wf_pass_start(&file->common->passes, pass, error) &&
              wf_pass_wait(pass, read->decoder->cancel, error);
    for (uint64_t i = 0; ok && row + i <= last; i++)
        take_line(&rest, &table, row + i, &scan->figures[i]);
    wf_pass_free(pass);
    return ok;
}

static void close_state(void *state)
{
    wf_tokens_free(((struct state *)state)->tokens);
}

static const struct wf_state table_state = {sizeof(struct state), NULL, close_state};

static const struct wf_kind table_kind = {
    .name = ".tsv",
    .each = WF_EACH_TENSOR,
    .state = &table_state,
    .exists = exists,
    .cost = WF_COST_ROWS,
    .size = size,
    .size_waits = size_waits,
    .read = read_range,
    .check = wf_file_check_pass,
};

const struct wf_kind wf_kind_rows = {
    .name = "rows",
    .children = (const struct wf_kind *const[]){&table_kind, NULL},
};
