/* The tokenizer that a GGUF's keys stand for, as far as core/convert/tokenizer/ knows its kind. */
#include "core/convert/tokenizer/read/readers.h"
#include "core/convert/tokenizer/tokenizer.h"

#define KEY(name) "tokenizer.ggml." name

/* The rules have put placeholders in the place of tokens that JSON cannot hold. */
static void read_types(struct wf_tokenizer *tokenizer)
{
    const struct wf_value *list = wf_model_value(tokenizer->model, KEY("token_type"));
    struct wf_array types = list && list->type == WF_ARRAY ? list->array : (struct wf_array){0};
    struct wf_array texts = *wf_vocabulary_key(tokenizer->model);
    struct wf_value type, text;
    for (uint32_t id = 0; id < tokenizer->vocabulary.count && wf_array_take(&texts, &text); id++) {
        struct wf_str *token = &tokenizer->vocabulary.tokens[id];
        uint64_t number = WF_TOKEN_NORMAL;
        if (wf_array_take(&types, &type))
            wf_value_as_natural(&type, &number);
        if (wf_str_starts_with(*token, "[unusable token "))
            *token = text.string;
        if (wf_flags_of_type(number))
            wf_token_set_flags(tokenizer, id, wf_flags_of_type(number));
    }
}

static void read_lists(struct wf_tokenizer *tokenizer)
{
    const struct wf_array *merges = wf_tokenizer_list(tokenizer->model, KEY("merges"), WF_STRING);
    const struct wf_array *scores = wf_tokenizer_list(tokenizer->model, KEY("scores"), WF_F32);
    if (merges)
        tokenizer->merges = (struct wf_value){WF_ARRAY, .array = *merges};
    struct wf_array rest = scores && !merges ? *scores : (struct wf_array){0};
    for (struct wf_value score; wf_array_take(&rest, &score);)
        wf_buffer_add(&tokenizer->scores, &score.f32, sizeof score.f32);
}

/* Without its key, a special token is the one with the usual text. */
static void read_specials(struct wf_tokenizer *tokenizer, const struct wf_tokenizer_rules *rules)
{
    static const char *const keys[WF_SPECIALS] = {
        [WF_BOS] = KEY("bos_token_id"),       [WF_EOS] = KEY("eos_token_id"),
        [WF_UNK] = KEY("unknown_token_id"),   [WF_PAD] = KEY("padding_token_id"),
        [WF_SEP] = KEY("seperator_token_id"), [WF_MASK] = KEY("mask_token_id"),
    };
    for (size_t i = 0; i < WF_SPECIALS; i++) {
        const struct wf_value *value = wf_model_value(tokenizer->model, keys[i]);
        uint64_t id;
        if (value && wf_value_as_natural(value, &id))
            tokenizer->special[i] = (uint32_t)wf_min(id, WF_NO_TOKEN - 1);
        else if (rules)
            tokenizer->special[i] = rules->special[i];
    }
}

static bool read_steps(struct wf_tokenizer *tokenizer, const struct wf_tokenizer_rules *rules,
                       struct wf_error *error)
{
    struct wf_buffer text = {0};
    struct wf_arena trees = {0};
    wf_tokenizer_write_steps(rules, &text);
    const struct wf_json *root =
        !text.failed || wf_fail_memory(error)
            ? wf_json_parse((struct wf_str){text.data, text.bytes}, &trees, error)
            : NULL;
    if (root)
        wf_read_pipeline(tokenizer, &(struct wf_pipeline_json){wf_json_get(root, "normalizer"),
                                                               wf_json_get(root, "pre_tokenizer"),
                                                               wf_json_get(root, "post_processor"),
                                                               NULL, wf_json_get(root, "model")});
    wf_arena_free(&trees);
    wf_buffer_free(&text);
    return root != NULL;
}

bool wf_read_gguf_tokenizer(struct wf_tokenizer *tokenizer, struct wf_error *error)
{
    const struct wf_model *model = tokenizer->model;
    const struct wf_array *tokens = wf_vocabulary_key(model);
    if (!tokens) {
        read_specials(tokenizer, NULL);
        return true;
    }
    struct wf_tokenizer_rules rules = {0};
    struct wf_buffer assumed = {0};
    bool is_known = wf_tokenizer_rules_read(&rules, model, &assumed, error) &&
                    read_steps(tokenizer, &rules, error);
    if (is_known) {
        tokenizer->vocabulary = rules.vocabulary;
        rules.vocabulary = (struct wf_vocabulary){0};
    }
    read_specials(tokenizer, is_known ? &rules : NULL);
    wf_tokenizer_rules_free(&rules);
    wf_buffer_free(&assumed);
    if (!is_known &&
        (wf_is_fatal(error) || !wf_vocabulary_of_list(&tokenizer->vocabulary, *tokens, error)))
        return false;
    read_types(tokenizer);
    read_lists(tokenizer);

    /* Unigram and the legacy formats have no steps that a name chooses, so nothing is missing. */
    struct wf_str kind = wf_tokenizer_text(model, KEY("model"));
    return is_known || wf_str_is(kind, "t5") || !wf_model_is_gguf(model);
}
