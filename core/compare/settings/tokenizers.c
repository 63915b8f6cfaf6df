#include "core/compare/settings/tokenizers.h"

#include "core/base/text.h"
#include "core/compare/settings/files.h"
#include "core/compare/settings/specials.h"
#include "core/compare/settings/vocabularies.h"

#define KEY(name) "tokenizer.ggml." name

/* Takes the next key of the model that begins with `prefix`, from `*index` on. NULL at the end. */
static const struct wf_key *next_key(const struct wf_model *model, const char *prefix,
                                     uint32_t *index)
{
    while (*index < model->key_count)
        if (wf_str_starts_with(model->keys[(*index)++]->name.stored, prefix))
            return model->keys[*index - 1];
    return NULL;
}

bool wf_have_one_tokenizer(const struct wf_model *a, const struct wf_model *b)
{
    if (!wf_model_is_gguf(a) || !wf_model_is_gguf(b) || a->side_files != b->side_files)
        return false;
    for (uint32_t i = 0, j = 0;;) {
        const struct wf_key *x = next_key(a, "tokenizer.", &i), *y = next_key(b, "tokenizer.", &j);
        if (!x || !y)
            return x == y;
        if (!wf_str_equal(x->name.stored, y->name.stored) || !wf_values_equal(&x->value, &y->value))
            return false;
    }
}

static bool is_nfc_or_none(const struct wf_value *normalizer)
{
    return normalizer->string.bytes == 0 || wf_str_is(normalizer->string, "NFC()");
}

/* Whether a part differs only in what the GGUF among the two has no key for. */
static bool is_beyond_gguf(const struct wf_model *gguf, const struct wf_setting_pairs *part)
{
    if (wf_str_is(part->name, "normalizer"))
        return is_nfc_or_none(part->values[0]) && is_nfc_or_none(part->values[1]) &&
               !wf_model_value(gguf, KEY("normalizer.nfc"));
    if (!wf_str_is(part->name, "prepend_scheme"))
        return wf_str_is(part->name, "ignore_merges");
    struct wf_str a = part->values[0]->string, b = part->values[1]->string;
    return !wf_str_is(a, "never") && !wf_str_is(b, "never") &&
           (wf_str_is(a, "legacy") || wf_str_is(b, "legacy"));
}

/* The flags for the first and last token tell more than the post-processor that they shape. */
static bool skips_processor(const struct wf_tokenizer *const sides[2], struct wf_str name)
{
    static const char *const flags[] = {"add_bos_token", "add_eos_token"};
    if (sides[0]->is_overridden != sides[1]->is_overridden ||
        (wf_str_ends_with(name, ".pair") && (sides[0]->is_gguf || sides[1]->is_gguf)))
        return true;
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        if (!wf_mean_the_same(wf_tokenizer_part(sides[0], flags[i]),
                              wf_tokenizer_part(sides[1], flags[i])))
            return true;
    return false;
}

static bool compare_part(const struct wf_review *review, const struct wf_tokenizer *const sides[2],
                         const struct wf_setting_pairs *part)
{
    bool is_mixed = sides[0]->is_gguf != sides[1]->is_gguf;
    bool are_alike = false;
    if (wf_str_starts_with(part->name, "post_processor") && skips_processor(sides, part->name))
        return true;
    if (wf_str_is(part->name, "pre_tokenizer") &&
        wf_str_equal(sides[0]->after_splits, sides[1]->after_splits) &&
        !wf_split_alike(&sides[0]->splits, &sides[1]->splits, &(uint64_t){WF_SPLITS_BUDGET},
                        &are_alike, review->error))
        return false;
    if (!are_alike)
        wf_changes_add_copy(review->changes, part->name, part->values,
                            !is_mixed || !is_beyond_gguf(sides[sides[1]->is_gguf]->model, part),
                            NULL);
    return true;
}

/* These parts exist only where a checkpoint names a token that its vocabulary lacks. */
static bool is_stray_token(struct wf_str name)
{
    return wf_str_starts_with(name, "added_tokens_decoder.") ||
           (wf_str_ends_with(name, "_token") && !wf_str_starts_with(name, "add_"));
}

static bool compare_parts(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    for (struct wf_setting_pairs part = {.lists = {&sides[0]->parts, &sides[1]->parts}};
         wf_settings_next_pair(&part);) {
        unsigned s = part.values[0] == NULL;
        if (part.values[!s]) {
            if (!wf_mean_the_same(part.values[0], part.values[1]) &&
                !compare_part(review, sides, &part))
                return false;
        } else if (is_stray_token(part.name)) {
            wf_changes_add_copy(review->changes, part.name, part.values, true, NULL);
        } else if (wf_str_is(part.name, "pre_tokenizer") && !sides[!s]->gap.code) {
            wf_review_not_held(review, part.name, s, part.values[s]);
        }
    }
    return true;
}

