/* GGUF's lists of tokens, types, scores and merges. */
#include "core/base/text.h"
#include "core/base/utf8.h"
#include "core/convert/export/tokenizer/stages.h"
#include "core/convert/tokenizer/read/readers.h"
#include "core/convert/tokenizer/replay.h"

#include <math.h>
#include <stdlib.h>

#define KEY WF_TOKENIZER_KEY
#define SENTENCEPIECE_FILE "tokenizer.model"

/* The converter's scores for the tokens that have none. */
#define ADDED_SCORE (-1000.0F)
#define PADDING_SCORE (-10000.0F)

/* llama.cpp prints only user-defined tokens, and its parser of chats must see these of Gemma 4. */
#define PRINTED_TOKENS                                                                             \
    "<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|\"|>"

struct lister {
    struct wf_tokenizer_draft *draft;
    const struct wf_tokenizer *pieces; /* NULL, or SentencePiece's file, with types and scores */
    bool rescores_specials;            /* of that file too, as if they were added to it */
    struct wf_replay *replays;         /* NULL, or what gives the scores without one */
    struct wf_buffer texts, types, scores;
};

struct token {
    struct wf_str text;
    enum wf_token_type type;
    float score;
};

static bool is_between(struct wf_str text, const char *start, const char *end)
{
    return wf_str_starts_with(text, start) && wf_str_ends_with(text, end);
}

/* Several models do not mark their special tokens, so the converter also goes by their looks. */
static bool looks_special(struct wf_str text)
{
    return is_between(text, "<|", "|>") || is_between(text, "<｜", "｜>") ||
           is_between(text, "<unused", ">") || wf_is_among(text, "<pad> <mask> <2mass> [@BOS@]");
}

static bool is_byte(struct wf_str text)
{
    return text.bytes == strlen("<0x00>") && is_between(text, "<0x", ">");
}

static bool is_added(enum wf_token_type type)
{
    return type == WF_TOKEN_CONTROL || type == WF_TOKEN_USER_DEFINED;
}

static enum wf_token_type type_of(const struct wf_tokenizer_draft *draft, uint32_t id)
{
    struct wf_str text = wf_token_text(draft->tokenizer, id);
    unsigned flags = wf_token_flags(draft->tokenizer, id);
    bool has_bytes = draft->algorithm == WF_AS_LLAMA || draft->algorithm == WF_AS_GEMMA4;
    if (draft->algorithm == WF_AS_T5 && id == draft->tokenizer->special[WF_UNK])
        return WF_TOKEN_UNKNOWN;
    if (!flags)
        return has_bytes && is_byte(text) ? WF_TOKEN_BYTE : WF_TOKEN_NORMAL;
    if (draft->algorithm == WF_AS_GEMMA4 && wf_is_among(text, PRINTED_TOKENS))
        return WF_TOKEN_USER_DEFINED;
    return flags & WF_IS_SPECIAL || looks_special(text) ? WF_TOKEN_CONTROL : WF_TOKEN_USER_DEFINED;
}

static void follow_sentencepiece(const struct lister *lister, uint32_t id, struct token *token)
{
    const struct wf_buffer *types = &lister->pieces->sentencepiece.types;
    enum wf_token_type own = id < types->bytes ? (uint8_t)types->data[id] : WF_TOKEN_UNUSED;
    bool is_special = own == WF_TOKEN_UNKNOWN || own == WF_TOKEN_CONTROL;
    if (is_added(token->type) && (!is_special || lister->rescores_specials)) {
        token->score = ADDED_SCORE;
    } else {
        token->type = own == WF_TOKEN_USER_DEFINED ? WF_TOKEN_NORMAL : own;
        token->score = wf_token_score(lister->pieces, id);
    }
}

static struct token describe(const struct lister *lister, uint32_t id)
{
    const struct wf_tokenizer_draft *draft = lister->draft;
    struct token token = {wf_token_text(draft->tokenizer, id), type_of(draft, id), ADDED_SCORE};
    if (!token.text.data)
        return (struct token){.type = WF_TOKEN_UNUSED, .score = PADDING_SCORE};
    if (lister->pieces)
        follow_sentencepiece(lister, id, &token);
    else if (lister->replays)
        token.score = wf_replay_score(lister->replays[id]);
    else if (draft->algorithm == WF_AS_T5)
        token.score = wf_token_score(draft->tokenizer, id);
    return token;
}

