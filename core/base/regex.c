#include "core/base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#define FIRST_MATCH_LIMIT 100
#define HEAP_LIMIT_KIB 8192

struct wf_regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

static bool explain(int code, struct wf_error *error)
{
    PCRE2_UCHAR reason[256];
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return wf_fail_memory(error);
    pcre2_get_error_message(code, reason, sizeof reason);
    return wf_fail(error, "%s", (const char *)reason);
}

struct wf_regex *wf_regex_new(struct wf_str pattern, struct wf_error *error)
{
    struct wf_regex *regex = malloc(sizeof *regex);
    int code = PCRE2_ERROR_NOMEMORY;
    if (regex) {
        *regex =
            (struct wf_regex){pcre2_compile((PCRE2_SPTR)pattern.data, pattern.bytes, 0, &code,
                                            &(PCRE2_SIZE){0}, NULL),
                              pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL)};
        if (regex->code && regex->match && regex->limits) {
            pcre2_set_heap_limit(regex->limits, HEAP_LIMIT_KIB);
            return regex;
        }
    }
    explain(regex && regex->code ? PCRE2_ERROR_NOMEMORY : code, error);
    wf_regex_free(regex);
    return NULL;
}

void wf_regex_free(struct wf_regex *regex)
{
    if (!regex)
        return;
    pcre2_code_free(regex->code);
    pcre2_match_data_free(regex->match);
    pcre2_match_context_free(regex->limits);
    free(regex);
}

/* PCRE2 does not tell how many steps it took. So the limit starts low, and grows when it is hit. */
bool wf_regex_search(struct wf_regex *regex, struct wf_str text, uint64_t *budget, bool *is_found,
                     struct wf_error *error)
{
    uint32_t options = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_ALLOPTIONS, &options);
    uint64_t starts = options & PCRE2_ANCHORED ? 1 : text.bytes + 1; /* each gets the whole limit */
    int code = PCRE2_ERROR_MATCHLIMIT;
    for (uint64_t limit = FIRST_MATCH_LIMIT; code == PCRE2_ERROR_MATCHLIMIT; limit *= 4) {
        if (limit > *budget / starts)
            return wf_fail(error, "matching it takes too long");
        *budget -= limit * starts;
        pcre2_set_match_limit(regex->limits, (uint32_t)limit);
        code = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.bytes, 0, 0, regex->match,
                           regex->limits);
    }
    *is_found = code >= 0;
    return code >= 0 || code == PCRE2_ERROR_NOMATCH || explain(code, error);
}

void wf_regex_last_match(const struct wf_regex *regex, size_t *start, size_t *end)
{
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(regex->match);
    *start = offsets[0];
    *end = offsets[1];
}
