/*
 * Matches a tokenizer's steps with one of llama.cpp's algorithms. Steps are compared as the texts
 * that core/convert/tokenizer/read/steps.c makes of them, and any that is not named here is
 * refused.
 */
#include "core/base/text.h"
#include "core/convert/export/tokenizer/stages.h"

#define KEY WF_TOKENIZER_KEY
#define COLLAPSE_TO(space) "Replace(content=\"" space "\", pattern=(Regex=\" {2,}\"))"

static bool refuse_part(const struct wf_tokenizer_draft *draft, const char *name)
{
    struct wf_str text = wf_draft_part(draft, name);
    return wf_fail(draft->error, "llama.cpp has no %s like this one: %s", name,
                   text.bytes > 0 ? WF_ESCAPED(text) : "null");
}

/* Takes a step off the front of a part's text, if it is there. */
static bool take_step(struct wf_str *steps, const char *step)
{
    if (!wf_str_strip_prefix(steps, step))
        return false;
    wf_str_strip_prefix(steps, " ");
    return true;
}

static void set_algorithm(struct wf_tokenizer_draft *draft, enum wf_gguf_tokenizer algorithm)
{
    static const struct {
        const char *model, *pre;
        bool implies_bos;
    } rows[] = {
        [WF_AS_GPT2] = {"gpt2", NULL, false},    [WF_AS_LLAMA] = {"llama", "default", true},
        [WF_AS_GEMMA4] = {"gemma4", NULL, true}, [WF_AS_BERT] = {"bert", "bert-bge", true},
        [WF_AS_T5] = {"t5", "default", false},
    };
    draft->algorithm = algorithm;
    draft->implies_bos = rows[algorithm].implies_bos;
    wf_draft_add_text(draft, KEY("model"), wf_str_of(rows[algorithm].model));
    if (rows[algorithm].pre)
        wf_draft_add_text(draft, KEY("pre"), wf_str_of(rows[algorithm].pre));
}

static bool add_byte_level(struct wf_tokenizer_draft *draft, const struct wf_splits *splits,
                           bool is_nfc)
{
    bool adds_space = true;
    if (!wf_has_merges(draft->tokenizer))
        return wf_fail(draft->error, "it has no merges");
    set_algorithm(draft, WF_AS_GPT2);
    if (is_nfc)
        wf_draft_add_flag(draft, KEY("normalizer.nfc"), true);
    if (wf_draft_stated(draft, "add_prefix_space", &adds_space) && !adds_space)
        wf_draft_add_flag(draft, KEY("add_space_prefix"), false);
    return wf_draft_add_pre_tokenizer(draft, splits);
}

static bool add_named_byte_level(struct wf_tokenizer_draft *draft, const char *name)
{
    const struct wf_pre_tokenizer *row = wf_pre_tokenizer_find(wf_str_of(name));
    struct wf_splits splits = wf_splits_of(row);
    return add_byte_level(draft, &splits, row->nfc == WF_NFC_ALWAYS);
}

static bool match_byte_level(struct wf_tokenizer_draft *draft)
{
    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    struct wf_splits splits = tokenizer->splits;
    struct wf_str normalizer = wf_draft_part(draft, "normalizer");
    bool is_nfc = take_step(&normalizer, "NFC()");
    if (normalizer.bytes > 0)
        return refuse_part(draft, "normalizer");

    /* llama.cpp leaves out one of Falcon's last steps, across whose cuts Falcon has no merges. */
    if (wf_str_is(draft->architecture, "falcon") && splits.count < WF_MAX_SPLITS &&
        wf_str_is(tokenizer->after_splits, "ByteLevel Split(\\p{N}+) Split([0-9][0-9][0-9])"))
        splits.steps[splits.count++].pattern = wf_str_of("[0-9][0-9][0-9]");
    else if (!wf_str_is(tokenizer->after_splits, "ByteLevel") ||
             !wf_str_is(wf_draft_part(draft, "prepend_scheme"), "never"))
        return refuse_part(draft, "pre_tokenizer");
    return add_byte_level(draft, &splits, is_nfc);
}

/* llama.cpp does not split at spaces, which is all the same if no token reaches across one. */
static bool check_words(const struct wf_tokenizer_draft *draft)
{
    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    for (uint32_t id = 0; id < tokenizer->vocabulary.count; id++) {
        struct wf_str text = wf_token_text(tokenizer, id);
        if (text.bytes > 0 && !wf_token_flags(tokenizer, id) &&
            wf_str_contains(wf_str_from(text, 1), WF_SPACE_MARK))
            return wf_fail(draft->error,
                           "llama.cpp does not split at spaces, and would make the token \"%s\"",
                           WF_ESCAPED(text));
    }
    return true;
}

