/*
 * The special tokens, and which of them are put around a text. A flag is written where llama.cpp's
 * converter writes it, and wherever llama.cpp would otherwise assume the opposite.
 */
#include "core/base/text.h"
#include "core/convert/export/tokenizer/stages.h"

#define KEY WF_TOKENIZER_KEY

/* These two follow those of enum wf_special. */
enum {
    END_OF_TURN = WF_SPECIALS,
    END_OF_MESSAGE,
    ROLES
};

#define GEMMA_END_OF_TURN 107
#define GRANITE_TOKENS 49152

static const struct {
    const char *key;
    const char *in_config;
} roles[ROLES] = {
    [WF_BOS] = {KEY("bos_token_id"), "bos_token_id"},
    [WF_EOS] = {KEY("eos_token_id"), "eos_token_id"},
    [WF_UNK] = {KEY("unknown_token_id"), "unk_token_id"},
    [WF_PAD] = {KEY("padding_token_id"), "pad_token_id"},
    [WF_SEP] = {KEY("seperator_token_id"), "sep_token_id"}, /* sic */
    [WF_MASK] = {KEY("mask_token_id"), "mask_token_id"},
    [END_OF_TURN] = {KEY("eot_token_id"), "eot_token_id"},
    [END_OF_MESSAGE] = {KEY("eom_token_id"), "eom_token_id"},
};

/* What the converter takes for a token that the files do not name. */
static const struct {
    const char *architectures;
    unsigned role;
    const char *text;
} usual_tokens[] = {
    {"glm4", WF_BOS, "<|endoftext|>"},
    {"glm4", WF_EOS, "<|endoftext|>"},
    {"glm4moe", WF_BOS, "[gMASK]"},
    {"glm4 glm4moe", WF_UNK, "<|endoftext|>"},
    {"glm4 glm4moe", END_OF_TURN, "<|user|>"},
    {"glm4moe", END_OF_MESSAGE, "<|observation|>"},
    {"llama", END_OF_TURN, WF_SPACE_MARK "<EOT>"},
};

struct flag {
    bool is_on;
    bool is_stated;
};

struct specials {
    struct wf_tokenizer_draft *draft;
    uint32_t ids[ROLES];
    struct flag adds_bos, adds_eos, adds_sep;
};

static bool is_token(const struct wf_tokenizer_draft *draft, uint64_t id)
{
    return id < draft->rows && wf_token_text(draft->tokenizer, id).data;
}

/* The first candidate that is a token counts. */
static void offer(struct specials *specials, unsigned role, uint64_t id)
{
    if (specials->ids[role] == WF_NO_TOKEN && is_token(specials->draft, id))
        specials->ids[role] = (uint32_t)id;
}

static void offer_from_config(struct specials *specials, const struct wf_json *config)
{
    for (unsigned role = 0; role < ROLES; role++) {
        const struct wf_json *stated = wf_json_get(config, roles[role].in_config);
        uint64_t id;
        if (wf_json_natural(wf_json_is_array(stated) ? wf_json_first(stated) : stated, &id))
            offer(specials, role, id);
    }
}

static void find_ids(struct specials *specials)
{
    const struct wf_tokenizer_draft *draft = specials->draft;
    const struct wf_tokenizer *tokenizer = draft->tokenizer;
    const struct wf_json *config = tokenizer->model->config;
    struct wf_str first = wf_tokenizer_text(tokenizer->model, "tokenizer_config.cls_token");
    for (unsigned role = 0; role < WF_SPECIALS; role++)
        offer(specials, role, tokenizer->special[role]);
    offer(specials, WF_BOS, wf_token_find(tokenizer, first));
    offer(specials, WF_EOS, tokenizer->special[WF_SEP]);
    offer_from_config(specials, config);
    offer_from_config(specials, wf_json_get(config, "text_config"));
    for (size_t i = 0; i < WF_COUNT(usual_tokens); i++)
        if (wf_is_among(draft->architecture, usual_tokens[i].architectures))
            offer(specials, usual_tokens[i].role,
                  wf_token_find(tokenizer, wf_str_of(usual_tokens[i].text)));

    /* The converter goes by the id alone, which in a new vocabulary may be a word. */
    if (wf_str_is(draft->architecture, "gemma") &&
        wf_str_starts_with(wf_token_text(tokenizer, GEMMA_END_OF_TURN), "<"))
        offer(specials, END_OF_TURN, GEMMA_END_OF_TURN);
}

/* Takes the next item of a template such as "1 $A 2:1", if it is a token. */
static uint32_t take_token(const struct wf_tokenizer_draft *draft, struct wf_str *items)
{
    struct wf_str rest = *items, item = wf_str_take_until(&rest, ' ');
    uint64_t id;
    if (!wf_str_take_natural(&item, &id) || !is_token(draft, id))
        return WF_NO_TOKEN;
    *items = rest;
    return (uint32_t)id;
}

/* GLM starts a text with two tokens, and llama.cpp adds one. A chat has both from its template. */
static bool chat_has(const struct wf_tokenizer *tokenizer, uint32_t id)
{
    const struct wf_value *chat =
        wf_settings_find(&tokenizer->templates, wf_str_of("chat_template"));
    const char *token = wf_token_text(tokenizer, id).data;
    return chat && token && wf_str_contains(chat->string, token);
}

