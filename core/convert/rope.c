/*
 * Llama 3 divides a frequency by 1 if it turns more than `high` times within the original context,
 * by `factor` if less than once, and in between by 1 / (s + (1 - s) / factor), where the share s
 * grows evenly from 0 to 1 with the turns.
 */
#include "core/convert/rope.h"

#include <math.h>

#define USUAL_HIGH 4
#define TOLERANCE 1e-4

bool wf_rope_read(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                  struct wf_rope_factors *factors, struct wf_error *error)
{
    if (!tensor->has_f32 || tensor->elements == 0 || tensor->elements > WF_MAX_ROPE_FACTORS)
        return wf_fail(error, "tensor %s is not 1 to %d numbers", tensor->name.shown,
                       WF_MAX_ROPE_FACTORS);
    factors->count = (size_t)tensor->elements;
    if (decoder && !wf_tensor_read_f32(decoder, tensor, 0, factors->count, factors->values, error))
        return false;
    for (size_t i = 0; i < factors->count; i++) {
        if (!decoder)
            factors->values[i] = 1;
        if (!isfinite(factors->values[i]) || factors->values[i] <= 0)
            return wf_fail(error, "tensor %s has a factor that is not a positive number",
                           tensor->name.shown);
    }
    return true;
}

double wf_rope_share_of_ones(const struct wf_rope_factors *factors)
{
    size_t ones = 0;
    while (ones < factors->count && factors->values[ones] == 1)
        ones++;
    return (double)ones / (double)factors->count;
}

static double turns_per_token(const struct wf_rope_factors *factors, double theta, size_t i)
{
    return pow(theta, -(double)i / (double)factors->count) / (2 * M_PI);
}

static double share_of(double divisor, double factor)
{
    return (1 / divisor - 1 / factor) / (1 - 1 / factor);
}

static bool gives_back(const struct wf_rope_factors *factors, double theta,
                       const struct wf_llama3_scaling *scaling)
{
    bool ok = isfinite(scaling->context) && scaling->context >= 1 && isfinite(scaling->high) &&
              scaling->high > 1;
    for (size_t i = 0; ok && i < factors->count; i++) {
        double turns = scaling->context * turns_per_token(factors, theta, i);
        double share = fmin(fmax((turns - 1) / (scaling->high - 1), 0), 1);
        ok = fabs(factors->values[i] * (share + (1 - share) / scaling->factor) - 1) < TOLERANCE;
    }
    return ok;
}

bool wf_rope_fit_llama3(const struct wf_rope_factors *factors, double theta,
                        struct wf_llama3_scaling *scaling, struct wf_error *error)
{
    const float *values = factors->values;
    size_t first = 0; /* the first frequency whose divisor lies between 1 and `factor` */
    size_t end = factors->count - 1;
    while (first < end && values[first] == 1)
        first++;
    while (end > first && values[end - 1] == values[end])
        end--;
    double factor = values[end];
    double first_turns = turns_per_token(factors, theta, first);
    double first_share = share_of(values[first], factor);

    *scaling = (struct wf_llama3_scaling){factor, floor(1 / first_turns), USUAL_HIGH};
    if (end == first) {
        /*
         * No divisor lies in between, so any threshold between this frequency and the one before
         * will do.
         */
        scaling->high = sqrt(pow(theta, 1 / (double)factors->count));
    } else {
        if (end - first > 1) {
            double slope = (first_share - share_of(values[end - 1], factor)) /
                           (first_turns - turns_per_token(factors, theta, end - 1));
            scaling->high = round(1e4 + 1e4 / (slope * first_turns - first_share)) / 1e4;
        }
        scaling->context = round((1 + first_share * (scaling->high - 1)) / first_turns);
    }
    return gives_back(factors, theta, scaling) ||
           wf_fail(error, "tensor rope_freqs.weight is not a scaling of Llama 3's kind");
}