/* `steps` are what is left of the pre-tokenizer. */
static bool match_metaspace(struct wf_tokenizer_draft *draft, struct wf_str steps, bool *adds_space)
{
    struct wf_str scheme = wf_draft_part(draft, "prepend_scheme");
    bool splits = take_step(&steps, "SplitAtSpaces");
    if (draft->tokenizer->splits.count > 0 || !wf_str_is(steps, "Metaspace"))
        return refuse_part(draft, "pre_tokenizer");
    *adds_space = !wf_str_is(scheme, "never");
    if (wf_is_among(scheme, "first always"))
        wf_draft_add_text(draft, KEY("metaspace.prepend_scheme"), scheme);
    return !splits || check_words(draft);
}

/* The config decides about the space, as in transformers' class for Llama. */
static bool add_character_level(struct wf_tokenizer_draft *draft, bool adds_space)
{
    bool is_stated = wf_draft_stated(draft, "add_prefix_space", &adds_space);
    bool has_own =
        wf_str_is(draft->architecture, "gemma4") && !adds_space && wf_has_merges(draft->tokenizer);
    set_algorithm(draft, has_own ? WF_AS_GEMMA4 : WF_AS_LLAMA);
    if (is_stated || !adds_space)
        wf_draft_add_flag(draft, KEY("add_space_prefix"), adds_space);
    return true;
}

static bool match_character_level(struct wf_tokenizer_draft *draft)
{
    bool adds_space;
    if (!wf_has_merges(draft->tokenizer))
        return wf_fail(draft->error, "it has no merges");
    if (wf_draft_part(draft, "normalizer").bytes > 0)
        return refuse_part(draft, "normalizer");
    return match_metaspace(draft, draft->tokenizer->after_splits, &adds_space) &&
           add_character_level(draft, adds_space);
}

/* The table starts with the size of its trie, and its strings follow that. */
static bool add_unigram(struct wf_tokenizer_draft *draft, const struct wf_sentencepiece *steps)
{
    struct wf_str table = steps->charsmap;
    if (table.bytes > 0 && (table.bytes < sizeof(uint32_t) ||
                            wf_load_u32(table.data) >= table.bytes - sizeof(uint32_t)))
        return wf_fail(draft->error, "its precompiled_charsmap is damaged");
    set_algorithm(draft, WF_AS_T5);
    wf_draft_add_flag(draft, KEY("add_space_prefix"), steps->adds_space);
    wf_draft_add_flag(draft, KEY("remove_extra_whitespaces"), steps->merges_spaces);
    struct wf_buffer list = {0};
    wf_buffer_add(&list, table.data, table.bytes);
    if (table.bytes > 0)
        wf_draft_add_list(draft, KEY("precompiled_charsmap"), WF_U8, table.bytes, &list);
    wf_buffer_free(&list);
    return true;
}

static bool decode_base64(struct wf_str text, struct wf_buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0, count = 0;
    for (size_t i = 0; i < text.bytes && text.data[i] != '='; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((count += 6) >= 8)
            wf_buffer_add_uint(out, bits >> (count -= 8), 1);
    }
    return true;
}

static bool match_unigram_normalizer(struct wf_tokenizer_draft *draft,
                                     struct wf_sentencepiece *steps)
{
    struct wf_str normalizer = wf_draft_part(draft, "normalizer");
    if (wf_str_strip_prefix(&normalizer, "Precompiled(precompiled_charsmap=\"")) {
        struct wf_buffer table = {0};
        bool is_valid = decode_base64(wf_str_take_until(&normalizer, '"'), &table);
        steps->charsmap = wf_tokenizer_keep(draft->tokenizer, &table);
        if (!is_valid || !take_step(&normalizer, ")"))
            return wf_fail(draft->error, "its precompiled_charsmap is damaged");
    }
    bool strips = take_step(&normalizer, "Strip(strip_right=true)");
    steps->merges_spaces = take_step(&normalizer, COLLAPSE_TO(" ")) ||
                           take_step(&normalizer, COLLAPSE_TO(WF_SPACE_MARK));
    return (normalizer.bytes == 0 && (steps->merges_spaces || !strips)) ||
           refuse_part(draft, "normalizer");
}

