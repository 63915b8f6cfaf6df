#include "core/combine/lora/fit.h"

#include "core/base/text.h"
#include "core/combine/lora/keys.h"
#include "core/combine/lora/low_rank.h"
#include "core/combine/lora/rows.h"
#include "core/ops/norms.h"
#include "core/ops/strided.h"

#include <inttypes.h>
#include <math.h>

/* The experts of these have matrices of [in, out]. PEFT knows that only of the first list. */
#define KNOWN_INPUTS_FIRST "gpt_oss gpt-oss aria aria_text ergo openai_privacy_filter"
#define OTHER_INPUTS_FIRST "llama4 llama4_text"

/* Checkpoints of one model differ in whether a 1 x 1 convolution is stored as a matrix. */
static struct wf_shape without_ones(const struct wf_shape *shape)
{
    struct wf_shape rest = {0};
    for (uint32_t i = 0; i < shape->rank; i++)
        if (shape->extents[i] != 1)
            rest.extents[rest.rank++] = shape->extents[i];
    return rest;
}

static bool are_alike(struct wf_shape a, struct wf_shape b)
{
    a = without_ones(&a);
    b = without_ones(&b);
    return a.rank == b.rank && memcmp(a.extents, b.extents, sizeof a.extents) == 0;
}

struct spelled {
    char text[WF_MAX_RANK * sizeof " x 18446744073709551615"];
};

static struct spelled spell(const struct wf_shape *shape)
{
    struct spelled spelled = {"a scalar"};
    size_t bytes = 0;
    for (uint32_t i = 0; i < shape->rank; i++)
        bytes += (size_t)wf_snprintf(spelled.text + bytes, sizeof spelled.text - bytes,
                                     "%s%" PRIu64, i ? " x " : "", shape->extents[i]);
    return spelled;
}

static bool refuse_shape(const struct wf_change *change, struct wf_shape own, struct wf_shape shape,
                         struct wf_error *error)
{
    return wf_fail(error, "%s is %s in the base, but %s in the adapter", change->target,
                   spell(&own).text, spell(&shape).text);
}

static uint64_t elements_of(const struct wf_shape *shape)
{
    uint64_t elements = 1;
    for (uint32_t i = 0; i < shape->rank; i++)
        elements *= shape->extents[i];
    return elements;
}

/* Plain integers are the codes of a weight that was not assembled, as under -o stored. */
static bool check_values(const struct wf_draft *draft, const struct wf_target *target,
                         struct wf_error *error)
{
    for (size_t i = 0; i < target->count; i++) {
        const struct wf_tensor *base = wf_draft_like(draft, target->places[i].tensor);
        enum wf_number number = base->dtype ? base->dtype->number : WF_NUMBER_QUANTIZED;
        if (!base->has_f32 || (number != WF_NUMBER_FLOAT && number != WF_NUMBER_QUANTIZED))
            return wf_fail(error, "%s is %s in the base, which cannot be decoded to weights",
                           base->name.shown, base->dtype_name);
    }
    return true;
}

/* What the functions that change one part of a target need. */
struct step {
    struct wf_draft *draft;
    const struct wf_tensor *operand;
    struct wf_low_rank product; /* of an addend, only the scale */
    uint64_t columns;           /* for each magnitude, or else in a row */
    const uint64_t *tokens;
};

static const struct wf_tensor *replace_part(const struct wf_tensor *values, uint64_t first,
                                            void *context, struct wf_error *error)
{
    const struct step *step = context;
    return wf_draft_slice(step->draft, step->operand, first, values->elements, error);
}

static bool differs_in_rows(struct wf_shape own, struct wf_shape other)
{
    bool is_empty = elements_of(&own) == 0 || elements_of(&other) == 0;
    other.extents[0] = own.extents[0];
    return own.rank > 0 && !is_empty && own.rank == other.rank && are_alike(own, other);
}

bool wf_fit_whole(const struct wf_fitting *fitting, const struct wf_change *change,
                  const struct wf_target *target, bool may_resize, struct wf_error *error)
{
    struct wf_draft *draft = fitting->draft;
    const struct wf_tensor *whole = wf_change_whole(change);
    const struct wf_tensor *tensor = wf_target_tensor(target);
    struct wf_shape shape = wf_draft_shape(draft, target);
    bool is_resized = !are_alike(shape, wf_shape_of(whole));
    if (is_resized && !(tensor && may_resize && differs_in_rows(shape, wf_shape_of(whole))))
        return refuse_shape(change, shape, wf_shape_of(whole), error);

    bool is_changed = tensor && wf_draft_was_changed(draft, tensor);
    bool is_trained = change->tensors[WF_ROLE_WHOLE] != NULL;
    if (!is_trained && is_changed && is_resized)
        return wf_fail(error, "it resizes %s, which an earlier adapter has changed",
                       change->target);
    if (!is_trained && (is_changed || !tensor))
        return true;
    if (is_trained && (is_changed || fitting->weight != 1))
        wf_model_warn(draft->model, wf_adapter_path(fitting->adapter),
                      "tensor %s is replaced whole, %s", target->places->tensor->name.shown,
                      is_changed ? "which undoes the adapters before" : "whatever the scale");
    if (!tensor)
        return check_values(draft, target, error) &&
               wf_draft_change(draft, target, 1, replace_part,
                               &(struct step){draft, .operand = whole}, error);
    const struct wf_tensor *like = is_resized ? whole : wf_draft_like(draft, tensor);
    return wf_draft_set(draft, tensor,
                        wf_model_new_view(draft->model, whole, like->shape, like->rank, error),
                        error);
}