static void add_with_spaces(struct wf_buffer *out, struct wf_str text)
{
    while (text.bytes > 0) {
        struct wf_str character = wf_utf8_take(&text).encoded;
        if (wf_str_is(character, WF_SPACE_MARK))
            character = wf_str_of(" ");
        wf_buffer_add(out, character.data, character.bytes);
    }
}

/*
 * llama.cpp looks for user-defined tokens before it marks spaces, and SentencePiece after. It marks
 * the pieces that start a word, where WordPiece marks the others.
 */
static void spell(const struct lister *lister, uint32_t id, struct token token,
                  struct wf_buffer *out)
{
    bool is_piece = lister->draft->algorithm == WF_AS_BERT && token.type == WF_TOKEN_NORMAL;
    if (!token.text.data) {
        wf_buffer_printf(out, "[PAD%u]", id);
    } else if (lister->pieces && token.type == WF_TOKEN_USER_DEFINED) {
        add_with_spaces(out, token.text);
    } else {
        if (is_piece && !wf_str_strip_prefix(&token.text, "##"))
            wf_buffer_add_text(out, WF_SPACE_MARK);
        wf_buffer_add(out, token.text.data, token.text.bytes);
    }
}

static bool check_token(const struct lister *lister, uint32_t id, struct token token)
{
    const struct wf_tokenizer_draft *draft = lister->draft;
    unsigned flags = wf_token_flags(draft->tokenizer, id);
    const char *why = NULL;
    if (!wf_utf8_is_valid(token.text))
        why = "is not UTF-8";
    else if (token.text.bytes > 0 && token.text.data[0] &&
             strlen(token.text.data) < token.text.bytes)
        why = "holds a NUL, at which llama.cpp would cut it";
    else if (isnan(token.score))
        why = "has no score";
    else if (token.type == WF_TOKEN_USER_DEFINED && flags & WF_IS_SINGLE_WORD)
        why = "is only a whole word, but llama.cpp would also find it within one";
    else if (lister->replays && !flags && wf_replay_lacks_merge(lister->replays[id]))
        why = "has no merge, but llama.cpp joins any two tokens that make a third";
    return !why || wf_fail(draft->error, "token %u, \"%s\", %s", id, WF_ESCAPED(token.text), why);
}

static bool fill_lists(struct lister *lister)
{
    struct wf_buffer spelled = {0};
    bool ok = true;
    for (uint32_t id = 0; ok && id < lister->draft->rows; id++) {
        struct token token = describe(lister, id);
        spelled.bytes = 0;
        spell(lister, id, token, &spelled);
        struct wf_value text = wf_text_value((struct wf_str){spelled.data, spelled.bytes});
        wf_value_encode(&lister->texts, &text);
        wf_buffer_add_uint(&lister->types, token.type, sizeof(int32_t));
        wf_buffer_add(&lister->scores, &token.score, sizeof token.score);
        ok = !token.text.data || check_token(lister, id, token);
    }
    ok = ok && ((!spelled.failed && !lister->texts.failed) || wf_fail_memory(lister->draft->error));
    wf_buffer_free(&spelled);
    return ok;
}

/* llama.cpp aborts on a byte that has no token, where other libraries give the unknown token. */
static bool check_bytes(const struct wf_map *texts, struct wf_error *error)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        char name[sizeof "<0x00>"];
        (void)wf_snprintf(name, sizeof name, "<0x%02X>", byte);
        if (!wf_map_get(texts, wf_str_of(name)) &&
            !wf_map_get(texts, (struct wf_str){&(char){(char)byte}, 1}))
            return wf_fail(error, "llama.cpp needs a token for every byte, and there is no %s",
                           name);
    }
    return true;
}

