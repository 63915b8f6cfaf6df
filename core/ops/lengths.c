#include "core/ops/lengths.h"

#include "core/ops/computed.h"
#include "core/ops/figures.h"

#include <math.h>
#include <stdlib.h>

#define PIECE_ELEMENTS 16384

struct lengths {
    struct wf_figures *figures; /* All lengths are one figure. */
    uint64_t run;               /* how many values in a row belong to one length */
};

static bool add_squares(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        double *squares, struct wf_error *error)
{
    const struct wf_tensor *values = tensor->inputs[0];
    uint64_t run = ((const struct lengths *)tensor->op_data)->run;
    float piece[PIECE_ELEMENTS];
    for (uint64_t done = 0; done < values->elements; done += PIECE_ELEMENTS) {
        size_t count = (size_t)wf_min(values->elements - done, PIECE_ELEMENTS);
        if (!wf_cancel_check(decoder->cancel, error) ||
            !wf_input_read_f32(decoder, values, done, count, piece, error))
            return false;
        for (size_t i = 0; i < count; i++)
            squares[(done + i) / run % tensor->elements] += (double)piece[i] * piece[i];
    }
    return true;
}

static bool find_lengths(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t index, const void *hint, void *figure, struct wf_error *error)
{
    (void)index, (void)hint;
    float *lengths = figure;
    double *squares = wf_alloc((size_t)tensor->elements * sizeof *squares, error);
    bool ok = squares && add_squares(decoder, tensor, squares, error);
    for (uint64_t i = 0; ok && i < tensor->elements; i++) {
        lengths[i] = (float)sqrt(squares[i]);
        ok = lengths[i] != 0 ||
             wf_fail(error, "tensor %s would hold a length of 0, by which weight norm divides",
                     WF_ESCAPED(tensor->name.stored));
    }
    free(squares);
    return ok;
}

static bool read_lengths(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct lengths *own = tensor->op_data;
    const float *lengths = wf_figure_get(decoder, tensor, own->figures, 0, NULL, error);
    if (lengths)
        memcpy(out, lengths + first, count * sizeof *out);
    return lengths != NULL;
}

struct wf_tensor *wf_lengths_of(struct wf_model *model, const struct wf_tensor *values,
                                const struct wf_tensor *like, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_lengths};
    struct lengths lengths = {
        wf_figures_new(model, 1, (size_t)like->elements * sizeof(float), find_lengths, error),
        .run = 1};
    for (uint32_t axis = like->rank; like->elements > 1 && like->shape[--axis] == 1;)
        lengths.run *= values->shape[axis];
    return lengths.figures
               ? wf_computed_new(model, like, &op, &lengths, sizeof lengths, &values, 1, error)
               : NULL;
}
