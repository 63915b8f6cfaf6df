#include "core/combine/difference.h"

#include "core/combine/pairing.h"
#include "core/model/derived.h"
#include "core/ops/computed.h"

/* If one side has more rows, the difference has those of the shorter: they come first in both. */
static bool add_difference(struct wf_model *model, struct wf_pair pair, struct wf_error *error)
{
    const struct wf_tensor *inputs[] = {pair.a, pair.b};
    const struct wf_tensor *shorter = inputs[pair.a->rank > 0 && *pair.b->shape < *pair.a->shape];
    struct wf_tensor *tensor = wf_weighted_sum(model, shorter, inputs, (float[]){1, -1}, 2, error);
    if (!tensor)
        return false;
    tensor->name.stored = pair.a->name.unique;
    tensor->origin = wf_pairing_origin(model->base, pair.a);
    return wf_model_list_tensor(model, tensor, error);
}

enum outcome {
    ONLY_IN_MODEL,
    ONLY_IN_BASE,
    OTHER_SHAPE,
    NO_F32,
    COMMON_ROWS, /* only this one and the next give a tensor */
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
    wf_warnings_drop(&model->warnings, WF_NO_CONVERSION);
    wf_model_forbid_conversion(model, "the model is a difference");
    return true;
}

struct wf_model *wf_difference(const struct wf_model *model, const struct wf_model *base,
                               bool as_stored, struct wf_error *error)
{
    struct wf_pairing pairing;
    struct wf_pairing_options options = {.as_stored = as_stored};
    struct wf_model *difference = wf_pairing_find(&pairing, model, base, options, error)
                                      ? wf_model_derive(pairing.sides[0].model, error)
                                      : NULL;
    if (difference && !(wf_model_add_input(difference, pairing.sides[1].model, error) &&
                        wf_model_hold(difference, pairing.owner, error) &&
                        fill(difference, &pairing, error) && wf_model_finish(difference, error))) {
        wf_model_close(difference);
        difference = NULL;
    }
    wf_pairing_free(&pairing);
    return difference;
}