static bool check_texts(const struct lister *lister)
{
    const struct wf_tokenizer_draft *draft = lister->draft;
    struct wf_array list =
        wf_value_array(WF_STRING, draft->rows, lister->texts.data, lister->texts.bytes).array;
    struct wf_map seen = {0};
    bool ok = true;
    for (struct wf_value text; ok && wf_array_take(&list, &text);) {
        size_t count = seen.count;
        ok = (wf_map_put(&seen, text.string, &seen) || wf_fail_memory(draft->error)) &&
             (seen.count > count || text.string.bytes == 0 ||
              wf_fail(draft->error, "llama.cpp cannot load two tokens with the text \"%s\"",
                      WF_ESCAPED(text.string)));
    }
    ok = ok && (draft->algorithm != WF_AS_LLAMA || check_bytes(&seen, draft->error));
    wf_map_free(&seen);
    return ok;
}

/* An added token without a row is of no use to the model, so it can go. */
static bool check_rows(const struct wf_tokenizer_draft *draft)
{
    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    for (uint32_t id = draft->rows; id < tokenizer->vocabulary.count; id++)
        if (wf_token_text(tokenizer, id).data && !wf_token_flags(tokenizer, id))
            return wf_fail(draft->error, "it has %u tokens, but the embeddings have %u rows",
                           tokenizer->vocabulary.count, draft->rows);
    return true;
}

/* A vocabulary that was extended or trained again often lies beside its old tokenizer.model. */
static bool has_same_pieces(const struct wf_tokenizer *tokenizer, const struct wf_tokenizer *pieces)
{
    for (uint32_t id = 0; id < wf_max(tokenizer->vocabulary.count, pieces->vocabulary.count); id++)
        if (!wf_token_flags(tokenizer, id) &&
            !wf_str_equal(wf_token_text(tokenizer, id), wf_token_text(pieces, id)))
            return false;
    return pieces->sentencepiece.algorithm == WF_PIECES_BPE;
}

/* `pieces` is zeroed. A file that cannot be used is passed over, since transformers ignores it. */
static bool find_scores(struct lister *lister, struct wf_tokenizer *pieces)
{
    const struct wf_tokenizer *tokenizer = lister->draft->tokenizer;
    struct wf_error *error = lister->draft->error;
    if (!wf_draft_has_steps(lister->draft)) {
        lister->pieces = tokenizer;
        return true;
    }
    struct wf_buffer text;
    bool is_read = wf_read_side_file(tokenizer->model, SENTENCEPIECE_FILE, NULL, &text, error) &&
                   wf_read_sentencepiece(pieces, &text, error);
    wf_buffer_free(&text);
    if (!is_read && wf_is_fatal(error))
        return false;
    if (is_read && has_same_pieces(tokenizer, pieces))
        lister->pieces = pieces;
    return lister->pieces || (lister->replays = wf_replay_merges(tokenizer, error));
}

static void add_lists(const struct lister *lister)
{
    struct wf_tokenizer_draft *draft = lister->draft;
    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    wf_draft_add_list(draft, KEY("tokens"), WF_STRING, draft->rows, &lister->texts);
    if (draft->algorithm != WF_AS_GPT2 && draft->algorithm != WF_AS_BERT)
        wf_draft_add_list(draft, KEY("scores"), WF_F32, draft->rows, &lister->scores);
    wf_draft_add_list(draft, KEY("token_type"), WF_I32, draft->rows, &lister->types);
    if (draft->algorithm == WF_AS_GPT2 || draft->algorithm == WF_AS_GEMMA4)
        wf_draft_add_list(draft, KEY("merges"), WF_STRING, tokenizer->merges.array.count,
                          &tokenizer->merge_bytes);
}

bool wf_draft_add_tokens(struct wf_tokenizer_draft *draft)
{
    const struct wf_model *checkpoint = draft->tokenizer->model;
    struct lister lister = {
        draft,
        .rescores_specials = wf_str_is(draft->architecture, "phi3") ||
                             wf_model_value(checkpoint, "tokenizer_config.added_tokens_decoder"),
    };
    struct wf_tokenizer *pieces = wf_alloc(sizeof *pieces, draft->error);
    bool ok = pieces && check_rows(draft) &&
              (draft->algorithm != WF_AS_LLAMA || find_scores(&lister, pieces)) &&
              fill_lists(&lister) && check_texts(&lister);
    if (ok)
        add_lists(&lister);
    wf_tokenizer_free(pieces);
    free(lister.replays);
    wf_buffer_free(&lister.texts);
    wf_buffer_free(&lister.types);
    wf_buffer_free(&lister.scores);
    return ok;
}
