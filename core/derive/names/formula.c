/* A recursive descent that evaluates as it goes. Formulas are our own text, and so well formed. */
#include "core/derive/names/formula.h"

#include "core/base/escape.h"
#include "core/base/limits.h"
#include "core/derive/names/rope.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_NAME_BYTES 128
#define READ_WIDTH 24 /* of the longest double */

struct parser {
    const struct wf_scope *scope;
    const char *next;
    struct wf_error *error;
};

static struct wf_result take_formula(struct parser *parser);

static struct wf_result number_of(enum wf_result_type type, double number)
{
    return (struct wf_result){.type = type, .number = number};
}

static struct wf_result text_of(enum wf_result_type type, struct wf_str text)
{
    return (struct wf_result){.type = type, .text = text};
}

static bool is_number(struct wf_result result)
{
    return result.type >= WF_RESULT_BOOL && result.type <= WF_RESULT_REAL;
}

static bool is_lacking(struct wf_result result)
{
    return result.type == WF_RESULT_MISSING || result.type == WF_RESULT_FAILED;
}

/* The fewest digits that read back, so that the float nearest 1e-5 is 1e-5 again. */
static void print_shortest(char text[READ_WIDTH + 1], double number, bool is_f32)
{
    for (int digits = is_f32 ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, READ_WIDTH + 1, "%.*g", digits, number);
        if (is_f32 ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
}

static struct wf_result real_of(double number, bool is_f32)
{
    char text[READ_WIDTH + 1];
    print_shortest(text, number, is_f32);
    return number_of(WF_RESULT_REAL, strtod(text, NULL));
}

void wf_result_print(struct wf_buffer *out, const struct wf_result *result)
{
    char text[READ_WIDTH + sizeof ".0"];
    if (result->type == WF_RESULT_STRING) {
        wf_escape_json(out, result->text);
    } else if (result->type == WF_RESULT_JSON) {
        wf_buffer_add(out, result->text.data, result->text.bytes);
    } else if (result->type == WF_RESULT_BOOL) {
        wf_buffer_add_text(out, result->number != 0 ? "true" : "false");
    } else {
        print_shortest(text, result->number, false);
        if (result->type == WF_RESULT_REAL && !strpbrk(text, ".e"))
            memcpy(text + strlen(text), ".0", sizeof ".0");
        wf_buffer_printf(out, "%*s", result->is_read ? READ_WIDTH : 0, text);
    }
}

/* Keys */

/* What JSON cannot hold counts as missing. */
static struct wf_result result_of(const struct wf_value *value, struct wf_str name)
{
    struct wf_result result = number_of(WF_RESULT_INTEGER, (double)value->natural);
    if (value->type == WF_STRING)
        result = text_of(WF_RESULT_STRING, value->string);
    else if (value->type == WF_ARRAY)
        result = (struct wf_result){.type = WF_RESULT_ARRAY, .array = &value->array};
    else if (value->type == WF_BOOL)
        result = number_of(WF_RESULT_BOOL, value->natural != 0);
    else if (value->type == WF_F32 || value->type == WF_F64)
        result = real_of(value->type == WF_F32 ? value->f32 : value->f64, value->type == WF_F32);
    else if (wf_type_is_signed(value->type))
        result.number = (double)value->integer;
    if (value->type == WF_JSON || !isfinite(result.number))
        result = (struct wf_result){.type = WF_RESULT_MISSING};
    if (result.type != WF_RESULT_STRING)
        result.text = name;
    return result;
}

static struct wf_result element_of(const struct wf_array *array, uint64_t index, struct wf_str name)
{
    size_t bytes = wf_type_bytes(array->type);
    if (bytes == 0 || index >= array->count)
        return text_of(WF_RESULT_MISSING, name);
    struct wf_cursor cursor = array->elements;
    wf_cursor_take(&cursor, index * bytes);
    struct wf_value value = wf_value_decode(&cursor, array->type, array->length_bytes);
    return result_of(&value, name);
}

static struct wf_result find_key(const struct wf_scope *scope, struct wf_str prefix,
                                 struct wf_str name)
{
    char whole[MAX_NAME_BYTES];
    snprintf(whole, sizeof whole, "%.*s%s%.*s", (int)prefix.bytes, prefix.data,
             prefix.bytes ? "." : "", (int)name.bytes, name.data);
    uint32_t index;
    if (!wf_model_find_key(scope->model, whole, &index))
        return text_of(WF_RESULT_MISSING, name);
    if (scope->used_keys)
        scope->used_keys[index] = true;
    struct wf_result result = result_of(&scope->model->keys[index]->value, name);
    return result.type == WF_RESULT_ARRAY && scope->layer != WF_NO_NUMBER
               ? element_of(result.array, scope->layer, name)
               : result;
}

static const char *formula_of(const struct wf_family *family, struct wf_str name)
{
    for (size_t i = 0; i < WF_MAX_LISTS && family->fields[i]; i++)
        for (const struct wf_field *field = family->fields[i]; field->name; field++)
            if (wf_str_is(name, field->name))
                return field->formula;
    return NULL;
}

static struct wf_result find_field(const struct parser *parser, struct wf_str name)
{
    const struct wf_scope *scope = parser->scope;
    if (strcmp(scope->model->format, "gguf") != 0) {
        struct wf_result stated = find_key(scope, wf_str_of("config.text_config"), name);
        if (is_lacking(stated))
            stated = find_key(scope, wf_str_of("config"), name);
        if (!is_lacking(stated))
            return stated;
    }
    struct parser inner = {scope, formula_of(scope->family, name), parser->error};
    assert(inner.next);
    struct wf_result result = take_formula(&inner);
    result.is_assumed = false; /* it is reported for that field */
    return result;
}

/* Tensors */

/* The tensors of one name. */
struct tensors {
    uint32_t count;
    const struct wf_tensor *first;
    uint32_t layers[2]; /* of the first two */
};

static struct tensors find_in_layer(const struct wf_scope *scope, struct wf_str name)
{
    const char *stack = wf_take_prefix(&name, "enc.")   ? "enc."
                        : wf_take_prefix(&name, "dec.") ? "dec."
                                                        : "";
    char whole[MAX_NAME_BYTES];
    snprintf(whole, sizeof whole, "%sblk.%u.%.*s", stack, scope->layer, (int)name.bytes, name.data);
    uint32_t index;
    if (!wf_model_find_tensor(scope->model, whole, &index))
        return (struct tensors){0};
    return (struct tensors){1, scope->model->tensors[index], {scope->layer}};
}

static struct tensors find_anywhere(const struct wf_model *model, struct wf_str name)
{
    struct tensors found = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str rest = model->tensors[i]->name.unique;
        struct wf_str wanted = name;
        const char *stack;
        uint32_t layer = wf_gguf_name_take_layer(&rest, &stack);
        if (!wf_take_prefix(&wanted, stack) || !wf_str_equal(rest, wanted))
            continue;
        if (found.count == 0)
            found.first = model->tensors[i];
        if (found.count < WF_COUNT(found.layers))
            found.layers[found.count] = layer;
        found.count++;
    }
    return found;
}