static bool match_unigram(struct wf_tokenizer_draft *draft, struct wf_str model)
{
    struct wf_tokenizer *tokenizer = draft->tokenizer;
    struct wf_sentencepiece steps = {0};
    struct wf_str pre_tokenizer = tokenizer->after_splits;
    uint64_t unknown;
    if (!wf_str_strip_prefix(&model, "unk_id=") || !wf_str_to_natural(model, &unknown) ||
        !wf_token_text(tokenizer, unknown).data || tokenizer->scores.bytes == 0)
        return refuse_part(draft, "model");
    tokenizer->special[WF_UNK] = (uint32_t)unknown;
    if (!match_unigram_normalizer(draft, &steps))
        return false;
    /* llama.cpp knows only the plain space, into which the table turns the others. */
    steps.merges_spaces |=
        steps.charsmap.bytes > 0 && take_step(&pre_tokenizer, "WhitespaceSplit()");
    return match_metaspace(draft, pre_tokenizer, &steps.adds_space) &&
           (steps.adds_space || !steps.merges_spaces || refuse_part(draft, "pre_tokenizer")) &&
           add_unigram(draft, &steps);
}

/* The config goes before tokenizer.json, as in transformers' class for BERT. */
static bool add_wordpiece(struct wf_tokenizer_draft *draft, bool lowercases, bool strips_accents)
{
    bool follows_case = strips_accents == lowercases, splits_chinese = true;
    if (wf_draft_stated(draft, "tokenize_chinese_chars", &splits_chinese) && !splits_chinese)
        return wf_fail(draft->error, "llama.cpp cannot have tokenize_chinese_chars=false");
    if (wf_draft_stated(draft, "do_lower_case", &lowercases) && follows_case)
        strips_accents = lowercases;
    wf_draft_stated(draft, "strip_accents", &strips_accents);

    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    for (uint32_t id = 0; lowercases && id < tokenizer->vocabulary.count; id++)
        if ((wf_token_flags(tokenizer, id) & (WF_IS_SPECIAL | WF_IS_NORMALIZED)) ==
            WF_IS_NORMALIZED)
            return wf_fail(draft->error,
                           "llama.cpp would find the added token \"%s\" in only one letter case",
                           WF_ESCAPED(wf_token_text(tokenizer, id)));
    set_algorithm(draft, WF_AS_BERT);
    wf_draft_add_flag(draft, KEY("normalizer.lowercase"), lowercases);
    if (strips_accents != lowercases)
        wf_draft_add_flag(draft, KEY("normalizer.strip_accents"), strips_accents);
    return tokenizer->special[WF_UNK] != WF_NO_TOKEN ||
           wf_fail(draft->error, "it has no token for unknown words");
}

static bool match_wordpiece(struct wf_tokenizer_draft *draft, struct wf_str model)
{
    struct wf_tokenizer *tokenizer = draft->tokenizer;
    uint64_t longest;
    if (!wf_str_strip_prefix(&model,
                             "continuing_subword_prefix=\"##\" max_input_chars_per_word=") ||
        !wf_str_take_natural(&model, &longest) || !wf_str_strip_prefix(&model, " unk_token=\""))
        return refuse_part(draft, "model");
    tokenizer->special[WF_UNK] = wf_token_find(tokenizer, wf_str_take_until(&model, '"'));
    if (!wf_str_is(wf_draft_part(draft, "pre_tokenizer"), "BertPreTokenizer()"))
        return refuse_part(draft, "pre_tokenizer");

    struct wf_str normalizer = wf_draft_part(draft, "normalizer");
    bool is_bert = take_step(&normalizer, "BertNormalizer( clean_text chinese");
    bool lowercases = take_step(&normalizer, "lowercase");
    bool strips_accents = take_step(&normalizer, "strip_accents");
    return is_bert && wf_str_is(normalizer, ")") ? add_wordpiece(draft, lowercases, strips_accents)
                                                 : refuse_part(draft, "normalizer");
}

