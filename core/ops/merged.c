/*
 * A read goes piece by piece, and adds one model after the other to the piece's sums, so its memory
 * does not grow with their number. A piece is padded to whole vectors. Every element therefore runs
 * through the same instructions, wherever a read starts.
 */
#include "core/ops/merged.h"

#include "core/ops/computed.h"
#include "core/ops/distance.h"
#include "core/ops/figures.h"

#include <math.h>

/* The sums of a piece are still in the processor's cache for the next model. */
#define PIECE_ELEMENTS 16384

/* Every processor that we run on has vectors of this size. A comparison gives -1 where true. */
#define LANES 4
#define PIECE_VECTORS (PIECE_ELEMENTS / LANES)
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t mask __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));

/* mergekit's bounds: a shorter tensor has no direction, and a larger cosine leaves no arc. */
#define MIN_NORM 1e-8
#define MAX_COSINE 0.9995

struct merged {
    const struct wf_merge_recipe *recipe;
    uint64_t common;            /* how many elements all inputs have */
    struct wf_figures *figures; /* slerp's arc, or TIES's threshold for each further input */
};

struct piece {
    const struct wf_decoder *decoder;
    const struct wf_tensor *tensor;
    const struct merged *merged;
    uint64_t first;
    size_t count;
    size_t vectors;
    floats base[PIECE_VECTORS];  /* of the first input */
    floats other[PIECE_VECTORS]; /* of the input at hand, and at last of the result */
};

static inline floats only_where(mask condition, floats values)
{
    return (floats)(condition & (mask)values);
}

static inline floats choose(mask condition, floats a, floats b)
{
    return (floats)((condition & (mask)a) | (~condition & (mask)b));
}

static inline mask is_nan(floats values)
{
    return ((mask)values & INT32_MAX) > (mask)((floats){0} + INFINITY);
}

static bool load(struct piece *piece, size_t input, struct wf_error *error)
{
    floats *out = input == 0 ? piece->base : piece->other;
    out[piece->vectors - 1] = (floats){0};
    return wf_input_read_f32(piece->decoder, piece->tensor->inputs[input], piece->first,
                             piece->count, (float *)out, error);
}

static struct wf_tensor_pair pair_with(const struct wf_tensor *tensor, size_t input)
{
    const struct merged *merged = tensor->op_data;
    return (struct wf_tensor_pair){tensor->inputs[0], tensor->inputs[input], merged->common};
}

/*
 * scale * base + the sum of weight * (other - base), in doubles. Unlike a weighted sum of the
 * inputs in f32, this leaves a value on which all models agree as it is, even an infinity.
 */
static bool add_differences(struct piece *piece, double scale, const double *weights,
                            struct wf_error *error)
{
    doubles sums[PIECE_VECTORS];
    for (size_t i = 0; i < piece->vectors; i++)
        sums[i] = scale * __builtin_convertvector(piece->base[i], doubles);
    for (size_t input = 1; input < piece->tensor->input_count; input++) {
        if (!load(piece, input, error))
            return false;
        double weight = weights[input - 1];
        for (size_t i = 0; i < piece->vectors; i++) {
            mask differs = piece->base[i] != piece->other[i];
            doubles base = __builtin_convertvector(only_where(differs, piece->base[i]), doubles);
            doubles other = __builtin_convertvector(only_where(differs, piece->other[i]), doubles);
            sums[i] -= weight * (base - other); /* Adding a 0 would turn -0 into 0. */
        }
    }
    for (size_t i = 0; i < piece->vectors; i++)
        piece->other[i] = __builtin_convertvector(sums[i], floats);
    return true;
}

static bool merge_linear(struct piece *piece, struct wf_error *error)
{
    return add_differences(piece, 1, piece->merged->recipe->weights, error);
}

/* A point on the arc between two tensors, as the arguments of add_differences. */
struct arc {
    double scale;
    double weight;
};

static double norm_or_one(double squares)
{
    return sqrt(squares) > MIN_NORM ? sqrt(squares) : 1;
}

static bool find_arc(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t index, const void *hint, void *figure, struct wf_error *error)
{
    (void)index, (void)hint;
    struct wf_pair_sums sums;
    if (!wf_pair_products(decoder, pair_with(tensor, 1), &sums, error))
        return false;
    double t = ((const struct merged *)tensor->op_data)->recipe->weights[0];
    double cosine = sums.products / norm_or_one(sums.a_squares) / norm_or_one(sums.b_squares);
    struct arc *arc = figure;
    *arc = (struct arc){1, t};
    if (fabs(cosine) <= MAX_COSINE) { /* A NaN or an infinity leaves no angle either. */
        /* These are floats, since the last bit of a double's sine depends on the C library. */
        double angle = acos(cosine);
        float of_base = (float)(sin((1 - t) * angle) / sin(angle));
        float of_other = (float)(sin(t * angle) / sin(angle));
        *arc = (struct arc){(double)of_base + of_other, of_other};
    }
    return true;
}

