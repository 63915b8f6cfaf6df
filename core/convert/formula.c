/* A recursive descent that evaluates as it goes. Formulas are our own text, and so well formed. */
#include "core/convert/formula.h"

#include "core/base/limits.h"
#include "core/base/text.h"

#include <assert.h>
#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

struct parser {
    const struct wf_scope *scope;
    const char *next;
    struct wf_error *error;
};

static struct wf_result take_formula(struct parser *parser);

static struct wf_result find_field(const struct parser *parser, struct wf_str name)
{
    struct wf_result result = wf_scope_field(parser->scope, name);
    if (wf_result_is_lacking(result)) {
        struct parser inner = *parser;
        inner.next = wf_family_formula(parser->scope->family, "", name);
        assert(inner.next);
        result = take_formula(&inner);
    }
    result.is_assumed = false; /* the assumption is reported once, for the field that makes it */
    return result;
}

static bool take(struct parser *parser, const char *token)
{
    parser->next += strspn(parser->next, " ");
    bool found = strncmp(parser->next, token, strlen(token)) == 0;
    parser->next += found ? strlen(token) : 0;
    return found;
}

static void expect(struct parser *parser, const char *token)
{
    if (!take(parser, token))
        abort();
}

static struct wf_str take_word(struct parser *parser)
{
    struct wf_str word = {parser->next,
                          strspn(parser->next, "abcdefghijklmnopqrstuvwxyz0123456789_.")};
    parser->next += word.bytes;
    return word;
}

static struct wf_result largest_of(struct wf_result list)
{
    if (list.type != WF_RESULT_ARRAY)
        return list;
    struct wf_result largest = wf_result_at(list.array, 0, list.text);
    for (uint64_t i = 1; wf_result_is_number(largest) && i < list.array->count; i++) {
        struct wf_result element = wf_result_at(list.array, i, list.text);
        largest = element.number > largest.number ? element : largest;
    }
    return largest;
}

static struct wf_result head_of(struct parser *parser, struct wf_result list, uint64_t count)
{
    struct wf_buffer elements = {0};
    for (uint64_t i = 0; i < count; i++) {
        struct wf_result element =
            list.type == WF_RESULT_ARRAY ? wf_result_at(list.array, i, list.text) : list;
        if (wf_result_is_lacking(element)) {
            wf_buffer_free(&elements);
            return element;
        }
        wf_result_list_add(&elements, element);
    }
    return wf_result_list(&elements, parser->scope->arena, parser->error);
}

static struct wf_result take_call(struct parser *parser, struct wf_str function)
{
    struct wf_result result = take_formula(parser);
    if (wf_str_is(function, "assume")) {
        result.is_assumed = true;
    } else if (wf_str_is(function, "floor")) {
        if (result.type == WF_RESULT_REAL)
            result = wf_result_number(WF_RESULT_INTEGER, floor(result.number));
    } else if (wf_str_is(function, "max")) {
        result = largest_of(result);
    } else if (wf_str_is(function, "at")) {
        expect(parser, ",");
        double index = take_formula(parser).number;
        if (result.type == WF_RESULT_ARRAY)
            result =
                wf_result_at(result.array, (uint64_t)fmin(fmax(index, 0), UINT32_MAX), result.text);
    } else if (wf_str_is(function, "head")) {
        expect(parser, ",");
        result = head_of(parser, result, (uint64_t)take_formula(parser).number);
    }
    expect(parser, ")");
    return result;
}

static struct wf_result take_operand(struct parser *parser)
{
    const struct wf_scope *scope = parser->scope;
    if (scope->resolve && take(parser, "") && strspn(parser->next, "$@#") > 0) {
        char sign = *parser->next++;
        return scope->resolve(scope, (struct wf_term){sign, .name = take_word(parser)});
    }
    if (take(parser, "$$"))
        return wf_scope_string(scope, take_word(parser));
    if (take(parser, "$."))
        return wf_scope_number(scope, wf_str_of(""), take_word(parser));
    if (take(parser, "$"))
        return wf_scope_number(scope, scope->architecture, take_word(parser));
    if (take(parser, "'")) {
        struct wf_str text = {parser->next, strcspn(parser->next, "'")};
        parser->next += text.bytes + 1;
        return wf_result_text(WF_RESULT_STRING, text);
    }
    if (isdigit(*parser->next)) {
        const char *digits_end = parser->next + strspn(parser->next, "0123456789");
        char *end;
        double number = wf_strtod(parser->next, &end);
        parser->next = end;
        return wf_result_number(end == digits_end ? WF_RESULT_INTEGER : WF_RESULT_REAL, number);
    }

    struct wf_str word = take_word(parser);
    if (take(parser, "("))
        return take_call(parser, word);
    if (take(parser, "[")) {
        struct wf_str name = take_word(parser);
        expect(parser, "]");
        return scope->resolve ? scope->resolve(scope, (struct wf_term){'[', name, word})
                              : wf_scope_tensor(scope, word, name, parser->error);
    }
    if (wf_str_is(word, "true") || wf_str_is(word, "false"))
        return wf_result_number(WF_RESULT_BOOL, wf_str_is(word, "true"));
    if (wf_str_is(word, "null"))
        return wf_result_text(WF_RESULT_JSON, word);
    if (wf_str_is(word, "omit"))
        return (struct wf_result){.type = WF_RESULT_OMITTED};
    if (wf_str_is(word, "layer"))
        return wf_result_number(WF_RESULT_INTEGER, scope->layer);
    return scope->resolve ? scope->resolve(scope, (struct wf_term){.name = word})
                          : find_field(parser, word);
}

