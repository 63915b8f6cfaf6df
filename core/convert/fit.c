/* The embeddings show where the language model lies. What precedes their name is its *root*. */
#include "core/convert/fit.h"

#include "core/base/text.h"
#include "core/convert/family.h"
#include "core/json/json.h"

#include <inttypes.h>

/* The best come first. A root may also be empty, or be the model type and a dot. */
static const struct embeddings {
    const char *name;
    const char *roots;
    const char *layers; /* what lies between the root and the number of a layer */
} known_embeddings[] = {
    {"shared.weight", "model. transformer.", "encoder.block."},
    {"embed_tokens.weight", "model.", "layers."},
    {"wte.weight", "transformer.", "h. blocks."},
    {"embed_in.weight", "", "layers."},
    {"embeddings.word_embeddings.weight", "bert. roberta. deberta.", "encoder.layer."},
    {"embeddings.tok_embeddings.weight", "model.", "layers."},
    {"word_embeddings.weight", "transformer.", "h."},
    {"embeddings.weight", "backbone. model.", "layers."},
};

/* The roots of a language model that is part of another. */
static const char inner_roots[] =
    "model.language_model. language_model.model. model.text_model. model.decoder. model.encoder.";

/* A model with several parts may nest them in any way, but it gives none of them these names. */
static const char trainers_steps[] = "app ema model module net network state_dict";

struct fit {
    const struct wf_model *model;
    const struct wf_json *text; /* the config of the language model */
    bool is_known;              /* it is one language model, of a family in the table */
    bool has_parts;
    const struct embeddings *kind;
    const struct wf_tensor *embeddings; /* NULL if none were found */
    struct wf_str root;
    struct wf_str excess; /* the start of `root`, where the class has no such step */
    bool is_certain;      /* `root` is one that classes have, apart from `excess` */
};

static bool is_family(const struct wf_json *config)
{
    const struct wf_family *family;
    for (size_t i = 0; (family = wf_family_at(i)); i++)
        if (wf_str_is(wf_json_string(wf_json_get(config, "model_type")), family->model_type))
            return true;
    return false;
}

/* Takes whole steps off the end of a name, if they are `end`. */
static bool strip_steps(struct wf_str *name, struct wf_str end)
{
    size_t rest = name->bytes - end.bytes;
    if (name->bytes < end.bytes || !wf_str_equal(wf_str_from(*name, rest), end) ||
        (rest > 0 && name->data[rest - 1] != '.'))
        return false;
    name->bytes = rest;
    return true;
}

static bool strip_any(struct wf_str *name, const char *ends)
{
    for (struct wf_str rest = wf_str_of(ends); rest.bytes > 0;)
        if (strip_steps(name, wf_str_take_until(&rest, ' ')))
            return true;
    return false;
}

static void judge_root(struct fit *fit)
{
    struct wf_str untyped = fit->excess = fit->root;
    bool has_type = wf_str_strip_suffix(&untyped, ".") && fit->model->architecture.bytes > 0 &&
                    strip_steps(&untyped, fit->model->architecture);
    fit->excess = has_type ? untyped : fit->root;
    fit->is_certain = has_type || (!fit->is_known && strip_any(&fit->excess, inner_roots)) ||
                      strip_any(&fit->excess, fit->kind->roots) || fit->is_known ||
                      fit->root.bytes == 0;
    struct wf_str steps = fit->excess;
    if (!fit->is_known && steps.bytes > 0 &&
        (wf_json_get(fit->model->config, "auto_map") ||
         wf_str_is(fit->model->architecture, "shieldgemma2") ||
         (fit->has_parts && !wf_is_among(wf_str_take_until(&steps, '.'), trainers_steps))))
        fit->is_certain = false;
    fit->excess.bytes *= fit->is_certain;
}

/* A checkpoint may hold the model twice, as with a moving average. */
static bool is_better(const struct fit *a, const struct fit *b)
{
    if (!b->embeddings || a->is_certain != b->is_certain)
        return a->is_certain || !b->embeddings;
    return a->excess.bytes != b->excess.bytes ? a->excess.bytes < b->excess.bytes
                                              : a->kind < b->kind;
}