static void compare_if_in_both(const struct wf_review *review, const char *key, const char *name)
{
    const struct wf_value *a = wf_model_value(review->models[0], key);
    const struct wf_value *b = wf_model_value(review->models[1], key);
    if (a && b && a->type != WF_JSON && b->type != WF_JSON)
        wf_review_compare(review, wf_str_of(name), a, b);
}

/* Keys and members that only a tokenizer's own library knows the meaning of. */
static void compare_options(const struct wf_review *review,
                            const struct wf_tokenizer *const sides[2])
{
    static const char *const keys[] = {
        "tokenizer_config.add_prefix_space",
        "tokenizer_config.legacy",
        "tokenizer_config.split_special_tokens",
        "tokenizer_config.strip_accents",
        "tokenizer_config.tokenize_chinese_chars",
        KEY("remove_extra_whitespaces"),
        KEY("precompiled_charsmap"),
        KEY("add_sep_token"),
        KEY("fim_pre_token_id"),
        KEY("fim_suf_token_id"),
        KEY("fim_mid_token_id"),
        KEY("suppress_tokens"),
    };
    static const char *const without_parts[] = {
        "tokenizer_config.add_bos_token",
        "tokenizer_config.add_eos_token",
        "tokenizer_config.do_lower_case",
        KEY("add_bos_token"),
        KEY("add_eos_token"),
        KEY("add_space_prefix"),
    };
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        compare_if_in_both(review, keys[i], strrchr(keys[i], '.') + 1);
    if (wf_tokenizer_part(sides[0], "model") && wf_tokenizer_part(sides[1], "model"))
        return;
    for (size_t i = 0; i < WF_COUNT(without_parts); i++)
        compare_if_in_both(review, without_parts[i], strrchr(without_parts[i], '.') + 1);
    if (!sides[0]->is_gguf || !sides[1]->is_gguf)
        return;
    compare_if_in_both(review, KEY("model"), "model");
    wf_review_compare(review, wf_str_of("pre_tokenizer"),
                      wf_model_value(review->models[0], KEY("pre")),
                      wf_model_value(review->models[1], KEY("pre")));
}

/* What is not understood can still be equal, if both sides store it in the same way. */
static bool compare_unread(const struct wf_review *review,
                           const struct wf_tokenizer *const sides[2])
{
    static const char *const files[] = {
        WF_HF_TOKENIZER,
        WF_HF_TOKENIZER_CONFIG,
        "vocab.json",
        "vocab.txt",
        "merges.txt",
        "added_tokens.json",
        "special_tokens_map.json",
        "chat_template.json",
    };
    if ((sides[0]->is_gguf && sides[1]->is_gguf) || (!sides[0]->gap.code && !sides[1]->gap.code))
        return true;
    for (size_t i = 0; i < WF_COUNT(files); i++)
        if (!wf_compare_file_bytes(review, files[i]))
            return false;
    for (unsigned s = 0; s < 2; s++) {
        bool is_alike = sides[!s]->gap.code && !sides[0]->is_gguf && !sides[1]->is_gguf &&
                        strcmp(sides[0]->gap.text, sides[1]->gap.text) == 0 &&
                        !strchr(sides[s]->gap.text, '/');
        if (sides[s]->gap.code && !is_alike)
            wf_review_doubt(review, s, "tokenizer", sides[s]->gap.text);
    }
    return true;
}

static bool compare_both(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    bool has[] = {sides[0]->vocabulary.count > 0, sides[1]->vocabulary.count > 0};
    if (has[0] && has[1] && !wf_compare_vocabularies(review, sides))
        return false;
    if (has[0] != has[1] && !sides[has[0]]->gap.code)
        wf_review_doubt(review, has[0], "tokenizer", "no file with its vocabulary is known");
    for (struct wf_setting_pairs pair = {.lists = {&sides[0]->templates, &sides[1]->templates}};
         wf_settings_next_pair(&pair);)
        wf_review_compare(review, pair.name, pair.values[0], pair.values[1]);
    compare_options(review, sides);
    return compare_parts(review, sides) && compare_unread(review, sides);
}

bool wf_compare_tokenizers(const struct wf_review *review,
                           const struct wf_tokenizer *const sides[2])
{
    if (!wf_compare_specials(review, sides))
        return false;
    if (sides[0]->exists && sides[1]->exists)
        return compare_both(review, sides);
    unsigned s = sides[1]->exists;
    if (sides[s]->exists) {
        char text[32];
        (void)wf_snprintf(text, sizeof text, "%u tokens", sides[s]->vocabulary.count);
        struct wf_value size = wf_text_value(wf_str_of(text));
        /* A GGUF can always hold one. */
        const struct wf_value *values[] = {s == 0 ? &size : NULL, s == 1 ? &size : NULL};
        wf_changes_add_copy(review->changes, wf_str_of("tokenizer"), values,
                            wf_model_is_gguf(sides[0]->model) && wf_model_is_gguf(sides[1]->model),
                            NULL);
    }
    return true;
}