/*
 * transformers' Conv1D keeps its matrix as [in, out]. PEFT goes by each module's class, and saves
 * as fan_in_fan_out only what the last one was, so that flag counts only for other models.
 */
static bool is_conv1d(const struct wf_model *base, const struct wf_change *change)
{
    struct wf_str module = wf_str_of(change->module);
    if (base->naming != WF_NAMING_HF &&
        wf_str_is(wf_text_of(wf_model_value(base, "format")), "mlx"))
        return false;
    if (wf_is_among(base->architecture, "gpt2 openai-gpt imagegpt"))
        return wf_str_ends_with(module, "_attn") || wf_str_ends_with(module, ".c_proj") ||
               wf_str_ends_with(module, ".c_fc");
    return change->fan_in_fan_out && !wf_str_is(module, "lm_head");
}

/* The product of B and A, and its shape. */
static struct wf_low_rank product_of(const struct wf_change *change, bool is_transposed,
                                     struct wf_shape *shape)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    enum wf_layout layout = change->layout;
    uint64_t thickness = change->experts * change->rank;
    struct wf_factor b = {up, up->elements / thickness, layout == WF_LAYOUT_TRANSPOSED};
    struct wf_factor a = {down, down->elements / thickness,
                          layout != WF_LAYOUT_TRANSPOSED && layout != WF_LAYOUT_RANK_LAST};
    struct wf_low_rank product = {is_transposed ? a : b, is_transposed ? b : a,
                                  .rank = (size_t)change->rank};
    if (layout == WF_LAYOUT_STACKED || layout == WF_LAYOUT_INTERLEAVED) {
        *shape =
            (struct wf_shape){3, {change->experts, product.rows.extent, product.columns.extent}};
    } else if (layout == WF_LAYOUT_USUAL && !is_transposed) {
        *shape = wf_shape_of(down);
        shape->extents[0] = b.extent;
    } else {
        *shape = (struct wf_shape){2, {product.rows.extent, product.columns.extent}};
    }
    return product;
}

static bool fits(const struct wf_change *change, bool is_transposed, struct wf_shape own)
{
    struct wf_shape shape;
    product_of(change, is_transposed, &shape);
    return are_alike(own, shape) && (own.rank < 2 || own.extents[0] == shape.extents[0]);
}

/* The numbers of a version such as 0.19.1, as one. It is 0 where PEFT wrote none, before 0.18. */
static uint64_t peft_version(const struct wf_adapter *adapter)
{
    struct wf_str text =
        wf_text_of(wf_model_value(adapter->model, WF_ADAPTER_CONFIG "peft_version"));
    uint64_t version = 0;
    for (int i = 0; i < 3; i++) {
        struct wf_str part = wf_str_take_until(&text, '.');
        uint64_t number = 0;
        (void)wf_str_take_natural(&part, &number);
        version = version * 1000 + wf_min(number, 999);
    }
    return version;
}

/* Whether the class has [in, out] for its experts. Files that call them .weight have [out, in]. */
static bool has_inputs_first(const struct wf_model *base)
{
    return wf_is_among(base->architecture, KNOWN_INPUTS_FIRST " " OTHER_INPUTS_FIRST);
}

static bool is_stored_as_linear(const struct wf_model *base, const struct wf_target *target)
{
    return wf_str_ends_with(target->places->tensor->name.unique, ".weight") &&
           !wf_str_starts_with(base->architecture, "aria");
}

/*
 * The shapes tell, unless all the matrices are square. Up to 0.18, PEFT took every stack for
 * [experts, in, out]. 0.19.0 turned round the wrong ones, and 0.19.1 the right ones.
 */