static struct fit survey(const struct wf_model *model)
{
    const struct wf_json *text = wf_json_get(model->config, "text_config");
    struct fit best = {model, wf_json_is_object(text) ? text : model->config,
                       .is_known = !wf_json_is_object(text) && is_family(model->config)};
    WF_JSON_EACH(member, model->config)
        best.has_parts |= wf_json_get(member, "model_type") != NULL;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct fit each = best;
        each.embeddings = model->tensors[i];
        each.root = each.embeddings->name.unique;
        size_t row = 0;
        while (row < WF_COUNT(known_embeddings) &&
               !strip_steps(&each.root, wf_str_of(known_embeddings[row].name)))
            row++;
        if (row == WF_COUNT(known_embeddings) || each.embeddings->rank != 2)
            continue;
        each.kind = &known_embeddings[row];
        judge_root(&each);
        best = is_better(&each, &best) ? each : best;
    }
    return best;
}

/* The first of these members that is a whole number. `value` is 0 if there is none. */
struct size {
    struct wf_str name;
    uint64_t value;
};

static struct size size_in(const struct fit *fit, const char *names)
{
    struct size size = {0};
    for (struct wf_str rest = wf_str_of(names); rest.bytes > 0;) {
        size.name = wf_str_take_until(&rest, ' ');
        if (wf_json_natural(wf_json_get(fit->text, WF_ESCAPED(size.name)), &size.value))
            return size;
    }
    return (struct size){0};
}

static bool check_extent(const struct wf_tensor *tensor, uint32_t axis, struct size size,
                         struct wf_error *error)
{
    if (!tensor || tensor->rank != 2 || size.value == 0 || tensor->shape[axis] == size.value)
        return true;
    return wf_fail(error, "tensor %s has %" PRIu64 " %s, and the config's %.*s asks for %" PRIu64,
                   tensor->name.shown, tensor->shape[axis], axis == 0 ? "rows" : "columns",
                   (int)size.name.bytes, size.name.data, size.value);
}

static const struct wf_tensor *find_under_root(const struct fit *fit, const char *name)
{
    for (uint32_t i = 0; i < fit->model->tensor_count; i++) {
        struct wf_str root = fit->model->tensors[i]->name.unique;
        if (wf_str_strip_suffix(&root, name) && wf_str_equal(root, fit->root))
            return fit->model->tensors[i];
    }
    return NULL;
}

/* Other types pad and factor their tables in their own ways, and transformers checks shapes too. */
static bool check_sizes(const struct fit *fit, struct wf_error *error)
{
    struct size hidden = size_in(fit, "hidden_size n_embd n_embed d_model");
    uint64_t heads = size_in(fit, "num_attention_heads").value;
    uint64_t head_size = size_in(fit, "head_dim").value;
    if (head_size == 0 && heads > 0 && fit->is_known)
        head_size = hidden.value / heads;
    struct size keys = {wf_str_of("number of heads"), size_in(fit, "num_key_value_heads").value};
    keys.value *= head_size;
    return !is_family(fit->text) ||
           (check_extent(fit->embeddings, 1, hidden, error) &&
            check_extent(fit->embeddings, 0, size_in(fit, "vocab_size"), error) &&
            check_extent(find_under_root(fit, "layers.0.self_attn.k_proj.weight"), 0, keys,
                         error) &&
            check_extent(find_under_root(fit, "layers.0.mlp.up_proj.weight"), 0,
                         size_in(fit, "intermediate_size"), error));
}

static bool find_layer(const struct fit *fit, struct wf_str name, uint64_t *layer)
{
    if (name.bytes < fit->root.bytes || memcmp(name.data, fit->root.data, fit->root.bytes) != 0)
        return false;
    name = wf_str_from(name, fit->root.bytes);
    for (struct wf_str rest = wf_str_of(fit->kind->layers); rest.bytes > 0;)
        if (wf_str_strip_prefix(&name, WF_ESCAPED(wf_str_take_until(&rest, ' '))))
            return wf_str_take_natural(&name, layer);
    return false;
}