static bool merge_slerp(struct piece *piece, struct wf_error *error)
{
    const struct arc *arc =
        wf_figure_get(piece->decoder, piece->tensor, piece->merged->figures, 0, NULL, error);
    return arc && add_differences(piece, arc->scale, &arc->weight, error);
}

static bool find_threshold(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                           uint64_t index, const void *hint, void *figure, struct wf_error *error)
{
    (void)hint;
    const struct merged *merged = tensor->op_data;
    uint64_t kept = wf_max((uint64_t)(merged->recipe->density * (double)merged->common), 1);
    *(float *)figure = 0;
    return kept >= merged->common ||
           wf_pair_select(decoder, pair_with(tensor, (size_t)index + 1), kept, figure, error);
}

/* TIES's sums of the weighted differences: of all, and of those of each sign with their weights. */
struct votes {
    floats all;
    floats plus, plus_weights;
    floats minus, minus_weights;
};

static void add_votes(struct votes *votes, const struct piece *piece, float weight, float threshold)
{
    floats weights = (floats){0} + weight;
    for (size_t i = 0; i < piece->vectors; i++) {
        floats difference = piece->other[i] - piece->base[i];
        mask is_dropped = ((floats)((mask)difference & INT32_MAX) < threshold) |
                          (piece->other[i] == piece->base[i]); /* even if both are infinite */
        floats vote = only_where(~is_dropped, weights * difference);
        votes[i].all += vote;
        votes[i].plus += only_where(vote > 0, vote);
        votes[i].plus_weights += only_where(vote > 0, weights);
        votes[i].minus += only_where(vote < 0, vote);
        votes[i].minus_weights += only_where(vote < 0, weights);
    }
}

/* Each step rounds to f32 as in mergekit, since the last bit of a sum can decide an election. */
static bool merge_ties(struct piece *piece, struct wf_error *error)
{
    const struct wf_merge_recipe *recipe = piece->merged->recipe;
    struct votes votes[PIECE_VECTORS];
    memset(votes, 0, piece->vectors * sizeof *votes);
    for (size_t i = 0; i < recipe->count; i++) {
        const float *threshold =
            wf_figure_get(piece->decoder, piece->tensor, piece->merged->figures, i, NULL, error);
        if (!threshold || !load(piece, i + 1, error))
            return false;
        add_votes(votes, piece, (float)recipe->weights[i], *threshold);
    }
    for (size_t i = 0; i < piece->vectors; i++) {
        mask is_minus = votes[i].all < 0;
        floats sum = choose(is_minus, votes[i].minus, votes[i].plus);
        floats weights = choose(is_minus, votes[i].minus_weights, votes[i].plus_weights);
        floats moved = choose(weights > 0, piece->base[i] + sum / weights, piece->base[i]);
        piece->other[i] = choose(is_nan(votes[i].all), votes[i].all, moved);
    }
    return true;
}

static const struct method {
    bool (*merge)(struct piece *piece, struct wf_error *error);
    wf_figure_finder *find; /* NULL if the method needs no figure */
    size_t figure_bytes;    /* for each further input */
} methods[] = {
    [WF_MERGE_LINEAR] = {merge_linear, NULL, 0},
    [WF_MERGE_SLERP] = {merge_slerp, find_arc, sizeof(struct arc)},
    [WF_MERGE_TIES] = {merge_ties, find_threshold, sizeof(float)},
};

static bool read_merged(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct merged *merged = tensor->op_data;
    struct piece piece; /* An initializer would clear its arrays too. */
    piece.decoder = decoder;
    piece.tensor = tensor;
    piece.merged = merged;
    for (; count > 0 && first < merged->common;
         first += piece.count, count -= piece.count, out += piece.count) {
        piece.first = first;
        piece.count = (size_t)wf_min(wf_min(count, merged->common - first), PIECE_ELEMENTS);
        piece.vectors = (size_t)wf_divide_up(piece.count, LANES);
        if (!load(&piece, 0, error) || !methods[merged->recipe->method].merge(&piece, error))
            return false;
        memcpy(out, piece.other, piece.count * sizeof *out);
    }
    return count == 0 || wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error);
}

struct wf_tensor *wf_merged_new(struct wf_model *model, const struct wf_merge_recipe *recipe,
                                const struct wf_tensor *const *inputs, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_merged};
    const struct method *method = &methods[recipe->method];
    struct merged merged = {recipe, .common = inputs[0]->elements};
    for (size_t i = 1; i <= recipe->count; i++)
        merged.common = wf_min(merged.common, inputs[i]->elements);
    if (method->find && !(merged.figures = wf_figures_new(
                              model, recipe->count, method->figure_bytes, method->find, error)))
        return NULL;
    return wf_computed_new(model, inputs[0], &op, &merged, sizeof merged, inputs, recipe->count + 1,
                           error);
}
