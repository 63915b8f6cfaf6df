#include "core/analysis/statistics.h"

#include "core/dtypes/sums.h"

#include <math.h>

/*
 * Each piece sums its squares around one of its own values, and pieces are joined by the formula of
 * Chan, Golub and LeVeque. So a large mean never cancels a small spread.
 */
struct moments {
    uint64_t count; /* of finite values */
    float min;
    float max;
    double sum;
    double squares; /* the sum of squared distances from the mean */
    uint64_t nans;
    uint64_t infinities;
    uint64_t zeros;
};

struct statistics {
    struct wf_pass pass;
    struct moments lanes[];
};

static void join(struct moments *total, const struct moments *part)
{
    total->nans += part->nans;
    total->infinities += part->infinities;
    if (part->count == 0)
        return;
    if (total->count == 0 || part->min < total->min)
        total->min = part->min;
    if (total->count == 0 || part->max > total->max)
        total->max = part->max;
    if (total->count > 0) {
        double before = (double)total->count;
        double added = (double)part->count;
        double gap = part->sum / added - total->sum / before;
        total->squares += gap * gap * (before * added / (before + added));
    }
    total->count += part->count;
    total->sum += part->sum;
    total->squares += part->squares;
    total->zeros += part->zeros;
}

/* Moves the finite values to the front, and counts the NaNs and infinities. */
static void keep_finite(float *values, struct moments *moments)
{
    size_t kept = 0;
    for (size_t i = 0; i < moments->count; i++) {
        if (isfinite(values[i]))
            values[kept++] = values[i];
        else if (isnan(values[i]))
            moments->nans++;
        else
            moments->infinities++;
    }
    moments->count = kept;
}

static struct moments measure(enum wf_simd simd, float *values, size_t count)
{
    struct moments moments = {.count = count};
    struct wf_value_sums sums = wf_sum_values(simd, values, count);
    if (!isfinite(sums.squares)) {
        keep_finite(values, &moments);
        if (moments.count == 0)
            return moments;
        sums = wf_sum_values(simd, values, (size_t)moments.count);
    }
    double distances = sums.sum - (double)moments.count * values[0];
    moments.min = sums.min;
    moments.max = sums.max;
    moments.sum = sums.sum;
    moments.squares = fmax(0, sums.squares - distances * distances / (double)moments.count);
    moments.zeros = sums.zeros;
    return moments;
}

static bool visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    float *values = wf_piece_read_f32(piece, pass->plan.tensor, 0, error);
    if (!values)
        return false;
    struct moments moments = measure(piece->decoder->simd, values, piece->count);
    join(&((struct statistics *)pass)->lanes[piece->lane], &moments);
    return true;
}

struct wf_pass *wf_statistics_pass(const struct wf_tensor *tensor)
{
    return wf_pass_new(&(struct wf_pass_plan){
        .tensor = tensor,
        .visit = visit,
        .units = tensor->elements,
        .piece_units = WF_PIECE_ELEMENTS,
        .state_bytes = sizeof(struct statistics),
        .lane_bytes = sizeof(struct moments),
    });
}

struct wf_statistics wf_statistics_result(const struct wf_pass *pass)
{
    struct moments total = {.min = NAN, .max = NAN};
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        join(&total, &((const struct statistics *)pass)->lanes[lane]);

    struct wf_statistics result = {
        .min = total.min,
        .max = total.max,
        .mean = NAN,
        .std = NAN,
        .nans = total.nans,
        .infinities = total.infinities,
        .zeros = total.zeros,
    };
    if (total.count > 0) {
        result.mean = total.sum / (double)total.count;
        result.std = total.min == total.max ? 0 : sqrt(total.squares / (double)total.count);
    }
    return result;
}