bool wf_fit_orient(struct wf_fitting *fitting, struct wf_error *error)
{
    const struct wf_model *base = fitting->draft->base;
    const struct wf_fitted *square = NULL;
    for (const struct wf_fitted *each = fitting->changes; each < fitting->changes + fitting->count;
         each++) {
        if (each->change->layout != WF_LAYOUT_INTERLEAVED)
            continue;
        fitting->are_experts_transposed = fits(each->change, true, each->target.shape);
        if (!fitting->are_experts_transposed || !fits(each->change, false, each->target.shape))
            return true;
        square = each;
    }
    if (!square)
        return true;
    uint64_t version = peft_version(fitting->adapter);
    bool is_linear = is_stored_as_linear(base, &square->target);
    if (version >= 19000 && base->architecture.bytes == 0 && !is_linear)
        return wf_fail(error,
                       "%s is square, and only the base's config tells its inputs from its "
                       "outputs; name the base's folder",
                       square->change->target);
    bool is_known = wf_is_among(base->architecture, KNOWN_INPUTS_FIRST);
    bool is_turned = version == 19000 ? is_known : version > 19000 && !is_known;
    fitting->are_experts_transposed = is_turned == (has_inputs_first(base) && is_linear);
    return true;
}

/* MLX names the factors of embeddings and of linear layers alike, so there the shapes count too. */
static bool is_transposed(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                          struct wf_shape own)
{
    const struct wf_model *base = fitting->draft->base;
    const struct wf_change *change = fitted->change;
    enum wf_library library = fitting->adapter->library;
    if (change->layout == WF_LAYOUT_INTERLEAVED)
        return fitting->are_experts_transposed;
    if (library != WF_LIBRARY_MLX)
        return change->is_embedding || (library == WF_LIBRARY_TORCH && is_conv1d(base, change));
    struct wf_str module = wf_str_of(change->module);
    bool is_likely = change->layout == WF_LAYOUT_STACKED
                         ? has_inputs_first(base) && !is_stored_as_linear(base, &fitted->target)
                         : is_conv1d(base, change);
    if (wf_str_contains(module, "embed") || wf_str_ends_with(module, "wte") ||
        change->layout == WF_LAYOUT_STACKED)
        return fits(change, true, own) &&
               (is_likely || change->layout != WF_LAYOUT_STACKED || !fits(change, false, own));
    return is_likely;
}

static bool find_scale(const struct wf_change *change, double weight, float *scale,
                       struct wf_error *error)
{
    *scale = (float)(weight * wf_change_scale(change));
    return isfinite(*scale) || wf_fail(error, "the scale of %s is too large", change->module);
}

static const struct wf_tensor *add_to_part(const struct wf_tensor *values, uint64_t first,
                                           void *context, struct wf_error *error)
{
    const struct step *step = context;
    const struct wf_tensor *terms[] = {values, replace_part(values, first, context, error)};
    return terms[1] ? wf_weighted_sum(step->draft->model, values, terms,
                                      (float[]){1, step->product.scale}, WF_COUNT(terms), error)
                    : NULL;
}

static const struct wf_tensor *add_product(const struct wf_tensor *values, uint64_t first,
                                           void *context, struct wf_error *error)
{
    struct step *step = context;
    step->product.first = first;
    return wf_low_rank_new(step->draft->model, values, values, &step->product, error);
}

static const struct wf_tensor *rescale_rows(const struct wf_tensor *values, uint64_t first,
                                            void *context, struct wf_error *error)
{
    const struct step *step = context;
    const struct wf_tensor *magnitude = wf_draft_slice(
        step->draft, step->operand, first / step->columns, values->elements / step->columns, error);
    return magnitude ? wf_set_norms(step->draft->model, values, magnitude, false, error) : NULL;
}

static const struct wf_tensor *rescale_columns(const struct wf_tensor *values, uint64_t first,
                                               void *context, struct wf_error *error)
{
    (void)first;
    const struct step *step = context;
    return wf_set_column_norms(step->draft->model, values, step->operand, step->columns, error);
}

static const struct wf_tensor *replace_tokens(const struct wf_tensor *values, uint64_t first,
                                              void *context, struct wf_error *error)
{
    (void)first;
    const struct step *step = context;
    return wf_replace_rows(step->draft->model, values, step->operand, step->tokens, error);
}

/*
 * PEFT has a magnitude for each output, and MLX one for each token of its embeddings. kohya's files
 * may have one for each input, as [1, in].
 */
static bool rescale(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                    struct wf_shape shape, bool transposed, struct wf_error *error)
{
    const struct wf_change *change = fitted->change;
    const struct wf_tensor *magnitude = change->tensors[WF_ROLE_MAGNITUDE];
    bool is_by_input = wf_str_ends_with(magnitude->name.stored, ".dora_scale") &&
                       magnitude->rank > 1 && magnitude->shape[0] == 1 && magnitude->elements > 1;
    bool is_by_token = fitting->adapter->library == WF_LIBRARY_MLX && transposed &&
                       !is_conv1d(fitting->draft->base, change);
    bool is_by_column = transposed != (is_by_input || is_by_token);
    if (magnitude->elements != shape.extents[is_by_column] || change->experts > 1)
        return wf_fail(error, "%s is not one length for each of %" PRIu64 " %s",
                       magnitude->name.shown, shape.extents[is_by_column],
                       is_by_input ? "inputs" : "outputs");
    uint64_t elements = elements_of(&shape);
    struct step step = {fitting->draft, magnitude, .columns = elements / shape.extents[0]};
    return wf_draft_change(fitting->draft, &fitted->target, is_by_column ? elements : step.columns,
                           is_by_column ? rescale_columns : rescale_rows, &step, error);
}

