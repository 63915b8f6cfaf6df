/* One file may store a tied weight under each of its names, and the other only once. */
#include "core/combine/pairing/matching.h"
#include "core/json/json.h"

/* Both lists have ends of names. Of the originals, the first that a model has is the one. */
static const struct tie {
    const char *copies[9];
    const char *originals[8];
} ties[] = {
    {{"lm_head.weight", "lm_head.decoder.weight", "predictions.decoder.weight",
      "vocab_projector.weight", "proj_out.weight", "encoder.embed_tokens.weight",
      "decoder.embed_tokens.weight", "^output.weight"},
     {"shared.weight", "embed_tokens.weight", "wte.weight", "word_embeddings.weight",
      "tok_embeddings.weight", "backbone.embeddings.weight", "^token_embd.weight"}},
    {{"lm_head.decoder.bias", "predictions.decoder.bias"}, {"lm_head.bias", "predictions.bias"}},
};

/* With a ^, the end must be the whole name. */
static bool has_end(const struct wf_tensor *tensor, const char *end)
{
    struct wf_str name = wf_str_of(tensor->name.shown);
    if (*end == '^')
        return wf_str_is(name, end + 1);
    return wf_str_strip_suffix(&name, end) && (name.bytes == 0 || wf_str_ends_with(name, "."));
}

static bool is_copy(const struct wf_tensor *tensor, const struct tie *tie)
{
    const char *const *end = tie->copies;
    while (*end && !has_end(tensor, *end))
        end++;
    return *end != NULL;
}

static struct wf_pair find_original(const struct wf_pairing *pairing, const struct tie *tie)
{
    for (const char *const *end = tie->originals; *end; end++)
        for (size_t i = 0; i < pairing->count; i++)
            if (has_end(pairing->pairs[i].a, *end))
                return pairing->pairs[i];
    return (struct wf_pair){0};
}

static bool is_untied(const struct wf_model *model)
{
    const char *name = "tie_word_embeddings";
    const struct wf_json *stated = wf_json_get(model->config, name);
    return wf_json_is_false(stated ? stated
                                   : wf_json_get(wf_json_get(model->config, "text_config"), name));
}

/* Where the other model says nothing, it is enough that the copy shares its original's bytes. */
static bool is_tied(const struct wf_model *other, const struct wf_tensor *copy,
                    const struct wf_tensor *original)
{
    return !is_untied(other) &&
           (other->config || (wf_model_is_gguf(other) && other->architecture.bytes > 0) ||
            (copy->source && copy->source == original->source && copy->offset == original->offset));
}

/* The first leftover with one of these ends, or NULL. */
static struct wf_leftover *find_leftover(const struct wf_leftovers *rest, const char *const *ends)
{
    for (; *ends; ends++)
        WF_EACH_LEFTOVER(item, rest) {
            if (has_end(item->tensor, *ends))
                return item;
        }
    return NULL;
}

/* Each file stores the weight once, but side `s` under the name of the copy. */
static void pair_names(struct wf_matching *matching, unsigned s, const struct tie *tie)
{
    const struct wf_side *sides = matching->pairing.sides;
    struct wf_leftover *copy = find_leftover(&matching->rest[s], tie->copies);
    struct wf_leftover *original = copy ? find_leftover(&matching->rest[!s], tie->originals) : NULL;
    if (!original || !sides[!s].model->config || is_untied(sides[0].model) ||
        is_untied(sides[1].model) || find_leftover(&matching->rest[s], tie->originals) ||
        wf_shapes_fit(copy->tensor, original->tensor) != WF_FIT_WHOLE)
        return;
    wf_buffer_printf(&matching->pairing.notes, "%c stores the tied %s as %s.\n", "AB"[s],
                     original -> tensor -> name.shown, copy->tensor->name.shown);
    wf_add_pair(matching, s, wf_take(matching, s, copy), wf_take(matching, !s, original));
}

static bool pair_copies(struct wf_matching *matching, unsigned s, const struct tie *tie)
{
    struct wf_pairing *pairing = &matching->pairing;
    if (!find_leftover(&matching->rest[s], tie->copies) ||
        find_leftover(&matching->rest[!s], tie->copies))
        return true;
    struct wf_pair original = find_original(pairing, tie);
    if (!original.a) {
        pair_names(matching, s, tie);
        return true;
    }
    const struct wf_tensor *own = *wf_pair_side(&original, s);
    const struct wf_tensor *other = *wf_pair_side(&original, !s);
    struct wf_name_list names = {0};
    WF_EACH_LEFTOVER(item, &matching->rest[s]) {
        const struct wf_tensor *copy = item->tensor;
        if (!is_copy(copy, tie) || wf_shapes_fit(copy, own) != WF_FIT_WHOLE ||
            !is_tied(pairing->sides[!s].model, copy, own))
            continue;
        const struct wf_tensor *twin = wf_stand_in(pairing, other, other, copy, matching->error);
        if (!twin)
            return false;
        wf_add_pair(matching, s, wf_take(matching, s, item), twin);
        wf_name_list_add(&names, copy->name.shown);
    }
    if (names.count > 0)
        wf_buffer_printf(&pairing->notes, "In %c, %s is tied to %s.\n", "AB"[!s], names.text,
                         other->name.shown);
    return true;
}

bool wf_pair_tied(struct wf_matching *matching)
{
    for (size_t i = 0; i < WF_COUNT(ties); i++)
        if (!pair_copies(matching, 0, &ties[i]) || !pair_copies(matching, 1, &ties[i]))
            return false;
    return true;
}
