#include "core/convert/export/terms.h"

#include "core/base/text.h"
#include "core/convert/families/common.h"

#include <assert.h>
#include <math.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyz_."

static struct wf_result missing(struct wf_str name)
{
    return wf_result_text(WF_RESULT_MISSING, name);
}

/* Outside the layers, a list of equal elements is that element. */
static struct wf_result element_of(const struct wf_value *list, struct wf_str name, uint32_t layer)
{
    struct wf_array rest = list->array;
    struct wf_value first, element;
    if (!wf_array_take(&rest, &first) || first.type == WF_ARRAY)
        return missing(name);
    if (layer == WF_NO_NUMBER) {
        while (wf_array_take(&rest, &element))
            if (!wf_values_equal(&first, &element))
                return wf_result_of(list, name);
        return wf_terms_result(&first, name, layer);
    }
    element = first;
    for (uint32_t i = 0; i < layer; i++)
        if (!wf_array_take(&rest, &element))
            return missing(name);
    return wf_terms_result(&element, name, layer);
}

struct wf_result wf_terms_result(const struct wf_value *value, struct wf_str name, uint32_t layer)
{
    if (value && value->type == WF_ARRAY)
        return element_of(value, name, layer);
    if (value && value->type == WF_STRING)
        return wf_result_text(WF_RESULT_STRING, value->string);
    struct wf_result result = wf_result_of(value, name);
    if (result.type == WF_RESULT_REAL && result.number == floor(result.number))
        result.type = WF_RESULT_INTEGER;
    return result;
}

static struct wf_result stated(const struct wf_terms *terms, struct wf_str name, uint32_t layer)
{
    return wf_terms_result(wf_checkpoint_stated(terms->checkpoint, name), name, layer);
}

static struct wf_result usual(const struct wf_terms *terms, struct wf_str name)
{
    const struct wf_value *own = wf_checkpoint_stated(terms->checkpoint, name);
    struct wf_value value;
    return !(own && own->type == WF_JSON) && wf_checkpoint_default(terms->checkpoint, name, &value)
               ? wf_terms_result(&value, name, WF_NO_NUMBER)
               : missing(name);
}

struct wf_result wf_terms_evaluate(const struct wf_terms *terms, const char *formula,
                                   uint32_t layer)
{
    struct wf_scope scope = terms->rules.scope;
    struct wf_result result;
    struct wf_error shown_by_result;
    scope.layer = layer;
    wf_formula_evaluate(&scope, formula, &result, &shown_by_result);
    return result;
}

struct wf_result wf_terms_member(const struct wf_terms *terms, struct wf_str name, uint32_t layer)
{
    const char *formula = wf_family_formula(&terms->family, "=", name);
    if (!formula && name.data[0] == '_')
        formula = wf_family_formula(&terms->family, "", name);
    if (formula)
        return wf_terms_evaluate(terms, formula, layer);
    return wf_checkpoint_stated(terms->checkpoint, name) ? stated(terms, name, layer)
                                                         : usual(terms, name);
}

struct wf_result wf_terms_key(const struct wf_terms *terms, const struct wf_key_writer *writer,
                              uint32_t layer)
{
    if (writer->formula)
        return wf_terms_evaluate(terms, writer->formula, layer);
    struct wf_result result = wf_terms_member(terms, writer->member, layer);
    if (result.type == WF_RESULT_MISSING && writer->is_optional)
        result.type = WF_RESULT_OMITTED;
    return result;
}

static const struct wf_key_writer *find_writer(const struct wf_terms *terms, struct wf_str key)
{
    for (size_t i = 0; i < terms->writer_count; i++)
        if (wf_str_equal(terms->writers[i].key, key))
            return &terms->writers[i];
    return NULL;
}

static struct wf_result key_of(const struct wf_terms *terms, struct wf_str key, uint32_t layer)
{
    const struct wf_key_writer *writer = find_writer(terms, key);
    struct wf_result result = writer ? wf_terms_key(terms, writer, layer) : missing(key);
    return result.type == WF_RESULT_OMITTED ? missing(key) : result;
}

/* The first of the checkpoint's tensors that this one of GGUF's would be made from, or NULL. */
static const struct wf_tensor *follow(struct wf_terms *terms, const struct wf_rule_input *input)
{
    struct wf_match match;
    struct wf_rule_output output;
    struct wf_error why;
    if (!wf_rules_find(&terms->rules, input, &match, &why))
        return NULL;
    if (!wf_rules_name_output(&terms->rules, input, &match, 0, &terms->arena, &output, &why)) {
        terms->lacks_memory = true;
        return NULL;
    }
    return output.name ? wf_checkpoint_find(terms->checkpoint, output.name)
                       : follow(terms, &output.next);
}

/* has[], count[] and rows[]. The last is right only for a rule that moves no rows elsewhere. */
static struct wf_result ask_tensors(struct wf_terms *terms, struct wf_term term, uint32_t layer)
{
    struct wf_rule_input input = wf_rule_input_of(&terms->rules, term.name);
    const struct wf_tensor *first = follow(terms, &input);
    uint32_t count = first != NULL;
    bool is_outside = first != NULL;
    bool is_anywhere = layer == WF_NO_NUMBER;
    input.stack = wf_gguf_name_take_stack(&input.stem);
    for (uint32_t i = 0; !is_outside && i < (is_anywhere ? WF_MAX_GGUF_LAYERS : 1); i++) {
        input.layer = is_anywhere ? i : layer;
        const struct wf_tensor *tensor = follow(terms, &input);
        first = first ? first : tensor;
        count += tensor != NULL;
    }
    if (wf_str_is(term.function, "has"))
        return wf_result_number(WF_RESULT_BOOL, count > 0);
    if (wf_str_is(term.function, "count"))
        return wf_result_number(WF_RESULT_INTEGER, count);
    return first && first->rank > 0 ? wf_result_number(WF_RESULT_INTEGER, (double)first->shape[0])
                                    : missing(term.name);
}

