/* Gives both tensors of a pair one layout, where a runtime keeps the same weight in another. */
#include "core/combine/pairing/matching.h"
#include "core/model/derived.h"
#include "core/ops/computed.h"
#include "core/ops/strided.h"

struct alignment {
    struct wf_pairing *pairing;
    struct wf_error *error;

    /* For each side and kind of ONNX weight: whether shapes show that it is transposed, or not. */
    bool is_transposed[2][WF_AXES_COUNT];
    bool is_straight[2][WF_AXES_COUNT];
    bool has_channels_last[2];
    bool adds_one[2];
    size_t moved[2];
};

static bool replace(struct alignment *alignment, struct wf_pair *pair, unsigned s,
                    const struct wf_tensor *values)
{
    const struct wf_tensor **place = wf_pair_side(pair, s);
    *place = wf_stand_in(alignment->pairing, values, *place, *place, alignment->error);
    return *place != NULL;
}

static bool are_transposes(struct wf_pair pair)
{
    return pair.a->rank == 2 && pair.b->rank == 2 && pair.a->shape[0] == pair.b->shape[1] &&
           pair.a->shape[1] == pair.b->shape[0];
}

/* The axes of an ONNX weight that kept its name, which does not tell how the original lay. */
static enum wf_axes unsettled_axes(const struct wf_side *side, const struct wf_tensor *tensor)
{
    enum wf_axes axes = wf_axes_of(side, tensor);
    return axes != WF_AXES_OUT_IN &&
                   strcmp(tensor->name.shown, wf_tensor_as_stored(tensor)->name.shown) == 0
               ? axes
               : WF_AXES_OTHER;
}

/* Square matrices go the way of the others of their kind. */
static void survey(struct alignment *alignment, unsigned s)
{
    struct wf_pairing *pairing = alignment->pairing;
    for (struct wf_pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
        enum wf_axes axes = unsettled_axes(&pairing->sides[s], *wf_pair_side(pair, s));
        bool fits = wf_pair_fit(*pair) == WF_FIT_WHOLE;
        alignment->is_transposed[s][axes] |= are_transposes(*pair) && !fits;
        alignment->is_straight[s][axes] |= !are_transposes(*pair) && fits;
    }
}

static bool needs_transposing(const struct alignment *alignment, struct wf_pair pair, unsigned s)
{
    const struct wf_side *sides = alignment->pairing->sides;
    const struct wf_tensor *tensor = *wf_pair_side(&pair, s);
    if (!sides[s].onnx || !are_transposes(pair))
        return false;
    enum wf_axes own = wf_axes_of(&sides[s], tensor);
    enum wf_axes other = wf_axes_of(&sides[!s], *wf_pair_side(&pair, !s));
    if (own != WF_AXES_OTHER && other != WF_AXES_OTHER)
        return s == 1 && (own == WF_AXES_IN_OUT) != (other == WF_AXES_IN_OUT);
    own = unsettled_axes(&sides[s], tensor);
    if (own == WF_AXES_OTHER)
        return false;
    if (wf_pair_fit(pair) != WF_FIT_WHOLE)
        return true;
    bool is_likely = alignment->is_transposed[s][own] ||
                     (own == WF_AXES_PACKED && !wf_str_ends_with(tensor->name.unique, ".weight"));
    return is_likely && !alignment->is_straight[s][own];
}

/* MLX keeps a convolution as [out, kernel..., in], and torch as [out, in, kernel...]. */
static bool has_channels_last(const struct wf_tensor *own, const struct wf_tensor *other)
{
    uint32_t rank = own->rank;
    if (rank < 3 || other->rank != rank || own->elements == 0 || own->shape[0] != other->shape[0] ||
        own->shape[rank - 1] != other->shape[1] ||
        memcmp(own->shape + 1, other->shape + 2, (rank - 2) * sizeof *own->shape) != 0)
        return false;
    return rank > 3 || wf_str_contains(own->name.unique, "conv");
}

static bool move_channels(struct alignment *alignment, struct wf_pair *pair, unsigned s)
{
    struct wf_model *owner = alignment->pairing->owner;
    const struct wf_tensor *own = *wf_pair_side(pair, s);
    const struct wf_tensor *other = *wf_pair_side(pair, !s);
    uint64_t out = other->shape[0], in = other->shape[1];
    const uint64_t shape[] = {out, own->elements / out / in, in};
    const struct wf_tensor *moved = wf_model_new_view(owner, own, shape, 3, alignment->error);
    moved = moved ? wf_transpose(owner, moved, alignment->error) : NULL;
    return moved &&
           replace(alignment, pair, s,
                   wf_model_new_view(owner, moved, other->shape, other->rank, alignment->error));
}

static bool align(struct alignment *alignment, struct wf_pair *pair, unsigned s)
{
    struct wf_model *owner = alignment->pairing->owner;
    const struct wf_tensor *own = *wf_pair_side(pair, s);
    if (!own->has_f32)
        return true;
    if (alignment->adds_one[s] && wf_str_ends_with(own->name.unique, "norm.weight"))
        return replace(alignment, pair, s,
                       wf_map_values(owner, own, WF_X_MINUS_1, alignment->error));
    if (needs_transposing(alignment, *pair, s)) {
        alignment->moved[s]++;
        return replace(alignment, pair, s, wf_transpose(owner, own, alignment->error));
    }
    if (!alignment->has_channels_last[s] || !has_channels_last(own, *wf_pair_side(pair, !s)))
        return true;
    alignment->moved[s]++;
    return move_channels(alignment, pair, s);
}

static bool is_mlx(const struct wf_model *model)
{
    const struct wf_value *format = wf_model_value(model, "format");
    return format && format->type == WF_STRING && wf_str_is(format->string, "mlx");
}

/* Gemma multiplies by 1 + weight, and onnxruntime-genai stores that sum. */
static bool adds_one(const struct wf_side *side, const struct wf_side *other)
{
    static const char *const families[] = {"gemma", "gemma2", "gemma3", "gemma3_text"};
    bool is_gemma = false;
    for (size_t i = 0; i < WF_COUNT(families); i++)
        is_gemma |= wf_str_is(other->model->architecture, families[i]);
    for (uint32_t i = 0; is_gemma && side->onnx && !other->onnx && i < side->onnx->tensor_count;
         i++)
        if (wf_str_ends_with(side->onnx->tensors[i]->name.stored, ".final_norm_layernorm.weight"))
            return true;
    return false;
}

bool wf_align_layouts(struct wf_matching *matching)
{
    struct wf_pairing *pairing = &matching->pairing;
    const struct wf_side *sides = pairing->sides;
    struct alignment alignment = {.pairing = pairing, .error = matching->error};
    for (unsigned s = 0; s < 2; s++) {
        alignment.has_channels_last[s] = is_mlx(sides[s].model) && !is_mlx(sides[!s].model);
        alignment.adds_one[s] = adds_one(&sides[s], &sides[!s]);
        if (sides[s].onnx)
            survey(&alignment, s);
    }
    for (unsigned s = 0; s < 2; s++) {
        for (size_t i = 0; i < pairing->count; i++)
            if (!align(&alignment, &pairing->pairs[i], s))
                return false;
        if (alignment.moved[s] > 0)
            wf_buffer_printf(&pairing->notes, "The axes of %zu %s of %c are put in %c's order.\n",
                             alignment.moved[s], alignment.moved[s] == 1 ? "tensor" : "tensors",
                             "AB"[s], "AB"[!s]);
    }
    return true;
}