static struct wf_result list_of(struct parser *parser, struct wf_buffer *elements)
{
    struct wf_result result = {.type = WF_RESULT_FAILED};
    const char *text = elements->failed
                           ? NULL
                           : wf_arena_printf(parser->scope->arena, "[%.*s]", (int)elements->bytes,
                                             elements->data ? elements->data : "");
    if (text)
        result = text_of(WF_RESULT_JSON, wf_str_of(text));
    else
        wf_error_set_memory(parser->error);
    wf_buffer_free(elements);
    return result;
}

static void add_element(struct wf_buffer *elements, struct wf_result element)
{
    wf_buffer_add_text(elements, elements->bytes > 0 ? ", " : "");
    wf_result_print(elements, &element);
}

static struct wf_result as_read(struct wf_result result)
{
    result.is_read = true;
    return result;
}

static struct wf_result read_tensor(struct parser *parser, struct wf_str function,
                                    const struct wf_tensor *tensor)
{
    const struct wf_decoder *decoder = parser->scope->decoder;
    struct wf_rope_factors factors;
    if (!wf_rope_read(decoder, tensor, &factors, parser->error))
        return (struct wf_result){.type = WF_RESULT_FAILED};
    if (wf_str_is(function, "values")) {
        struct wf_buffer elements = {0};
        for (size_t i = 0; i < factors.count; i++)
            add_element(&elements, as_read(real_of(factors.values[i], true)));
        return list_of(parser, &elements);
    }

    if (wf_str_is(function, "share_of_ones"))
        return as_read(number_of(WF_RESULT_REAL, wf_rope_share_of_ones(&factors)));

    struct wf_result theta = find_field(parser, wf_str_of("rope_theta"));
    struct wf_llama3_scaling scaling = {0};
    if (decoder && !wf_rope_fit_llama3(&factors, theta.number, &scaling, parser->error))
        return (struct wf_result){.type = WF_RESULT_FAILED};
    if (wf_str_is(function, "llama3_context"))
        return as_read(number_of(WF_RESULT_INTEGER, scaling.context));
    bool is_factor = wf_str_is(function, "llama3_factor");
    return as_read(real_of(is_factor ? scaling.factor : scaling.high, true));
}

