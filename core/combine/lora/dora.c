#include "core/combine/lora/dora.h"

#include "core/dtypes/sums.h"

#include <math.h>
#include <stdlib.h>

/* A row's squares are added in pieces of this size, however it is read. */
#define PIECE_ELEMENTS 16384
#define MAGNITUDES_AT_ONCE 256

static float factor_of(float magnitude, double squares)
{
    return magnitude / (float)sqrt(squares);
}

/* Which of two NaNs a product keeps is up to the compiler. */
static float times(float value, float factor)
{
    float product = value * factor;
    return isnan(product) ? NAN : product;
}

/* `row` has the values from the element `start` on, or is NULL if they are still to be read. */
static bool square_row(const struct wf_decoder *decoder, const struct wf_tensor *base,
                       uint64_t start, uint64_t columns, const float *row, double *squares,
                       struct wf_error *error)
{
    float piece[PIECE_ELEMENTS];
    *squares = 0;
    for (uint64_t done = 0; done < columns; done += PIECE_ELEMENTS) {
        size_t count = (size_t)wf_min(columns - done, PIECE_ELEMENTS);
        const float *values = row ? row + done : piece;
        if (!row && !wf_input_read_f32(decoder, base, start + done, count, piece, error))
            return false;
        *squares += wf_sum_pairs(decoder->simd, values, values, count).a_squares;
    }
    return true;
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
        double squares;
        if ((i % MAGNITUDES_AT_ONCE == 0 &&
             !wf_input_read_f32(decoder, magnitude, row, wanted, magnitudes, error)) ||
            !square_row(decoder, base, row * columns, columns, taken == columns ? out : NULL,
                        &squares, error))
            return false;
        float factor = factor_of(magnitudes[i % MAGNITUDES_AT_ONCE], squares);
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

/* The factors of the columns take a pass over the whole tensor, so the cache keeps them. */
static bool fill_factors(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct wf_decoder *decoder = request->context;
    const struct wf_tensor *const *inputs = request->owner;
    size_t columns = (size_t)inputs[1]->elements;
    float *factors = data;
    double *squares = calloc(columns, sizeof *squares);
    bool ok = squares ? wf_input_read_f32(decoder, inputs[1], 0, columns, factors, error) &&
                            square_columns(decoder, inputs[0], columns, squares, error)
                      : wf_fail_memory(error);
    for (size_t i = 0; ok && i < columns; i++)
        factors[i] = factor_of(factors[i], squares[i]);
    free(squares);
    return ok;
}

static bool read_by_column(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                           uint64_t first, size_t count, float *out, struct wf_error *error)
{
    size_t columns = (size_t)tensor->inputs[1]->elements;
    struct wf_chunk_request request = {.owner = tensor->inputs,
                                       .bytes = columns * sizeof(float),
                                       .fill = fill_factors,
                                       .context = decoder,
                                       .cancel = decoder->cancel};
    const float *factors = wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error)
                               ? wf_cache_get(decoder->cache, &request, error)
                               : NULL;
    if (!factors)
        return false;
    size_t column = (size_t)(first % columns);
    for (size_t i = 0; i < count; i++, column = column + 1 < columns ? column + 1 : 0)
        out[i] = times(out[i], factors[column]);
    wf_cache_put(decoder->cache, factors);
    return true;
}

struct wf_tensor *wf_dora_new(struct wf_model *model, const struct wf_tensor *base,
                              const struct wf_tensor *magnitude, bool by_column,
                              struct wf_error *error)
{
    static const struct wf_layout layouts[] = {
        {.read_raw = wf_computed_read_raw, .read_f32 = read_by_row},
        {.read_raw = wf_computed_read_raw, .read_f32 = read_by_column},
    };
    const struct wf_tensor *inputs[] = {base, magnitude};
    return wf_computed_new(model, &layouts[by_column], NULL, 0, inputs, WF_COUNT(inputs), error);
}
