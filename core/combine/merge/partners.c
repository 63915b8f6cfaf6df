#include "core/combine/merge/partners.h"

#include "core/assemble/patterns.h"
#include "core/combine/lora/lora.h"
#include "core/convert/fit.h"
#include "core/model/derived.h"
#include "core/model/expansion.h"
#include "core/model/print.h"
#include "core/ops/boxes.h"
#include "core/ops/sample.h"
#include "core/ops/strided.h"

#include <stdlib.h>

/* The tensors that have a row for each token or position. */
static const char tables[] = "*emb* *wte.weight *wpe.weight *shared.weight *lm_head.* "
                             "output.weight output.bias *predictions.* *vocab_projector.* "
                             "proj_out.weight";

static const char optimizer_state[] = "optim* *.optim* *.exp_avg *.exp_avg_sq *.momentum_buffer";

struct search {
    struct wf_partners *partners;
    /* By `sequence`: the partners so far of the parts of a fused tensor. */
    const struct wf_tensor *(*parts)[WF_MAX_FUSED_PARTS];
    struct wf_error *error;
};

static bool is_float(const struct wf_tensor *tensor)
{
    return tensor && (!tensor->dtype || tensor->dtype->number == WF_NUMBER_FLOAT ||
                      tensor->dtype->number == WF_NUMBER_QUANTIZED);
}

static const char *path_of(const struct search *search, unsigned side)
{
    return (side == 0 ? search->partners->model : search->partners->other)->sources[0]->path;
}

static bool fits(struct wf_pair pair)
{
    if (!is_float(pair.a) || !is_float(pair.b))
        return false;
    struct wf_str name = pair.a->name.unique;
    if (wf_pair_fit(pair) == WF_FIT_ROWS)
        return pair.a->rank <= 2 && wf_matches(name, tables);
    return wf_pair_fit(pair) == WF_FIT_WHOLE ||
           (wf_str_is(name, "final_logits_bias") && pair.a->rank == 2 && pair.b->rank == 2 &&
            pair.a->shape[0] == 1 && pair.b->shape[0] == 1); /* BART's has its tokens in one row */
}

/* Whether the merge is whole without this pair, which does not fit. */
static bool is_dispensable(struct wf_pair pair)
{
    const struct wf_tensor *tensor = wf_pair_either(pair);
    return (pair.is_exempt && !(pair.a && pair.b)) || wf_tensor_is_bookkeeping(tensor) ||
           (!pair.a && wf_matches(tensor->name.unique, optimizer_state));
}

static bool refuse_misfit(const struct search *search, struct wf_pair pair)
{
    const char *name = wf_pair_either(pair)->name.shown;
    if (!pair.a || !pair.b)
        return wf_fail(search->error, "tensor %s has no partner in %s", name,
                       path_of(search, pair.a != NULL));
    struct wf_buffer text = {0};
    for (unsigned side = 0; side < 2; side++) {
        const struct wf_tensor *tensor = *wf_pair_side(&pair, side);
        wf_buffer_printf(&text, "%s%s [", side == 0 ? "" : " and ", tensor->dtype_name);
        wf_print_shape(&text, tensor, ", ");
        wf_buffer_printf(&text, "] in %s", path_of(search, side));
    }
    if (text.failed)
        wf_error_set_memory(search->error);
    else
        wf_error_set(search->error, "tensor %s has no partner of its %s: it is %.*s", name,
                     is_float(pair.a) && is_float(pair.b) ? "shape" : "kind", (int)text.bytes,
                     text.data);
    wf_buffer_free(&text);
    return false;
}

/* Codes that were not decoded would pass for integers, and their scales for weights. */
static bool check_values(const struct search *search, struct wf_pair pair)
{
    for (unsigned side = 0; side < 2; side++) {
        const struct wf_tensor *tensor = *wf_pair_side(&pair, side);
        if (tensor && !tensor->has_f32)
            return wf_fail(search->error, "tensor %s of %s has no f32", tensor->name.shown,
                           path_of(search, side));
        for (; tensor; tensor = tensor->origin)
            if (!wf_tensor_check_expansion(tensor, search->error))
                return false;
    }
    return true;
}

static bool is_transposition(const struct wf_tensor *made)
{
    return made->rank == 2 && made->origin->rank == 2 &&
           (made->inputs[0]->op == &wf_op_transpose ||
            (made->elements == made->origin->elements && made->shape[0] != made->origin->shape[0]));
}

/* Sets `pair->b` to the partners of all parts of the fused tensor, or to NULL if some are to come.
 */
static bool join_parts(const struct search *search, const struct wf_tensor *own,
                       struct wf_pair *pair)
{
    const struct wf_tensor *whole = pair->a->origin;
    const struct wf_tensor **parts = search->parts[own->sequence];
    uint64_t elements = 0;
    size_t count = 0;
    parts[pair->part - 1] = pair->b;
    pair->b = NULL;
    while (count < WF_MAX_FUSED_PARTS && parts[count])
        elements += parts[count++]->elements;
    return elements < whole->elements ||
           (pair->b = wf_concat(search->partners->owner, parts, count, 1, whole->shape, whole->rank,
                                search->error));
}