static bool match_tokenizer_json(struct wf_tokenizer_draft *draft)
{
    struct wf_str model = wf_draft_part(draft, "model");
    if (take_step(&model, "Unigram"))
        return match_unigram(draft, model);
    if (take_step(&model, "WordPiece"))
        return match_wordpiece(draft, model);
    bool is_bpe = take_step(&model, "BPE");
    bool has_bytes = take_step(&model, "byte_fallback=true");
    bool is_byte_level = wf_str_contains(draft->tokenizer->after_splits, "ByteLevel");
    take_step(&model, "dropout=0.0");
    if (!is_bpe || model.bytes > 0)
        return refuse_part(draft, "model");
    if (!is_byte_level && !has_bytes)
        return wf_fail(draft->error, "llama.cpp's BPE needs a ByteLevel step or byte_fallback");
    return is_byte_level ? match_byte_level(draft) : match_character_level(draft);
}

static bool match_sentencepiece(struct wf_tokenizer_draft *draft)
{
    struct wf_tokenizer *tokenizer = draft->tokenizer;
    const struct wf_sentencepiece *model = &tokenizer->sentencepiece;
    const char *unknown = memchr(model->types.data, WF_TOKEN_UNKNOWN, model->types.bytes);
    if (!unknown || model->algorithm == WF_PIECES_UNTOLD)
        return wf_fail(draft->error, "its SentencePiece model is not whole");
    tokenizer->special[WF_UNK] = (uint32_t)(unknown - model->types.data);
    if (model->algorithm == WF_PIECES_OTHER || !model->marks_word_starts)
        return wf_fail(draft->error, "llama.cpp has SentencePiece only as BPE or Unigram, with "
                                     "spaces marked at the starts of words");
    if (model->algorithm == WF_PIECES_UNIGRAM)
        return !memchr(model->types.data, WF_TOKEN_BYTE, model->types.bytes)
                   ? add_unigram(draft, model)
                   : wf_fail(draft->error, "llama.cpp's Unigram cannot fall back on bytes");
    return model->charsmap.bytes == 0 && !model->merges_spaces
               ? add_character_level(draft, model->adds_space)
               : wf_fail(draft->error, "its SentencePiece model normalizes a text, which "
                                       "llama.cpp does not do for BPE");
}

/* Gives a special token that the files do not name the text that its class would. */
static void assume_special(struct wf_tokenizer *tokenizer, enum wf_special which, const char *text)
{
    if (tokenizer->special[which] != WF_NO_TOKEN)
        return;
    uint32_t id = tokenizer->special[which] = wf_token_find(tokenizer, wf_str_of(text));
    if (id != WF_NO_TOKEN)
        wf_token_set_flags(tokenizer, id, WF_IS_ADDED | WF_IS_SPECIAL);
}

/* With only vocab.txt, or vocab.json and merges.txt, the steps lie in the code of a class. */
static bool match_class(struct wf_tokenizer_draft *draft)
{
    static const char *const of_bert[WF_SPECIALS] = {
        [WF_BOS] = "[CLS]", [WF_EOS] = "[SEP]", [WF_UNK] = "[UNK]",
        [WF_PAD] = "[PAD]", [WF_SEP] = "[SEP]", [WF_MASK] = "[MASK]",
    };
    struct wf_tokenizer *tokenizer = draft->tokenizer;
    struct wf_str name = wf_tokenizer_text(tokenizer->model, "tokenizer_config.tokenizer_class");
    bool adds_space = false;
    wf_draft_stated(draft, "add_prefix_space", &adds_space);
    wf_str_strip_suffix(&name, "Fast");
    name = name.bytes > 0 ? name : draft->architecture;
    if (wf_is_among(name, "bert BertTokenizer DistilBertTokenizer")) {
        for (enum wf_special which = WF_BOS; which < WF_SPECIALS; which++)
            assume_special(tokenizer, which, of_bert[which]);
        return add_wordpiece(draft, true, true);
    }
    if (adds_space ||
        !wf_is_among(name, "gpt2 GPT2Tokenizer CodeGenTokenizer qwen2 Qwen2Tokenizer"))
        return wf_fail(draft->error, "it has no " WF_HF_TOKENIZER " to tell the steps of %s",
                       WF_ESCAPED(name));
    assume_special(tokenizer, WF_EOS, "<|endoftext|>");
    return add_named_byte_level(draft,
                                wf_str_starts_with_any_case(name, "qwen2") ? "qwen2" : "gpt-2");
}

bool wf_draft_add_algorithm(struct wf_tokenizer_draft *draft)
{
    if (wf_draft_has_steps(draft))
        return match_tokenizer_json(draft);
    return draft->tokenizer->sentencepiece.types.bytes > 0 ? match_sentencepiece(draft)
                                                           : match_class(draft);
}
