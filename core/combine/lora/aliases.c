#include "core/combine/lora/aliases.h"

#include "core/base/text.h"

/* A longer text is cut, and then gives no alias. */
struct name {
    char text[WF_MAX_TARGET_BYTES + 2];
    size_t bytes;
};

/* Where a word of a rule was found in a name, and the numbers that it had there. */
struct match {
    size_t start;
    size_t end;
    uint64_t number;
    uint64_t expert;
};

struct visit {
    const struct wf_tensor *tensor;
    struct wf_str stem; /* its name after the rules for paths, without the ending */
    const char *ending;
    wf_alias_visitor *visitor;
    void *context;
    struct wf_error *error;
};

static bool matches_at(struct wf_str name, size_t start, struct wf_str word, struct match *match)
{
    struct wf_str rest = {name.data + start, name.bytes - start};
    for (const char *at = word.data; at < word.data + word.bytes; at++) {
        if (*at == '#' || *at == '*') {
            if (!wf_str_take_natural(&rest, *at == '#' ? &match->number : &match->expert))
                return false;
        } else if (rest.bytes > 0 && *rest.data == *at) {
            rest = (struct wf_str){rest.data + 1, rest.bytes - 1};
        } else {
            return false;
        }
    }
    match->start = start;
    match->end = name.bytes - rest.bytes;
    return rest.bytes == 0 || *rest.data == '.';
}

static bool find_word(struct wf_str name, struct wf_str word, bool at_end, struct match *match)
{
    for (size_t start = 0; start < name.bytes; start++)
        if ((start == 0 || name.data[start - 1] == '.') && matches_at(name, start, word, match) &&
            (!at_end || match->end == name.bytes))
            return true;
    return false;
}

static void append(struct name *name, const char *data, size_t bytes)
{
    bytes = (size_t)wf_min(bytes, WF_MAX_TARGET_BYTES + 1 - name->bytes);
    memcpy(name->text + name->bytes, data, bytes);
    name->bytes += bytes;
}

static struct name replace(struct wf_str old, const struct match *match, struct wf_str word,
                           const char *ending)
{
    struct name name;
    name.bytes = 0;
    append(&name, old.data, match->start);
    for (const char *at = word.data; at < word.data + word.bytes; at++) {
        char digits[24];
        if (*at != '#' && *at != '*')
            append(&name, at, 1);
        else
            append(&name, digits,
                   (size_t)wf_snprintf(
                       digits, sizeof digits, "%llu",
                       (unsigned long long)(*at == '#' ? match->number : match->expert)));
    }
    append(&name, old.data + match->end, old.bytes - match->end);
    append(&name, ending, strlen(ending));
    return name;
}

static bool emit(const struct visit *visit, const struct name *name, struct wf_alias alias)
{
    alias.name = (struct wf_str){name->text, name->bytes};
    return name->bytes > WF_MAX_TARGET_BYTES ||
           visit->visitor(&alias, visit->context, visit->error);
}

static uint64_t count_words(const char *words)
{
    uint64_t count = 1;
    for (; *words; words++)
        count += *words == ' ';
    return count;
}

/* The elements of each part but the last of a matrix, or 0 if its rows cannot be shared so. */
static uint64_t part_elements(const struct wf_tensor *tensor, bool is_stack,
                              enum wf_sharing sharing, uint64_t parts)
{
    uint64_t rows = tensor->shape[is_stack];
    uint64_t columns = tensor->elements / (is_stack ? tensor->shape[0] : 1) / rows;
    if (sharing == WF_SQUARE_PARTS && parts > 1)
        return tensor->rank == 2 && rows > (parts - 1) * columns ? columns * columns : 0;
    return rows % parts == 0 ? rows / parts * columns : 0;
}

static bool is_for_experts(const struct wf_alias_rule *rule)
{
    return strstr(rule->sides[1], "experts.") || strstr(rule->sides[1], "switch_mlp.");
}

