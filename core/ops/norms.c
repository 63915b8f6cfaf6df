#include "core/ops/norms.h"

#include "core/dtypes/sums.h"
#include "core/ops/figures.h"

#include <math.h>
#include <stdlib.h>

/* A row's squares are added in pieces of this size, however it is read. */
#define PIECE_ELEMENTS 16384

/* Up to this many of a row are read at once. An earlier DoRA beneath this one then gets whole rows.
 */
#define READ_ELEMENTS (64 * PIECE_ELEMENTS)
#define MAGNITUDES_AT_ONCE 256

static float factor_of(float magnitude, double squares)
{
    return magnitude / (float)sqrt(squares);
}

/* The compiler chooses which of two NaNs a product keeps, so every NaN becomes the same one. */
static float times(float value, float factor)
{
    float product = value * factor;
    return isnan(product) ? NAN : product;
}

static double add_squares(enum wf_simd simd, double squares, const float *values, size_t count)
{
    for (size_t done = 0; done < count; done += PIECE_ELEMENTS) {
        size_t taken = (size_t)wf_min(count - done, PIECE_ELEMENTS);
        squares += wf_sum_pairs(simd, values + done, values + done, taken).a_squares;
    }
    return squares;
}

/* The figure of a row is the sum of its squares. The hint is its values, or NULL. */
static bool square_row(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       uint64_t row, const void *hint, void *figure, struct wf_error *error)
{
    uint64_t columns = tensor->elements / tensor->inputs[1]->elements;
    double *squares = figure;
    *squares = add_squares(decoder->simd, 0, hint, hint ? (size_t)columns : 0);
    if (hint)
        return true;
    float *values = malloc((size_t)wf_min(columns, READ_ELEMENTS) * sizeof *values);
    bool ok = values || wf_fail_memory(error);
    for (uint64_t done = 0; ok && done < columns; done += READ_ELEMENTS) {
        size_t count = (size_t)wf_min(columns - done, READ_ELEMENTS);
        ok = wf_input_read_f32(decoder, tensor->inputs[0], row * columns + done, count, values,
                               error);
        *squares = add_squares(decoder->simd, *squares, values, ok ? count : 0);
    }
    free(values);
    return ok;
}

struct norms {
    struct wf_figures *figures;
    uint64_t columns;
};

static const struct norms *norms_of(const struct wf_tensor *tensor)
{
    return tensor->op_data;
}

static bool read_by_row(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct wf_tensor *base = tensor->inputs[0];
    const struct wf_tensor *magnitude = tensor->inputs[1];
    if (!wf_input_read_f32(decoder, base, first, count, out, error))
        return false;

    uint64_t columns = tensor->elements / magnitude->elements;
    float magnitudes[MAGNITUDES_AT_ONCE];
    for (size_t i = 0, taken; count > 0; i++, first += taken, count -= taken, out += taken) {
        uint64_t row = first / columns;
        taken = (size_t)wf_min(count, columns - first % columns);
        size_t wanted = (size_t)wf_min(magnitude->elements - row, MAGNITUDES_AT_ONCE);
        const double *squares = wf_figure_get(decoder, tensor, norms_of(tensor)->figures, row,
                                              taken == columns ? out : NULL, error);
        if (!squares || (i % MAGNITUDES_AT_ONCE == 0 &&
                         !wf_input_read_f32(decoder, magnitude, row, wanted, magnitudes, error)))
            return false;
        float factor = factor_of(magnitudes[i % MAGNITUDES_AT_ONCE], *squares);
        for (size_t j = 0; j < taken; j++)
            out[j] = times(out[j], factor);
    }
    return true;
}

static bool square_columns(const struct wf_decoder *decoder, const struct wf_tensor *base,
                           size_t columns, double *squares, struct wf_error *error)
{
    float piece[PIECE_ELEMENTS];
    size_t column = 0;
    for (uint64_t done = 0; done < base->elements; done += PIECE_ELEMENTS) {
        size_t count = (size_t)wf_min(base->elements - done, PIECE_ELEMENTS);
        if (!wf_cancel_check(decoder->cancel, error) ||
            !wf_input_read_f32(decoder, base, done, count, piece, error))
            return false;
        for (size_t i = 0; i < count; i++, column = column + 1 < columns ? column + 1 : 0)
            squares[column] += (double)piece[i] * piece[i];
    }
    return true;
}

/* The factors of all columns are one figure, since they take a pass over the whole tensor. */
static bool find_factors(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t index, const void *hint, void *figure, struct wf_error *error)
{
    (void)index, (void)hint;
    const struct wf_tensor *const *inputs = tensor->inputs;
    size_t columns = (size_t)norms_of(tensor)->columns;
    size_t count = (size_t)inputs[1]->elements;
    size_t group = columns / count;
    float *factors = figure;
    double *squares = calloc(columns, sizeof *squares);
    bool ok = squares ? wf_input_read_f32(decoder, inputs[1], 0, count, factors, error) &&
                            square_columns(decoder, inputs[0], columns, squares, error)
                      : wf_fail_memory(error);
    for (size_t i = count; ok && i-- > 0;) { /* backwards, as the factors replace the magnitudes */
        double sum = 0;
        for (size_t j = 0; j < group; j++)
            sum += squares[i * group + j];
        float factor = factor_of(factors[i], sum);
        for (size_t j = 0; j < group; j++)
            factors[i * group + j] = factor;
    }
    free(squares);
    return ok;
}

static bool read_by_column(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                           uint64_t first, size_t count, float *out, struct wf_error *error)
{
    size_t columns = (size_t)norms_of(tensor)->columns;
    const float *factors =
        wf_figure_get(decoder, tensor, norms_of(tensor)->figures, 0, NULL, error);
    if (!factors || !wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error))
        return false;
    size_t column = (size_t)(first % columns);
    for (size_t i = 0; i < count; i++, column = column + 1 < columns ? column + 1 : 0)
        out[i] = times(out[i], factors[column]);
    return true;
}

/* `columns` is 0 if the magnitudes are those of rows. */
static struct wf_tensor *new_rescaled(struct wf_model *model, const struct wf_tensor *base,
                                      const struct wf_tensor *magnitude, uint64_t columns,
                                      struct wf_error *error)
{
    static const struct wf_op ops[] = {
        {.read_raw = wf_computed_read_raw, .read_f32 = read_by_row},
        {.read_raw = wf_computed_read_raw, .read_f32 = read_by_column},
    };
    const struct wf_tensor *inputs[] = {base, magnitude};
    struct norms norms = {
        columns ? wf_figures_new(model, 1, (size_t)columns * sizeof(float), find_factors, error)
                : wf_figures_new(model, magnitude->elements, sizeof(double), square_row, error),
        columns};
    return norms.figures ? wf_computed_new(model, base, &ops[columns > 0], &norms, sizeof norms,
                                           inputs, WF_COUNT(inputs), error)
                         : NULL;
}

struct wf_tensor *wf_set_norms(struct wf_model *model, const struct wf_tensor *base,
                               const struct wf_tensor *magnitude, bool by_column,
                               struct wf_error *error)
{
    return new_rescaled(model, base, magnitude, by_column ? magnitude->elements : 0, error);
}

struct wf_tensor *wf_set_column_norms(struct wf_model *model, const struct wf_tensor *base,
                                      const struct wf_tensor *magnitude, uint64_t columns,
                                      struct wf_error *error)
{
    return new_rescaled(model, base, magnitude, columns, error);
}