/* PEFT's B for a stack is [out][r][experts], and a product wants one expert's after another. */
static const struct wf_tensor *
separate_experts(struct wf_model *model, const struct wf_change *change, struct wf_error *error)
{
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    uint64_t shape[] = {up->elements / change->experts, change->experts};
    up = wf_model_new_view(model, up, shape, WF_COUNT(shape), error);
    return up ? wf_transpose(model, up, error) : NULL;
}

static bool fit_product(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                        struct wf_shape own, struct wf_error *error)
{
    const struct wf_change *change = fitted->change;
    bool transposed = is_transposed(fitting, fitted, own);
    struct wf_shape shape;
    struct step step = {fitting->draft, .product = product_of(change, transposed, &shape)};
    if (!fits(change, transposed, own))
        return refuse_shape(change, own, shape, error);
    struct wf_factor *up = transposed ? &step.product.columns : &step.product.rows;
    if (change->layout == WF_LAYOUT_INTERLEAVED)
        up->tensor = separate_experts(fitting->draft->model, change, error);
    return up->tensor && find_scale(change, fitting->weight, &step.product.scale, error) &&
           wf_draft_change(fitting->draft, &fitted->target, 1, add_product, &step, error) &&
           (!change->tensors[WF_ROLE_MAGNITUDE] ||
            rescale(fitting, fitted, shape, transposed, error));
}

static bool fit_addend(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                       struct wf_shape own, struct wf_error *error)
{
    struct step step = {fitting->draft, .operand = fitted->change->tensors[WF_ROLE_ADDEND]};
    if (!are_alike(own, wf_shape_of(step.operand)))
        return refuse_shape(fitted->change, own, wf_shape_of(step.operand), error);
    return find_scale(fitted->change, fitting->weight, &step.product.scale, error) &&
           wf_draft_change(fitting->draft, &fitted->target, 1, add_to_part, &step, error);
}

static bool fit_tokens(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                       struct wf_shape own, struct wf_error *error)
{
    const struct wf_change *change = fitted->change;
    struct step step = {fitting->draft, change->tensors[WF_ROLE_TOKENS], .tokens = change->tokens};
    if (own.rank != 2 || own.extents[1] != step.operand->shape[1])
        return refuse_shape(change, own, wf_shape_of(step.operand), error);
    for (uint64_t i = 0; i < step.operand->shape[0]; i++)
        if (change->tokens[i] >= own.extents[0])
            return wf_fail(error,
                           "it has trained token %" PRIu64 ", but %s has %" PRIu64 " rows: the "
                           "vocabulary was resized for training, and the adapter lacks that table",
                           change->tokens[i], change->target, own.extents[0]);
    if (fitting->weight != 1)
        wf_model_warn(fitting->draft->model, wf_adapter_path(fitting->adapter),
                      "tokens of %s are replaced whole, whatever the scale", change->target);
    return wf_draft_change(fitting->draft, &fitted->target, elements_of(&own), replace_tokens,
                           &step, error);
}

bool wf_fit_change(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                   struct wf_error *error)
{
    const struct wf_tensor *const *tensors = fitted->change->tensors;
    struct wf_shape own = wf_draft_shape(fitting->draft, &fitted->target);
    if (fitted->change->rank == 0 && !tensors[WF_ROLE_TOKENS])
        return true;
    return check_values(fitting->draft, &fitted->target, error) &&
           (!tensors[WF_ROLE_TOKENS] || fit_tokens(fitting, fitted, own, error)) &&
           (!tensors[WF_ROLE_ADDEND] || fit_addend(fitting, fitted, own, error)) &&
           (!tensors[WF_ROLE_UP] || fit_product(fitting, fitted, own, error));
}

struct wf_tensor *wf_fit_alone(struct wf_model *model, const struct wf_change *change,
                               double weight, struct wf_error *error)
{
    struct wf_shape shape;
    struct wf_low_rank product = product_of(change, change->is_embedding, &shape);
    struct wf_str name = wf_str_of(change->target);
    name.data = wf_model_copy(model, name.data, name.bytes, error);
    if (!name.data || !find_scale(change, weight, &product.scale, error))
        return NULL;
    const struct wf_tensor *like =
        wf_model_new_tensor(model, name, shape.extents, shape.rank, error);
    return like ? wf_low_rank_new(model, like, NULL, &product, error) : NULL;
}
