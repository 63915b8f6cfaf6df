#include "core/combine/lora/patterns.h"

#include "core/base/regex.h"
#include "core/base/text.h"
#include "core/json/json.h"

#define MAX_PATTERN_BYTES 1024
#define PATTERN_COST 2000 /* of compiling one, in steps of matching */

struct matching {
    struct wf_adapter *adapter;
    struct wf_str component;
    wf_pattern_taker *take;
    uint64_t *budget;
};

const char *wf_module_in(const struct wf_change *change, struct wf_str component)
{
    bool is_inside = change->rank > 0 &&
                     strncmp(change->module, component.data, component.bytes) == 0 &&
                     strnlen(change->module, component.bytes) == component.bytes;
    return is_inside ? change->module + component.bytes : NULL;
}

/* PEFT matches a pattern against all of a module's name, or all that follows one of its dots. */
static struct wf_regex *compile(struct wf_arena *arena, struct wf_str pattern,
                                struct wf_error *error)
{
    if (pattern.bytes > MAX_PATTERN_BYTES || strlen(pattern.data) != pattern.bytes) {
        wf_error_set(error, "it holds a NUL, or passes the limit of %d bytes", MAX_PATTERN_BYTES);
        return NULL;
    }
    const char *whole =
        wf_check_memory(wf_arena_printf(arena, "^(.*\\.)?(%s)$", pattern.data), error);
    return whole ? wf_regex_new(wf_str_of(whole), error) : NULL;
}

/*
 * Most patterns end with a module's path, and a config may have one for each of thousands of
 * modules. This copies that end, in which a dot is any character. A name must end with it to match.
 */
static struct wf_str plain_end(struct wf_str pattern, char end[MAX_PATTERN_BYTES])
{
    size_t bytes = 0;
    wf_str_strip_suffix(&pattern, "$");
    for (size_t i = 0; i < pattern.bytes; i++) {
        char character = pattern.data[i];
        if (character == '\\' && i + 1 < pattern.bytes && strchr(".-", pattern.data[i + 1]))
            continue;
        if (strchr("\\|()", character))
            return (struct wf_str){end, 0};
        end[bytes] = character;
        bytes = wf_is_letter_or_digit(character) || strchr("_-.", character) ? bytes + 1 : 0;
    }
    return (struct wf_str){end, bytes};
}

static bool may_end_with(struct wf_str name, struct wf_str end)
{
    while (end.bytes > 0 && name.bytes > 0) {
        char wanted = end.data[--end.bytes];
        if (wanted != name.data[--name.bytes] && wanted != '.')
            return false;
    }
    return true;
}

static bool apply_pattern(const struct matching *matching, struct wf_str pattern, double number,
                          struct wf_error *error)
{
    struct wf_regex *regex = compile(&matching->adapter->arena, pattern, error);
    char room[MAX_PATTERN_BYTES];
    struct wf_str end = regex ? plain_end(pattern, room) : pattern;
    bool ok = regex != NULL;
    for (struct wf_change *change = matching->adapter->changes; ok && change;
         change = change->next) {
        const char *module = change->is_matched ? NULL : wf_module_in(change, matching->component);
        if (!module || !may_end_with(wf_str_of(module), end))
            continue;
        ok =
            wf_regex_search(regex, wf_str_of(module), matching->budget, &change->is_matched, error);
        if (ok && change->is_matched)
            ok = isfinite(number) ? matching->take(change, number, error)
                                  : wf_fail(error, "it has no finite number");
    }
    wf_regex_free(regex);
    return ok || wf_fail_in(error, "the regular expression %s", WF_ESCAPED(pattern));
}

bool wf_patterns_apply(struct wf_adapter *adapter, struct wf_str component, struct wf_str patterns,
                       wf_pattern_taker *take, uint64_t *budget, struct wf_error *error)
{
    const struct wf_json *object = wf_json_parse(patterns, &adapter->arena, error);
    struct wf_map numbers = {0}; /* of two members with one name, the later counts */
    bool ok = object != NULL;
    WF_JSON_EACH(member, object)
        ok = ok &&
             (wf_map_put(&numbers, wf_json_name(member), (void *)member) || wf_fail_memory(error));
    for (const struct wf_json *member = wf_json_first(object); ok && member;
         member = wf_json_next(member)) {
        struct wf_str pattern = wf_json_name(member);
        uint64_t cost = PATTERN_COST + adapter->count;
        ok = cost <= *budget || wf_fail(error, "too many patterns for so many modules");
        *budget -= ok ? cost : 0;
        ok = ok && apply_pattern(&(struct matching){adapter, component, take, budget}, pattern,
                                 wf_json_number(wf_map_get(&numbers, pattern)), error);
    }
    wf_map_free(&numbers);
    return ok;
}