static double calculate(double a, char symbol, double b)
{
    switch (symbol) {
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    case '/':
        return a / b;
    case '^':
        return pow(a, b);
    default:
        return fmod(a, b);
    }
}

static struct wf_result combine(struct wf_result a, char symbol, struct wf_result b)
{
    if (symbol == '|')
        return a.type == WF_RESULT_MISSING ? b : a;
    if (wf_result_is_lacking(a) || wf_result_is_lacking(b))
        return wf_result_is_lacking(a) ? a : b;
    if (symbol == '=' && a.type == WF_RESULT_STRING)
        return wf_result_number(WF_RESULT_BOOL, wf_str_equal(a.text, b.text));
    if (!wf_result_is_number(a) || !wf_result_is_number(b))
        return wf_result_text(WF_RESULT_MISSING, wf_result_is_number(a) ? b.text : a.text);
    if (symbol == '=' || symbol == '>')
        return wf_result_number(WF_RESULT_BOOL,
                                symbol == '=' ? a.number == b.number : a.number > b.number);

    double number = calculate(a.number, symbol, b.number);
    if (!isfinite(number))
        return wf_result_text(WF_RESULT_MISSING, b.text);
    bool is_real = a.type == WF_RESULT_REAL || b.type == WF_RESULT_REAL || number != floor(number);
    struct wf_result result =
        wf_result_number(is_real ? WF_RESULT_REAL : WF_RESULT_INTEGER, number);
    if (is_real && symbol == '*') /* keys are floats, and 10 * 0.07 is to be 0.7 */
        result = wf_result_real(number, fabs(number) < FLT_MAX);
    result.is_assumed = a.is_assumed || b.is_assumed;
    result.text = a.text;
    return result;
}

static struct wf_result take_operations(struct parser *parser, size_t level)
{
    static const char *const levels[] = {"|", "=>", "+-", "*/%", "^"}; /* the loosest first */
    if (level == WF_COUNT(levels))
        return take_operand(parser);
    struct wf_result result = take_operations(parser, level + 1);
    while (take(parser, "") && *parser->next && strchr(levels[level], *parser->next)) {
        char symbol = *parser->next;
        parser->next += symbol == '=' ? 2 : 1;
        result = combine(result, symbol, take_operations(parser, level + 1));
    }
    return result;
}

static struct wf_result take_formula(struct parser *parser)
{
    struct wf_result condition = take_operations(parser, 0);
    if (!take(parser, "?"))
        return condition;
    struct wf_result if_true = take_formula(parser);
    expect(parser, ":");
    struct wf_result if_false = take_formula(parser);
    if (wf_result_is_lacking(condition) || condition.type == WF_RESULT_ARRAY)
        return condition;
    return condition.number != 0 ? if_true : if_false;
}

static bool check(struct wf_result result, struct wf_error *error)
{
    if (result.type == WF_RESULT_MISSING || result.type == WF_RESULT_ARRAY)
        return wf_fail(error, "the model has no usable %s", WF_ESCAPED(result.text));
    return result.type != WF_RESULT_FAILED;
}

bool wf_formula_evaluate(const struct wf_scope *scope, const char *formula,
                         struct wf_result *result, struct wf_error *error)
{
    struct parser parser = {scope, formula, error};
    *result = take_formula(&parser);
    assert(*parser.next == '\0');
    return check(*result, error);
}

bool wf_formula_holds(const struct wf_scope *scope, const char *formula)
{
    struct wf_result result;
    struct wf_error ignored;
    return !formula ||
           (wf_formula_evaluate(scope, formula, &result, &ignored) && result.number != 0);
}

bool wf_formula_counts(const struct wf_scope *scope, const char *formulas,
                       struct wf_numbers *numbers, struct wf_error *error)
{
    struct parser parser = {scope, formulas, error};
    *numbers = (struct wf_numbers){0};
    for (; formulas && (numbers->count == 0 || take(&parser, ",")); numbers->count++) {
        assert(numbers->count < WF_MAX_NUMBERS);
        if (take(&parser, "*"))
            continue;
        struct wf_result result = take_formula(&parser);
        if (result.type != WF_RESULT_INTEGER || result.number < 1 ||
            result.number > (double)WF_MAX_ELEMENTS)
            result.type = WF_RESULT_MISSING;
        if (!check(result, error))
            return false;
        numbers->values[numbers->count] = (uint64_t)result.number;
    }
    return true;
}

bool wf_find_family(struct wf_scope *scope, struct wf_error *error)
{
    for (size_t i = 0; (scope->family = wf_family_at(i)); i++)
        if (wf_str_is(scope->architecture, scope->family->architecture) &&
            wf_formula_holds(scope, scope->family->when))
            return true;
    if (scope->architecture.bytes == 0)
        return wf_fail(error, "no Hugging Face names are known without general.architecture");
    return wf_fail(error, "no Hugging Face names are known for the architecture %s",
                   WF_ESCAPED(scope->architecture));
}