static struct wf_result ask_tensor(struct parser *parser, struct wf_str function,
                                   struct wf_str name)
{
    const struct wf_scope *scope = parser->scope;
    struct tensors found = scope->layer == WF_NO_NUMBER ? find_anywhere(scope->model, name)
                                                        : find_in_layer(scope, name);
    if (wf_str_is(function, "has"))
        return number_of(WF_RESULT_BOOL, found.count > 0);
    if (wf_str_is(function, "count"))
        return number_of(WF_RESULT_INTEGER, found.count);
    if (!found.first || found.first->rank == 0)
        return text_of(WF_RESULT_MISSING, name);
    if (wf_str_is(function, "rows"))
        return number_of(WF_RESULT_INTEGER, (double)found.first->shape[0]);
    if (wf_str_is(function, "offset"))
        return number_of(WF_RESULT_INTEGER, found.layers[0]);
    if (wf_str_is(function, "period"))
        return found.count > 1 ? number_of(WF_RESULT_INTEGER, found.layers[1] - found.layers[0])
                               : find_field(parser, wf_str_of("num_hidden_layers"));
    return read_tensor(parser, function, found.first);
}

/* The grammar */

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
        assert(!"a formula is malformed");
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
    struct wf_result largest = element_of(list.array, 0, list.text);
    for (uint64_t i = 1; is_number(largest) && i < list.array->count; i++) {
        struct wf_result element = element_of(list.array, i, list.text);
        largest = element.number > largest.number ? element : largest;
    }
    return largest;
}

static struct wf_result head_of(struct parser *parser, struct wf_result list, uint64_t count)
{
    struct wf_buffer elements = {0};
    for (uint64_t i = 0; i < count; i++) {
        if (list.type != WF_RESULT_ARRAY || is_lacking(element_of(list.array, i, list.text))) {
            wf_buffer_free(&elements);
            return text_of(WF_RESULT_MISSING, list.text);
        }
        add_element(&elements, element_of(list.array, i, list.text));
    }
    return list_of(parser, &elements);
}

static struct wf_result take_call(struct parser *parser, struct wf_str function)
{
    struct wf_result result = take_formula(parser);
    if (wf_str_is(function, "assume")) {
        result.is_assumed = true;
    } else if (wf_str_is(function, "max")) {
        result = largest_of(result);
    } else if (wf_str_is(function, "at")) {
        expect(parser, ",");
        double index = take_formula(parser).number;
        if (result.type == WF_RESULT_ARRAY)
            result =
                element_of(result.array, (uint64_t)fmin(fmax(index, 0), UINT32_MAX), result.text);
    } else if (wf_str_is(function, "head")) {
        expect(parser, ",");
        result = head_of(parser, result, (uint64_t)take_formula(parser).number);
    }
    expect(parser, ")");
    return result;
}

