#include "core/combine/lora/fit.h"

#include "core/base/limits.h"
#include "core/combine/lora/low_rank.h"
#include "core/ops/norms.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

struct shape {
    uint32_t rank;
    uint64_t extents[WF_MAX_RANK];
};

static struct shape shape_of(const struct wf_tensor *tensor)
{
    struct shape shape = {.rank = tensor->rank};
    memcpy(shape.extents, tensor->shape, tensor->rank * sizeof *shape.extents);
    return shape;
}

/* Checkpoints of one model differ in whether a 1 x 1 convolution is stored as a matrix. */
static struct shape without_ones(const struct shape *shape)
{
    struct shape rest = {0};
    for (uint32_t i = 0; i < shape->rank; i++)
        if (shape->extents[i] != 1)
            rest.extents[rest.rank++] = shape->extents[i];
    return rest;
}

struct spelled {
    char text[WF_MAX_RANK * sizeof " x 18446744073709551615"];
};

static struct spelled spell(const struct shape *shape)
{
    struct spelled spelled = {"a scalar"};
    int bytes = 0;
    for (uint32_t i = 0; i < shape->rank; i++)
        bytes += sprintf(spelled.text + bytes, "%s%" PRIu64, i ? " x " : "", shape->extents[i]);
    return spelled;
}

static bool check_shape(const struct wf_tensor *base, struct shape shape, bool rows_count,
                        struct wf_error *error)
{
    struct shape own = shape_of(base);
    struct shape a = without_ones(&own);
    struct shape b = without_ones(&shape);
    return (a.rank == b.rank && memcmp(a.extents, b.extents, sizeof a.extents) == 0 &&
            (!rows_count || own.extents[0] == shape.extents[0])) ||
           wf_fail(error, "%s is %s in the base, but %s in the adapter",
                   WF_ESCAPED(base->name.stored), spell(&own).text, spell(&shape).text);
}

bool wf_fit_shape(const struct wf_tensor *base, const struct wf_tensor *other,
                  struct wf_error *error)
{
    return check_shape(base, shape_of(other), false, error);
}

/* Plain integers are the codes of a weight that was not assembled, as under -o stored. */
static bool check_values(const struct wf_tensor *base, struct wf_error *error)
{
    enum wf_number number = base->dtype ? base->dtype->number : WF_NUMBER_QUANTIZED;
    return (base->has_f32 && (number == WF_NUMBER_FLOAT || number == WF_NUMBER_QUANTIZED)) ||
           wf_fail(error, "%s is %s in the base, which cannot be decoded to weights",
                   WF_ESCAPED(base->name.stored), base->dtype_name);
}

const struct wf_tensor *wf_fit_addend(struct wf_model *model, const struct wf_tensor *base,
                                      const struct wf_tensor *addend, float scale,
                                      struct wf_error *error)
{
    return check_values(base, error) && wf_fit_shape(base, addend, error)
               ? wf_weighted_sum(model, base, (const struct wf_tensor *[]){base, addend},
                                 (float[]){1, scale}, 2, error)
               : NULL;
}

/*
 * transformers' Conv1D keeps its matrix as [in, out]. PEFT goes by each module's class, and saves
 * as fan_in_fan_out only what the last one was, so that flag counts only for other models.
 */
static bool is_conv1d(const struct wf_model *base, const struct wf_change *change)
{
    static const char *const users[] = {"gpt2", "openai-gpt", "imagegpt"};
    struct wf_str module = wf_str_of(change->module);
    for (size_t i = 0; i < WF_COUNT(users); i++)
        if (wf_str_is(base->architecture, users[i]))
            return wf_str_ends_with(module, "_attn") || wf_str_ends_with(module, ".c_proj") ||
                   wf_str_ends_with(module, ".c_fc");
    return change->fan_in_fan_out && !wf_str_is(module, "lm_head");
}

/* The product, and its shape. adapter.c describes those of the factors. */
static struct wf_low_rank product_of(const struct wf_adapter *adapter,
                                     const struct wf_change *change, bool is_transposed,
                                     struct shape *shape)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    uint32_t axis = adapter->is_gguf ? up->rank - 2 : 0; /* past that of the experts */
    uint64_t matrices = axis ? up->shape[0] : 1;
    struct wf_factor b = {up, up->shape[axis], false};
    struct wf_factor a = {down, down->elements / matrices / change->rank,
                          !(adapter->is_gguf && change->is_embedding)};
    *shape = shape_of(down);
    shape->extents[axis] = b.extent;
    if (!is_transposed)
        return (struct wf_low_rank){.rows = b, .columns = a, .rank = (size_t)change->rank};
    *shape = (struct shape){2, {a.extent, b.extent}};
    return (struct wf_low_rank){.rows = a, .columns = b, .rank = (size_t)change->rank};
}

static bool find_scale(const struct wf_change *change, double weight, float *scale,
                       struct wf_error *error)
{
    *scale = (float)(weight * wf_change_scale(change));
    return isfinite(*scale) || wf_fail(error, "the scale of %s is too large", change->module);
}

/* PEFT has a magnitude for each output. kohya's files may have one for each input, as [1, in]. */
static bool check_magnitude(const struct wf_change *change, struct wf_error *error)
{
    const struct wf_tensor *magnitude = change->tensors[WF_ROLE_MAGNITUDE];
    uint64_t outputs = change->tensors[WF_ROLE_UP]->shape[0];
    bool is_by_input = wf_str_ends_with(magnitude->name.stored, ".dora_scale") &&
                       magnitude->rank > 0 && magnitude->shape[0] != outputs;
    return (magnitude->elements == outputs && !is_by_input) ||
           wf_fail(error, "%s is not one length for each of %" PRIu64 " outputs",
                   magnitude->name.shown, outputs);
}

const struct wf_tensor *wf_fit_change(struct wf_model *model, const struct wf_adapter *adapter,
                                      const struct wf_change *change, double weight,
                                      const struct wf_tensor *base, struct wf_error *error)
{
    float scale;
    if (change->rank == 0)
        return base;
    if (!find_scale(change, weight, &scale, error))
        return NULL;
    if (change->tensors[WF_ROLE_ADDEND])
        return wf_fit_addend(model, base, change->tensors[WF_ROLE_ADDEND], scale, error);

    struct shape shape;
    bool is_transposed = change->is_embedding || (!adapter->is_gguf && is_conv1d(model, change));
    struct wf_low_rank product = product_of(adapter, change, is_transposed, &shape);
    product.scale = scale;
    const struct wf_tensor *magnitude = change->tensors[WF_ROLE_MAGNITUDE];
    if (!check_values(base, error) || !check_shape(base, shape, base->rank > 1, error) ||
        (magnitude && !check_magnitude(change, error)))
        return NULL;
    const struct wf_tensor *sum = wf_low_rank_new(model, base, base, &product, error);
    return sum && magnitude ? wf_set_norms(model, sum, magnitude, is_transposed, error) : sum;
}

struct wf_tensor *wf_fit_alone(struct wf_model *model, const struct wf_adapter *adapter,
                               const struct wf_change *change, double weight,
                               struct wf_error *error)
{
    struct shape shape;
    struct wf_low_rank product = product_of(adapter, change, change->is_embedding, &shape);
    struct wf_str name = wf_str_of(change->target);
    name.data = wf_model_copy(model, name.data, name.bytes, error);
    if (!name.data || !find_scale(change, weight, &product.scale, error))
        return NULL;
    const struct wf_tensor *like =
        wf_model_new_tensor(model, name, shape.extents, shape.rank, error);
    return like ? wf_low_rank_new(model, like, NULL, &product, error) : NULL;
}
