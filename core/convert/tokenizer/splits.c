#include "core/convert/tokenizer/splits.h"

#include "core/base/buffer.h"
#include "core/base/utf8.h"

#define PROBES 3000
#define WORDS_IN_PROBE 6
#define PROBE_BYTES 64

static const char *const words[] = {
    "a",
    "the",
    "Z",
    "Word",
    "HTTP",
    "é",
    "É",
    "e\xcc\x81",
    "ß",
    "ǅ",
    "ʰ",
    "ж",
    "Ж",
    "λ",
    "ب",
    "क\xe0\xa4\xbf",
    "中",
    "文字",
    "ひ",
    "カ",
    "한",
    "😀",
    "0",
    "12",
    "345",
    "67890",
    "²",
    "٣",
    "Ⅳ",
    "'s",
    "'S",
    "'t",
    "'re",
    "'VE",
    "'m",
    "'ll",
    "'LL",
    "'d",
    "'",
    "’",
    ".",
    ",",
    "!",
    "?",
    "-",
    "_",
    "/",
    "\\",
    "(",
    ")",
    "[",
    "{",
    "\"",
    "#",
    "@",
    "*",
    "&",
    "%",
    ":",
    "$",
    "+",
    "<",
    "=",
    "^",
    "~",
    "|",
    "`",
    "€",
    "…",
    "。",
    "，",
    "、",
    "।",
    " ",
    " ",
    " ",
    "  ",
    "    ",
    "\t",
    "\n",
    "\n\n",
    "\r",
    "\r\n",
    "\xc2\xa0",
    "\xe3\x80\x80",
    "\x01",
};

/* What a pre-tokenizer has made of each byte of a text. */
enum mark {
    WITHIN,
    STARTS_PIECE,
    DROPPED,
};

struct splitter {
    const struct wf_splits *splits;
    struct wf_regex *regexes[WF_MAX_SPLITS];
    uint64_t *budget;
    struct wf_error *error;
};

static bool compile(struct splitter *splitter)
{
    bool ok = true;
    for (size_t i = 0; ok && i < splitter->splits->count; i++) {
        struct wf_buffer pattern = {0};
        struct wf_str own = splitter->splits->steps[i].pattern;
        wf_buffer_add_text(&pattern, "(*UTF)(*UCP)");
        wf_buffer_add(&pattern, own.data, own.bytes);
        ok = (!pattern.failed || wf_fail_memory(splitter->error)) &&
             (splitter->regexes[i] =
                  wf_regex_new((struct wf_str){pattern.data, pattern.bytes}, splitter->error));
        wf_buffer_free(&pattern);
    }
    return ok;
}

/* Applies the splits from `step` on to one piece. `marks` is for its first byte. */
static bool split(struct splitter *splitter, size_t step, struct wf_str piece, char *marks)
{
    if (piece.bytes == 0)
        return true;
    *marks = STARTS_PIECE;
    while (step < splitter->splits->count && piece.bytes > 0) {
        bool is_found;
        size_t start = piece.bytes, end = piece.bytes;
        if (!wf_regex_search(splitter->regexes[step], piece, splitter->budget, &is_found,
                             splitter->error))
            return false;
        if (is_found)
            wf_regex_last_match(splitter->regexes[step], &start, &end);
        if (end == 0 || start > end)
            return wf_fail(splitter->error, "the pattern matches an empty text");
        if (splitter->splits->steps[step].drops_rest)
            memset(marks, DROPPED, start);
        else if (!split(splitter, step + 1, (struct wf_str){piece.data, start}, marks))
            return false;
        if (!split(splitter, step + 1, (struct wf_str){piece.data + start, end - start},
                   marks + start))
            return false;
        piece = wf_str_from(piece, end);
        marks += end;
    }
    return true;
}

/* Fails where the two differ. */
static bool try_text(struct splitter splitters[2], struct wf_str text)
{
    char marks[2][PROBE_BYTES] = {{WITHIN}};
    return split(&splitters[0], 0, text, marks[0]) && split(&splitters[1], 0, text, marks[1]) &&
           (memcmp(marks[0], marks[1], text.bytes) == 0 ||
            wf_fail(splitters->error, "the pieces differ"));
}

static bool try_words(struct splitter splitters[2])
{
    uint64_t state = 1;
    for (int i = 0; i < PROBES; i++) {
        char text[PROBE_BYTES];
        char *end = text;
        for (int j = 0; j < WORDS_IN_PROBE; j++) {
            state = wf_scramble(state) + 1;
            end = stpcpy(end, words[(state >> 32) % WF_COUNT(words)]);
        }
        if (!try_text(splitters, (struct wf_str){text, (size_t)(end - text)}))
            return false;
    }
    return true;
}

/* A pattern holds the characters and words that it treats specially. */
static bool try_patterns(struct splitter splitters[2], const struct wf_splits *splits)
{
    for (size_t i = 0; i < splits->count; i++)
        for (struct wf_str rest = splits->steps[i].pattern; rest.bytes > 0;) {
            struct wf_str after = rest;
            while (after.bytes > 0 && rest.bytes - after.bytes < PROBE_BYTES / 4)
                wf_utf8_take(&after);
            if (!try_text(splitters, (struct wf_str){rest.data, rest.bytes - after.bytes}))
                return false;
            wf_utf8_take(&rest);
        }
    return true;
}

bool wf_split_alike(const struct wf_splits *a, const struct wf_splits *b, uint64_t *budget,
                    bool *are_alike, struct wf_error *error)
{
    struct splitter splitters[] = {{a, .budget = budget, .error = error},
                                   {b, .budget = budget, .error = error}};
    *are_alike = compile(&splitters[0]) && compile(&splitters[1]) && try_words(splitters) &&
                 try_patterns(splitters, a) && try_patterns(splitters, b);
    for (unsigned s = 0; s < 2; s++)
        for (size_t i = 0; i < WF_MAX_SPLITS; i++)
            wf_regex_free(splitters[s].regexes[i]);
    return *are_alike || error->code != ENOMEM;
}