static struct wf_result take_operand(struct parser *parser)
{
    if (take(parser, "$."))
        return find_key(parser->scope, wf_str_of(""), take_word(parser));
    if (take(parser, "$"))
        return find_key(parser->scope, parser->scope->architecture, take_word(parser));
    if (take(parser, "'")) {
        struct wf_str text = {parser->next, strcspn(parser->next, "'")};
        parser->next += text.bytes + 1;
        return text_of(WF_RESULT_STRING, text);
    }
    if (isdigit(*parser->next)) {
        const char *digits_end = parser->next + strspn(parser->next, "0123456789");
        char *end;
        double number = strtod(parser->next, &end);
        parser->next = end;
        return number_of(end == digits_end ? WF_RESULT_INTEGER : WF_RESULT_REAL, number);
    }

    struct wf_str word = take_word(parser);
    if (take(parser, "("))
        return take_call(parser, word);
    if (take(parser, "[")) {
        struct wf_str name = take_word(parser);
        expect(parser, "]");
        return ask_tensor(parser, word, name);
    }
    if (wf_str_is(word, "true") || wf_str_is(word, "false"))
        return number_of(WF_RESULT_BOOL, wf_str_is(word, "true"));
    if (wf_str_is(word, "null"))
        return text_of(WF_RESULT_JSON, word);
    if (wf_str_is(word, "omit"))
        return (struct wf_result){.type = WF_RESULT_OMITTED};
    if (wf_str_is(word, "layer"))
        return number_of(WF_RESULT_INTEGER, parser->scope->layer);
    return find_field(parser, word);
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
    default:
        return fmod(a, b);
    }
}

static struct wf_result combine(struct wf_result a, char symbol, struct wf_result b)
{
    if (symbol == '|')
        return a.type == WF_RESULT_MISSING ? b : a;
    if (is_lacking(a) || is_lacking(b))
        return is_lacking(a) ? a : b;
    if (symbol == '=' && a.type == WF_RESULT_STRING)
        return number_of(WF_RESULT_BOOL, wf_str_equal(a.text, b.text));
    if (!is_number(a) || !is_number(b))
        return text_of(WF_RESULT_MISSING, is_number(a) ? b.text : a.text);
    if (symbol == '=' || symbol == '>')
        return number_of(WF_RESULT_BOOL,
                         symbol == '=' ? a.number == b.number : a.number > b.number);

    double number = calculate(a.number, symbol, b.number);
    if (!isfinite(number))
        return text_of(WF_RESULT_MISSING, b.text);
    bool is_real = a.type == WF_RESULT_REAL || b.type == WF_RESULT_REAL || number != floor(number);
    struct wf_result result = number_of(is_real ? WF_RESULT_REAL : WF_RESULT_INTEGER, number);
    result.is_assumed = a.is_assumed || b.is_assumed;
    result.text = a.text;
    return result;
}

static struct wf_result take_operations(struct parser *parser, size_t level)
{
    static const char *const levels[] = {"|", "=>", "+-", "*/%"}; /* the loosest first */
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
    return is_lacking(condition) ? condition : condition.number != 0 ? if_true : if_false;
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
                       uint64_t numbers[WF_MAX_NUMBERS], uint32_t *count, struct wf_error *error)
{
    struct parser parser = {scope, formulas, error};
    for (*count = 0; formulas && (*count == 0 || take(&parser, ",")); ++*count) {
        assert(*count < WF_MAX_NUMBERS);
        numbers[*count] = 0;
        if (take(&parser, "*"))
            continue;
        struct wf_result result = take_formula(&parser);
        if (result.type != WF_RESULT_INTEGER || result.number < 1 ||
            result.number > (double)WF_MAX_ELEMENTS)
            result.type = WF_RESULT_MISSING;
        if (!check(result, error))
            return false;
        numbers[*count] = (uint64_t)result.number;
    }
    return true;
}

bool wf_scope_find_family(struct wf_scope *scope, struct wf_error *error)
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
