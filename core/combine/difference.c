#include "core/combine/difference.h"

#include "core/combine/pairing.h"
#include "core/model/derived.h"
#include "core/ops/computed.h"

/* Few enough that both sides are still in the processor's cache when they are subtracted. */
#define STAGE_ELEMENTS 32768

/* A loop of a fixed length is one that compilers vectorize at -O2. */
#define RUN_ELEMENTS 16

static void subtract(float *restrict values, const float *restrict base, size_t count)
{
    size_t done = 0;
    for (; done + RUN_ELEMENTS <= count; done += RUN_ELEMENTS)
        for (size_t i = 0; i < RUN_ELEMENTS; i++)
            values[done + i] -= base[done + i];
    for (; done < count; done++)
        values[done] -= base[done];
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    _Alignas(64) float base[STAGE_ELEMENTS];
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = (size_t)wf_min(count - done, STAGE_ELEMENTS);
        if (!wf_input_read_f32(decoder, tensor->inputs[0], first + done, taken, out + done,
                               error) ||
            !wf_input_read_f32(decoder, tensor->inputs[1], first + done, taken, base, error))
            return false;
        subtract(out + done, base, taken);
    }
    return true;
}

/* The rows that both have are the first elements of each, so it has the shape of the shorter. */
static bool add_difference(struct wf_model *model, struct wf_pair pair, struct wf_error *error)
{
    static const struct wf_layout layout = {.read_raw = wf_computed_read_raw, .read_f32 = read_f32};
    const struct wf_tensor *inputs[] = {pair.a, pair.b};
    const struct wf_tensor *shorter = inputs[pair.a->rank > 0 && *pair.b->shape < *pair.a->shape];
    struct wf_tensor *tensor =
        wf_model_add_tensor(model, pair.a->name.unique, shorter->shape, shorter->rank, error);
    if (!tensor)
        return false;
    tensor->origin = pair.a;
    return wf_computed_init(model, tensor, &layout, inputs, WF_COUNT(inputs), error);
}

enum outcome {
    ONLY_IN_MODEL,
    ONLY_IN_BASE,
    OTHER_SHAPE,
    NO_F32,
    COMMON_ROWS, /* from here on, there is a difference to show */
    WHOLE,
};

static const char *const warnings[WHOLE] = {
    [ONLY_IN_MODEL] = "left out of the difference, with no partner in the base",
    [ONLY_IN_BASE] = "left out of the difference, with no partner in the model",
    [OTHER_SHAPE] = "left out of the difference, with another shape in the base",
    [NO_F32] = "left out of the difference, with no f32 on one side",
    [COMMON_ROWS] = "the difference has only the rows that the model and the base both have",
};

static enum outcome outcome_of(struct wf_pair pair)
{
    if (!pair.a || !pair.b)
        return pair.a ? ONLY_IN_MODEL : ONLY_IN_BASE;
    enum wf_fit fit = wf_pair_fit(pair);
    if (fit == WF_FIT_NONE)
        return OTHER_SHAPE;
    if (!pair.a->has_f32 || !pair.b->has_f32)
        return NO_F32;
    return fit == WF_FIT_ROWS ? COMMON_ROWS : WHOLE;
}

static bool fill(struct wf_model *model, const struct wf_pairing *pairing, struct wf_error *error)
{
    struct wf_name_list names[WHOLE + 1] = {{0}};
    for (size_t i = 0; i < pairing->count; i++) {
        enum outcome outcome = outcome_of(pairing->pairs[i]);
        wf_name_list_add(&names[outcome], wf_pair_either(pairing->pairs[i])->name.shown);
        if (outcome >= COMMON_ROWS && !add_difference(model, pairing->pairs[i], error))
            return false;
    }
    for (enum outcome outcome = 0; outcome < WHOLE; outcome++)
        if (names[outcome].count > 0)
            wf_model_warn(model, pairing->sides[outcome == ONLY_IN_BASE].model->sources[0]->path,
                          "%s: %s", warnings[outcome], names[outcome].text);
    model->unmapped = "the model is a difference";
    return true;
}

struct wf_model *wf_difference(const struct wf_model *model, const struct wf_model *base,
                               bool as_stored, struct wf_error *error)
{
    struct wf_pairing pairing;
    struct wf_model *difference = wf_pairing_find(&pairing, model, base, as_stored, error)
                                      ? wf_model_derive(pairing.sides[0].model, error)
                                      : NULL;
    if (difference && wf_model_borrow(difference, pairing.sides[1].model, error) &&
        fill(difference, &pairing, error) && wf_model_finish(difference, error)) {
        for (unsigned s = 0; s < 2; s++) {
            wf_model_own(difference, pairing.sides[s].renamed);
            pairing.sides[s].renamed = NULL;
        }
    } else {
        wf_model_close(difference);
        difference = NULL;
    }
    wf_pairing_free(&pairing);
    return difference;
}