/* Where pairing has reshaped the model's tensor to fit, this does the reverse to the partner. */
static bool add_partner(const struct search *search, struct wf_pair pair)
{
    struct wf_partners *partners = search->partners;
    const struct wf_tensor *own = wf_pairing_origin(partners->model, pair.a);
    for (; pair.a != own && pair.b; pair.a = pair.a->origin) {
        bool ok;
        if (own && is_transposition(pair.a)) {
            ok = (pair.b = wf_transpose(partners->owner, pair.b, search->error));
        } else if (own && pair.part > 0) {
            ok = join_parts(search, own, &pair);
            pair.part = 0;
        } else {
            ok = wf_fail(search->error,
                         "tensor %s has another form in %s, which cannot be undone; name that "
                         "model as MODEL",
                         pair.a->name.shown, path_of(search, 1));
        }
        if (!ok)
            return false;
    }
    if (pair.b)
        partners->of[own->sequence] = pair.b;
    return true;
}

/* Whether pairing has let the model's tied tensor stand in for a copy that only the other stores.
 */
static bool is_twin(const struct search *search, struct wf_pair pair)
{
    return pair.a && pair.b && pair.a->origin && pair.a->inputs[0] == pair.a->origin &&
           wf_pairing_origin(search->partners->model, pair.a) != pair.a;
}

static bool add_pair(const struct search *search, struct wf_pair pair)
{
    bool does_fit = fits(pair);
    if (is_twin(search, pair) || (!does_fit && is_dispensable(pair)))
        return true;
    if (does_fit)
        return add_partner(search, pair);
    return (!is_float(pair.a) && !is_float(pair.b)) || refuse_misfit(search, pair);
}

/* One tensor of the merge cannot hold both of two that were trained apart. */
static bool check_tie(const struct search *search, const struct wf_tensor *tied,
                      const struct wf_tensor *copy)
{
    const struct wf_tensor *original = tied ? search->partners->of[tied->sequence] : NULL;
    bool are_equal = true;
    if (original && copy && !original->unreadable && !copy->unreadable &&
        !wf_tensors_look_equal(original, copy, &are_equal, search->error))
        return false;
    return are_equal ||
           wf_fail(search->error,
                   "tensor %s has values of its own in %s, but is tied to %s in %s; "
                   "name the untied model as MODEL",
                   copy->name.shown, path_of(search, 1), tied->name.shown, path_of(search, 0));
}

static bool check_ties(const struct search *search, const struct wf_pairing *pairing)
{
    const struct wf_partners *partners = search->partners;
    for (const struct wf_pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count;
         pair++)
        if (is_twin(search, *pair) &&
            !check_tie(search, wf_pairing_origin(partners->model, pair->a), pair->b))
            return false;
    const struct wf_tensor *embeddings, *head;
    bool is_tied = false;
    wf_fit_find_tied(partners->model, &embeddings, &head);
    return (!head || wf_tensors_look_equal(embeddings, head, &is_tied, search->error)) &&
           (!is_tied || check_tie(search, embeddings, partners->of[head->sequence]));
}

/* A weight with no f32 goes first, since its stored pieces would only be found to lack partners. */
static bool take_pairs(struct wf_partners *partners, const struct wf_pairing *pairing,
                       struct wf_error *error)
{
    struct search search = {
        partners, wf_alloc((partners->model->tensor_count + 1) * sizeof *search.parts, error),
        error};
    bool ok = search.parts && wf_model_hold(partners->owner, pairing->owner, error);
    for (size_t i = 0; ok && i < pairing->count; i++)
        ok = (!fits(pairing->pairs[i]) && is_dispensable(pairing->pairs[i])) ||
             check_values(&search, pairing->pairs[i]);
    for (size_t i = 0; ok && i < pairing->count; i++)
        ok = add_pair(&search, pairing->pairs[i]);
    free(search.parts);
    return ok && check_ties(&search, pairing);
}

static bool check_models(const struct wf_model *model, const struct wf_model *other,
                         struct wf_error *error)
{
    if (model->warnings.is_rotated || other->warnings.is_rotated)
        return wf_fail(error, "%s: " WF_ROTATED,
                       (model->warnings.is_rotated ? model : other)->sources[0]->path);
    return !wf_lora_is_adapter(other) || wf_lora_is_adapter(model) ||
           wf_fail(error, "it is an adapter, which --lora merges");
}

/* Two architectures of GGUF may order the rows of a tensor of one name in different ways. */
static bool have_other_layouts(const struct wf_model *model, const struct wf_model *other)
{
    return model->naming == WF_NAMING_GGUF && other->naming == WF_NAMING_GGUF &&
           !wf_str_equal(model->architecture, other->architecture);
}

bool wf_partners_find(struct wf_partners *partners, struct wf_pairing_options options,
                      struct wf_error *error)
{
    const struct wf_model *model = partners->model;
    if (!check_models(model, partners->other, error))
        return false;
    struct wf_pairing pairing;
    struct wf_model *renamed = NULL;
    options.renamed_a = &renamed;
    bool ok = wf_pairing_find(&pairing, model, partners->other, options, error);
    partners->needs_hf_names = !options.as_stored && have_other_layouts(model, partners->other);
    for (size_t i = 0; ok && renamed && renamed != model && i < pairing.count; i++)
        partners->needs_hf_names |= wf_pairing_origin(renamed, pairing.pairs[i].a) != NULL;
    ok = ok && (partners->needs_hf_names || take_pairs(partners, &pairing, error));
    wf_pairing_free(&pairing);
    wf_model_close(renamed);
    return ok;
}