/* The tensor has the name of word number `input` on side `from` of the rule. */
static bool apply_rule(const struct visit *visit, const struct wf_alias_rule *rule, size_t from,
                       uint64_t input, struct match match)
{
    const struct wf_tensor *tensor = visit->tensor;
    const char *to = rule->sides[!from];
    bool is_one_expert = strchr(rule->sides[from], '*') != NULL;
    bool is_stack = tensor->rank == 3 && !is_one_expert && is_for_experts(rule);
    uint64_t matrices = is_stack ? tensor->shape[0] : 1;
    bool swaps = rule->sharing == WF_SWAPPED_HALVES;
    uint64_t parts = swaps ? 2 : count_words(to);
    uint64_t inputs = swaps ? 2 : count_words(rule->sides[from]);
    uint64_t step = part_elements(tensor, is_stack, rule->sharing, parts);
    if (step == 0 || matrices > WF_MAX_ALIASED_EXPERTS || match.expert >= WF_MAX_ALIASED_EXPERTS)
        return true;

    uint64_t elements = tensor->elements / matrices;
    struct wf_alias alias = {.parts_per_expert = inputs,
                             .is_stacked = (is_one_expert || is_stack) && !strchr(to, '*')};
    for (uint64_t matrix = 0; matrix < matrices; matrix++) {
        match.expert = is_stack ? matrix : match.expert;
        struct wf_str words = wf_str_of(to);
        for (uint64_t i = 0; i < parts; i++) {
            struct name name = replace(
                visit->stem, &match, swaps ? words : wf_str_take_until(&words, ' '), visit->ending);
            alias.place = (struct wf_target_place){tensor, matrix * elements + i * step,
                                                   i + 1 < parts ? step : elements - i * step};
            alias.part = (alias.is_stacked ? match.expert * inputs : 0) + (swaps ? 1 - i : input);
            if (!emit(visit, &name, alias))
                return false;
        }
    }
    return true;
}

/* Paths are renamed back in the reverse order. Returns whether any rule applied. */
static bool rename_path(const struct wf_alias_rule *rules, size_t from, struct name *name)
{
    size_t count = 0;
    while (rules && rules[count].sides[0])
        count++;
    bool is_renamed = false;
    for (size_t i = 0; i < count; i++) {
        const char *const *sides = rules[from == 0 ? i : count - 1 - i].sides;
        struct wf_str old = {name->text, name->bytes};
        struct match match = {0};
        if (find_word(old, wf_str_of(sides[from]), false, &match)) {
            *name = replace(old, &match, wf_str_of(sides[!from]), "");
            is_renamed = true;
        }
    }
    return is_renamed;
}

bool wf_aliases_visit(const struct wf_alias_set *set, size_t from, const struct wf_tensor *tensor,
                      wf_alias_visitor *visitor, void *context, struct wf_error *error)
{
    struct wf_str stored = tensor->name.unique;
    const char *ending = wf_str_strip_suffix(&stored, ".weight") ? ".weight"
                         : wf_str_strip_suffix(&stored, ".bias") ? ".bias"
                                                                 : "";
    struct name name = replace(stored, &(struct match){0}, wf_str_of(""), "");
    bool is_renamed = rename_path(set->paths, from, &name);
    if (tensor->rank == 0 || tensor->elements == 0 || name.bytes > WF_MAX_TARGET_BYTES)
        return true;

    struct visit visit = {tensor, {name.text, name.bytes}, ending, visitor, context, error};
    for (const struct wf_alias_rule *rule = set->modules; rule && rule->sides[0]; rule++) {
        struct wf_str words = wf_str_of(rule->sides[from]);
        for (uint64_t input = 0; words.bytes > 0; input++) {
            struct match match = {0};
            if (find_word(visit.stem, wf_str_take_until(&words, ' '), true, &match) &&
                !apply_rule(&visit, rule, from, input, match))
                return false;
        }
    }
    append(&name, ending, strlen(ending));
    return !is_renamed ||
           emit(&visit, &name,
                (struct wf_alias){.place = {tensor, 0, tensor->elements}, .parts_per_expert = 1});
}
