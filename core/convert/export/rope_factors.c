#include "core/convert/export/rope_factors.h"

#include "core/convert/rope.h"
#include "core/model/derived.h"
#include "core/ops/computed.h"

#include <float.h>
#include <math.h>

/* Gives the divisor of frequency `i` out of `count`. It is NaN if the config has none. */
typedef double divisor_of(const struct wf_terms *terms, uint32_t i, uint32_t count);

static double number_of(const struct wf_terms *terms, const char *formula, uint32_t index)
{
    struct wf_result result = wf_terms_evaluate(terms, formula, index);
    return wf_result_is_number(result) && fabs(result.number) <= FLT_MAX ? result.number : NAN;
}

/* Each step is rounded as torch rounds it, which divides a number by a tensor's reciprocal. */
static double llama3_divisor(const struct wf_terms *terms, uint32_t i, uint32_t count)
{
    float theta = (float)number_of(terms, "rope_theta", WF_NO_NUMBER);
    float factor = (float)number_of(terms, "rope_scaling.factor", WF_NO_NUMBER);
    double low = number_of(terms, "rope_scaling.low_freq_factor", WF_NO_NUMBER);
    double high = number_of(terms, "rope_scaling.high_freq_factor", WF_NO_NUMBER);
    double context =
        number_of(terms, "rope_scaling.original_max_position_embeddings", WF_NO_NUMBER);
    float frequency = 1 / (float)pow((double)theta, (double)((float)i / (float)count));
    float wavelength = 1 / frequency * (float)(2 * M_PI);
    if (!(low > 0 && high >= low))
        return NAN;
    if (wavelength < context / high)
        return 1;
    if (wavelength > context / low)
        return factor;
    float share = (1 / wavelength * (float)context - (float)low) / (float)(high - low);
    return 1 / ((1 - share) / factor + share);
}

/* Gemma 4 stops the frequencies past its share with a huge divisor. */
static double proportional_divisor(const struct wf_terms *terms, uint32_t i, uint32_t count)
{
    return i < floor(count * number_of(terms, "partial_rotary_factor", WF_NO_NUMBER)) ? 1 : 1e30;
}

/* The list must have one number for each frequency, and no more. */
static double listed_divisor(const struct wf_terms *terms, const char *list, uint32_t i,
                             uint32_t count)
{
    return isnan(number_of(terms, list, count)) ? number_of(terms, list, i) : NAN;
}

static double long_divisor(const struct wf_terms *terms, uint32_t i, uint32_t count)
{
    return listed_divisor(terms, "rope_scaling.long_factor", i, count);
}

static double short_divisor(const struct wf_terms *terms, uint32_t i, uint32_t count)
{
    return listed_divisor(terms, "rope_scaling.short_factor", i, count);
}

static const struct kind {
    const char *rope_type;
    const char *name;
    divisor_of *divisor;
} kinds[] = {
    {"llama3", "rope_freqs.weight", llama3_divisor},
    {"proportional", "rope_freqs.weight", proportional_divisor},
    {"longrope", "rope_factors_long.weight", long_divisor},
    {"longrope", "rope_factors_short.weight", short_divisor},
};

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    (void)decoder, (void)error;
    memcpy(out, (const float *)tensor->op_data + first, count * sizeof *out);
    return true;
}

static bool list_kind(struct wf_model *gguf, const struct wf_terms *terms, const struct kind *kind,
                      const struct wf_tensor *anchor, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_f32};
    double count = number_of(terms, "($rope.dimension_count | head_dim) / 2", WF_NO_NUMBER);
    bool ok = count >= 1 && count <= WF_MAX_ROPE_FACTORS;
    uint64_t shape = ok ? (uint64_t)count : 0;
    float values[WF_MAX_ROPE_FACTORS];
    for (uint32_t i = 0; ok && i < shape; i++) {
        values[i] = (float)kind->divisor(terms, i, (uint32_t)shape);
        ok = isfinite(values[i]) && values[i] > 0;
    }
    if (!ok)
        return wf_fail(error, "the config's rope_scaling gives no usable factors for %s",
                       kind->name);
    struct wf_tensor like = {.name.stored = wf_str_of(kind->name), .rank = 1, .shape = &shape};
    const struct wf_tensor *tensor =
        wf_computed_new(gguf, &like, &op, values, shape * sizeof *values, &anchor, 1, error);
    return tensor && wf_model_list_as(gguf, tensor, like.name.stored, NULL, error);
}

bool wf_export_rope_factors(struct wf_model *gguf, const struct wf_terms *terms,
                            const struct wf_tensor *anchor, struct wf_error *error)
{
    struct wf_result type = wf_terms_evaluate(
        terms, "_factors == rope_scaling.rope_type ? _factors : ''", WF_NO_NUMBER);
    for (size_t i = 0; type.type == WF_RESULT_STRING && i < WF_COUNT(kinds); i++)
        if (wf_str_is(type.text, kinds[i].rope_type) &&
            !list_kind(gguf, terms, &kinds[i], anchor, error))
            return false;
    return true;
}