static bool read_single(struct specials *specials)
{
    const struct wf_tokenizer_draft *draft = specials->draft;
    struct wf_str whole = wf_draft_part(draft, "post_processor"), items = whole;
    uint32_t first = take_token(draft, &items), second = take_token(draft, &items);
    bool has_text = wf_str_is(wf_str_take_until(&items, ' '), "$A");
    uint32_t last = take_token(draft, &items);
    if (!has_text || items.bytes > 0 ||
        (second != WF_NO_TOKEN && !chat_has(draft->tokenizer, second)))
        return wf_fail(draft->error,
                       "llama.cpp can put one token before a text and one after it, but the "
                       "post_processor is %s",
                       WF_ESCAPED(whole));
    if (first != WF_NO_TOKEN) {
        specials->ids[WF_BOS] = first;
        specials->adds_bos = (struct flag){true, true};
    }
    if (last != WF_NO_TOKEN) {
        if (last != specials->ids[WF_EOS])
            offer(specials, END_OF_TURN, specials->ids[WF_EOS]);
        specials->ids[WF_EOS] = last;
        specials->adds_eos = (struct flag){true, true};
    }
    return true;
}

/* llama.cpp writes a pair as BOS A EOS SEP B EOS, with each token only if its flag is set. */
static void read_pair(struct specials *specials)
{
    const struct wf_tokenizer_draft *draft = specials->draft;
    struct wf_str items = wf_draft_part(draft, "post_processor.pair");
    while (items.bytes > 0 && !wf_str_is(wf_str_take_until(&items, ' '), "$A"))
        continue;
    uint32_t middle = take_token(draft, &items);
    specials->adds_sep.is_stated = middle != WF_NO_TOKEN;
    if (specials->adds_eos.is_on)
        middle = take_token(draft, &items);
    specials->adds_sep.is_on = middle != WF_NO_TOKEN &&
                               (middle == specials->ids[WF_SEP] || middle == specials->ids[WF_EOS]);
    if (specials->adds_sep.is_on)
        offer(specials, WF_SEP, middle);
}

/* The config counts only where the post-processor says nothing. */
static void settle(const struct wf_tokenizer_draft *draft, struct flag *flag, const char *key)
{
    flag->is_stated = flag->is_stated || draft->tokenizer->has_plain_processor ||
                      wf_tokenizer_flag(draft->tokenizer->model, key, &flag->is_on);
}

static bool find_flags(struct specials *specials)
{
    const struct wf_tokenizer_draft *draft = specials->draft;
    if (wf_draft_has_steps(draft)) {
        if (!read_single(specials))
            return false;
        read_pair(specials);
    } else {
        specials->adds_bos.is_on = draft->implies_bos;
        specials->adds_eos.is_on = draft->algorithm == WF_AS_BERT || draft->algorithm == WF_AS_T5;
    }
    settle(draft, &specials->adds_bos, "tokenizer_config.add_bos_token");
    settle(draft, &specials->adds_eos, "tokenizer_config.add_eos_token");
    specials->adds_bos.is_stated |=
        wf_str_is(draft->architecture, "phi2") || draft->rows == GRANITE_TOKENS;
    return true;
}

/* For WordPiece llama.cpp ignores the flags, and ends a text with the separator. */
static bool check_ends(struct specials *specials)
{
    struct wf_tokenizer_draft *draft = specials->draft;
    if (draft->algorithm == WF_AS_BERT) {
        specials->ids[WF_SEP] = specials->ids[WF_EOS];
        if (!specials->adds_bos.is_on || !specials->adds_eos.is_on)
            return wf_fail(draft->error, "llama.cpp's WordPiece always puts tokens around a text");
    }
    if (draft->algorithm == WF_AS_GEMMA4)
        specials->adds_bos.is_on = specials->adds_bos.is_stated = true; /* llama.cpp insists */
    bool lacks_bos = specials->adds_bos.is_on && specials->ids[WF_BOS] == WF_NO_TOKEN;
    bool lacks_eos = specials->adds_eos.is_on && specials->ids[WF_EOS] == WF_NO_TOKEN;
    return (!lacks_bos && !lacks_eos) ||
           wf_fail(draft->error, "it adds %s to a text, but does not say which token that is",
                   wf_special_names[lacks_bos ? WF_BOS : WF_EOS]);
}

static void add_flag(struct wf_tokenizer_draft *draft, const char *key, struct flag flag,
                     bool is_implied)
{
    if (flag.is_stated || flag.is_on != is_implied)
        wf_draft_add_flag(draft, key, flag.is_on);
}

bool wf_draft_add_specials(struct wf_tokenizer_draft *draft)
{
    struct specials specials = {.draft = draft};
    memset(specials.ids, 0xff, sizeof specials.ids);
    find_ids(&specials);
    if (!find_flags(&specials) || !check_ends(&specials))
        return false;
    for (unsigned role = 0; role < ROLES; role++)
        if (specials.ids[role] != WF_NO_TOKEN)
            wf_draft_add_number(draft, roles[role].key, specials.ids[role]);
    add_flag(draft, KEY("add_bos_token"), specials.adds_bos, draft->implies_bos);
    add_flag(draft, KEY("add_eos_token"), specials.adds_eos, draft->algorithm == WF_AS_T5);
    add_flag(draft, KEY("add_sep_token"), specials.adds_sep, draft->algorithm == WF_AS_BERT);
    return true;
}