static struct wf_result resolve(const struct wf_scope *scope, struct wf_term term)
{
    struct wf_terms *terms = scope->context;
    switch (term.sign) {
    case '$':
        return key_of(terms, term.name, scope->layer);
    case '@':
        return stated(terms, term.name, scope->layer);
    case '#':
        return usual(terms, term.name);
    case '[':
        return ask_tensors(terms, term, scope->layer);
    default:
        return wf_terms_member(terms, term.name, scope->layer);
    }
}

bool wf_is_first_field(const struct wf_family *family, const struct wf_config_field *field)
{
    WF_EACH_ROW(row, family)
        if (strcmp(row->name, field->name) == 0)
            return row == field;
    return false;
}

/* Takes a field whose formula is "$key", "$key | ..." or that of WF_UNLESS_0. */
static bool invert(const struct wf_config_field *field, struct wf_key_writer *writer)
{
    struct wf_str rest = wf_str_of(field->formula);
    bool is_unless_0 = wf_str_strip_prefix(&rest, "($");
    if (field->name[0] == '_' || (!is_unless_0 && !wf_str_strip_prefix(&rest, "$")) ||
        !wf_is_letter(rest.data[0]))
        return false;
    struct wf_str key = {rest.data, strspn(rest.data, KEY_CHARACTERS)};
    rest = wf_str_from(rest, key.bytes);
    *writer = (struct wf_key_writer){key, .member = {field->name, strcspn(field->name, "[")},
                                     .is_optional = rest.bytes > 0};
    return is_unless_0 ? wf_str_starts_with(rest, " | 0) ? $")
                       : rest.bytes == 0 ||
                             (wf_str_starts_with(rest, " | ") && !wf_str_contains(rest, "?"));
}

/* Within a list, a row for a key goes before a field that is that key. */
static void list_writers(struct wf_terms *terms, const struct wf_config_field *list)
{
    for (int is_inverted = 0; is_inverted < 2; is_inverted++)
        for (const struct wf_config_field *row = list; row->name; row++) {
            struct wf_str key = {row->name + 1, strcspn(row->name + 1, "[")};
            struct wf_key_writer writer = {key, wf_str_of(key.data + key.bytes),
                                           .formula = row->formula};
            bool writes = is_inverted ? wf_is_field(row) && invert(row, &writer) &&
                                            wf_is_first_field(&terms->family, row)
                                      : row->name[0] == '>';
            if (writes && !find_writer(terms, writer.key)) {
                assert(terms->writer_count < WF_MAX_GGUF_KEYS);
                terms->writers[terms->writer_count++] = writer;
            }
        }
}

static void take_family(struct wf_terms *terms, const struct wf_family *family)
{
    terms->family = *family;
    terms->rules = (struct wf_rules){{&terms->family, terms->checkpoint->model,
                                      wf_str_of(family->architecture), WF_NO_NUMBER,
                                      .arena = &terms->arena, .resolve = resolve, .context = terms},
                                     .layer_count = UINT64_MAX};
    terms->writer_count = 0;
    for (size_t i = 0; i < WF_MAX_LISTS && family->fields[i]; i++)
        list_writers(terms, family->fields[i]);
}

/* gpt-oss has a fused tensor of the same name, in another layout. */
static void allow_fused_experts(struct wf_terms *terms)
{
    const struct wf_rule **lists = terms->family.rules;
    if (wf_str_is(terms->checkpoint->type, "gpt_oss"))
        return;
    assert(!lists[WF_MAX_LISTS - 1]);
    memmove(lists + 1, lists, (WF_MAX_LISTS - 1) * sizeof *lists);
    lists[0] = wf_fused_expert_rules;
}

static bool count_layers(struct wf_terms *terms, struct wf_error *error)
{
    struct wf_numbers layers;
    if (!wf_formula_counts(&terms->rules.scope,
                           "$block_count, $block_count - ($nextn_predict_layers | 0), "
                           "$decoder_block_count | 1",
                           &layers, error))
        return false;
    if (wf_max(layers.values[0], layers.values[2]) > WF_MAX_GGUF_LAYERS)
        return wf_fail(error, "the layers pass llama.cpp's limit of %d", WF_MAX_GGUF_LAYERS);
    terms->layers = (uint32_t)layers.values[0];
    if (terms->family.extra_layers)
        terms->rules.layer_count = layers.values[1];
    return true;
}

bool wf_terms_open(struct wf_terms *terms, const struct wf_checkpoint *checkpoint,
                   struct wf_error *error)
{
    *terms = (struct wf_terms){.checkpoint = checkpoint};
    const struct wf_family *family;
    for (size_t i = 0; (family = wf_family_at(i)); i++) {
        if (!wf_str_is(checkpoint->type, family->model_type))
            continue;
        take_family(terms, family);
        if (wf_formula_holds(&terms->rules.scope, family->writes_when)) {
            allow_fused_experts(terms);
            return count_layers(terms, error);
        }
    }
    return checkpoint->type.bytes == 0
               ? wf_fail(error, "the config has no model_type")
               : wf_fail(error, "no GGUF names are known for the model type %s",
                         WF_ESCAPED(checkpoint->type));
}

void wf_terms_close(struct wf_terms *terms)
{
    wf_arena_free(&terms->arena);
}