/* The tensors are in natural order, and so the layers are too. */
static bool check_layers(const struct fit *fit, struct wf_error *error)
{
    struct size stated = size_in(fit, "num_hidden_layers n_layer n_layers num_layers");
    uint64_t count = 0;
    for (uint32_t i = 0; i < fit->model->tensor_count; i++) {
        uint64_t layer;
        count += find_layer(fit, fit->model->tensors[i]->name.unique, &layer) && layer == count;
    }
    bool may_loop = !is_family(fit->text) && count > 0 && stated.value % count == 0;
    if (stated.value == 0 || (count == 0 && !fit->is_known) || may_loop ||
        (count >= stated.value &&
         count - stated.value <= size_in(fit, "num_nextn_predict_layers").value))
        return true;
    return wf_fail(error,
                   "the tensors are of %" PRIu64 " layers, and the config's %.*s is %" PRIu64,
                   count, (int)stated.name.bytes, stated.name.data, stated.value);
}

static const struct wf_tensor *find_head(const struct fit *fit)
{
    for (uint32_t i = 0; i < fit->model->tensor_count; i++) {
        struct wf_str root = fit->model->tensors[i]->name.unique;
        if (strip_any(&root, "lm_head.weight embed_out.weight") && root.bytes <= fit->root.bytes &&
            memcmp(root.data, fit->root.data, root.bytes) == 0)
            return fit->model->tensors[i];
    }
    return NULL;
}

static bool is_untied(const struct fit *fit)
{
    const struct wf_json *tie = wf_json_get(fit->model->config, "tie_word_embeddings");
    return wf_json_is_false(tie ? tie : wf_json_get(fit->text, "tie_word_embeddings"));
}

static bool check_head(const struct fit *fit, struct wf_error *error)
{
    const struct wf_json *config = fit->model->config;
    struct wf_str name = wf_json_string(wf_json_at(wf_json_get(config, "architectures"), 0));
    bool generates = wf_str_ends_with(name, "ForCausalLM") ||
                     wf_str_ends_with(name, "Generation") || wf_str_is(name, "GPT2LMHeadModel");
    return !generates || !is_family(fit->text) || !is_untied(fit) || find_head(fit) ||
           wf_fail(error, "the config's %s does not tie its head, and there is no lm_head.weight",
                   WF_ESCAPED(name));
}

static bool check_vision(const struct fit *fit, struct wf_error *error)
{
    if (fit->text == fit->model->config ||
        !wf_json_is_object(wf_json_get(fit->model->config, "vision_config")))
        return true;
    for (uint32_t i = 0; i < fit->model->tensor_count; i++)
        if (wf_str_contains(fit->model->tensors[i]->name.unique, "vis") ||
            wf_str_contains(fit->model->tensors[i]->name.unique, "patch"))
            return true;
    return wf_fail(error, "the config has a vision_config, and the tensors are for text alone");
}

bool wf_fit_check(const struct wf_model *model, struct wf_buffer *assumed, struct wf_error *error)
{
    struct fit fit = survey(model);
    if (!fit.embeddings && fit.is_known)
        return wf_fail(error, "no tensor has the name of the embeddings of the config's %s",
                       WF_ESCAPED(model->architecture));
    if (fit.excess.bytes > 0)
        return wf_fail(error,
                       "the config's class has no tensor %s; give --under a prefix that ends "
                       "with %s",
                       fit.embeddings->name.shown, WF_ESCAPED(fit.excess));
    if (!fit.is_certain || !is_family(fit.text))
        wf_buffer_add_text(assumed, "the tensors are those of the config's class\n");
    return !fit.is_certain || (check_sizes(&fit, error) && check_layers(&fit, error) &&
                               check_head(&fit, error) && check_vision(&fit, error));
}

void wf_fit_find_tied(const struct wf_model *model, const struct wf_tensor **embeddings,
                      const struct wf_tensor **head)
{
    struct fit fit = survey(model);
    const struct wf_tensor *found = fit.embeddings && !is_untied(&fit) ? find_head(&fit) : NULL;
    bool has_both = found && found->has_f32 && !found->unreadable && fit.embeddings->has_f32 &&
                    !fit.embeddings->unreadable;
    *embeddings = has_both ? fit.embeddings : NULL;
    *head = has_both ? found : NULL;
}
