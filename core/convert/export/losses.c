#include "core/convert/export/losses.h"

#include "core/base/text.h"
#include "core/convert/defaults.h"
#include "core/convert/names.h"

struct check {
    const struct wf_terms *terms;
    struct wf_scope gguf;
    struct wf_error *error;
};

static struct wf_value value_of(struct wf_result result)
{
    if (wf_result_is_number(result))
        return (struct wf_value){WF_F64, .f64 = result.number};
    if (result.type == WF_RESULT_ARRAY)
        return (struct wf_value){WF_ARRAY, .array = *result.array};
    bool is_text = result.type == WF_RESULT_STRING && !wf_str_is(result.text, "nope");
    return wf_text_value(is_text ? wf_member_word(result.text) : wf_str_of(""));
}

static void describe(struct wf_buffer *out, struct wf_result result)
{
    if (wf_result_is_lacking(result) || result.type == WF_RESULT_ARRAY)
        wf_buffer_add_text(out, wf_result_is_lacking(result) ? "null" : "a list");
    else
        wf_result_print(out, &result);
}

static bool compare(const struct check *check, struct wf_str name, uint32_t layer,
                    struct wf_result held)
{
    struct wf_result own = wf_terms_member(check->terms, name, layer);
    if (held.type == WF_RESULT_BOOL && wf_result_is_number(own))
        own = wf_result_number(WF_RESULT_BOOL, own.number != 0);
    struct wf_value values[] = {value_of(own), value_of(held)};
    if (held.type == WF_RESULT_OMITTED || wf_mean_the_same(&values[0], &values[1]))
        return true;

    struct wf_buffer text = {0};
    if (layer != WF_NO_NUMBER)
        wf_buffer_printf(&text, "in layer %u ", layer);
    wf_buffer_add_text(&text, "it is ");
    describe(&text, own);
    wf_buffer_add_text(&text, ", where llama.cpp would take ");
    describe(&text, held);
    if (text.failed)
        wf_error_set_memory(check->error);
    else
        wf_error_set(check->error, "a GGUF of %s cannot hold the config's %s: %.*s",
                     check->terms->family.architecture, WF_ESCAPED(name),
                     (int)wf_min(text.bytes, WF_MESSAGE_BYTES), text.data);
    wf_buffer_free(&text);
    return false;
}

/* What is read from a tensor or is a whole list has been made from the member itself. */
static bool check_field(const struct check *check, struct wf_str name, const char *formula,
                        uint32_t layer)
{
    struct wf_scope scope = check->gguf;
    struct wf_result held;
    scope.layer = layer;
    if (!wf_formula_evaluate(&scope, formula, &held, check->error))
        return wf_fail_in(check->error, "the config's %s", WF_ESCAPED(name));
    struct wf_member_spelling room;
    struct wf_value usual;
    if (held.type == WF_RESULT_OMITTED &&
        wf_default_of(wf_str_of(""), wf_member_name(name, &room), &usual))
        held = wf_terms_result(&usual, name, layer);
    return held.is_read || (held.type == WF_RESULT_JSON && held.text.data[0] == '[') ||
           compare(check, name, layer, held);
}

/* The name of the member that a row is about; empty if it is about none. */
static struct wf_str member_of(const struct wf_config_field *row)
{
    const char *name = row->name + (row->name[0] == '<');
    bool is_member = (row->name[0] == '<' || wf_is_field(row)) && name[0] != '_';
    return (struct wf_str){name, is_member ? strcspn(name, "[") : 0};
}

/* The first list with a row for the member has the say, and within it a row with a `<`. */
static bool has_the_say(const struct wf_family *family, const struct wf_config_field *row)
{
    const struct wf_config_field *found = NULL;
    for (size_t i = 0; !found && i < WF_MAX_LISTS && family->fields[i]; i++)
        for (const struct wf_config_field *other = family->fields[i]; other->name; other++)
            if (wf_str_equal(member_of(other), member_of(row)) && (!found || other->name[0] == '<'))
                found = other;
    return found == row;
}

static bool check_row(const struct check *check, const struct wf_config_field *row)
{
    const struct wf_terms *terms = check->terms;
    struct wf_str name = member_of(row);
    if (name.bytes == 0 || !has_the_say(&terms->family, row))
        return true;
    if (row->name[0] == '<')
        return compare(check, name, WF_NO_NUMBER,
                       wf_terms_evaluate(terms, row->formula, WF_NO_NUMBER));
    if (wf_is_shown_by_tensors(name) || wf_str_starts_with(wf_str_of(row->formula), "$."))
        return true;
    if (name.data[name.bytes] != '[')
        return check_field(check, name, row->formula, WF_NO_NUMBER);
    bool ok = true;
    for (uint32_t i = 0; ok && i < wf_min(terms->layers, terms->rules.layer_count); i++)
        ok = check_field(check, name, row->formula, i);
    return ok;
}

/* Takes what tells a class's task off its name, so that "Llama" is left of "LlamaModel". */
static struct wf_str stem_of(struct wf_str name)
{
    const char *task = strstr(name.data, "For");
    if (task)
        name.bytes = (size_t)(task - name.data);
    else if (!wf_str_strip_suffix(&name, "LMHeadModel"))
        wf_str_strip_suffix(&name, "Model");
    wf_str_strip_suffix(&name, "_");
    return name;
}

/* Many models bring the code of the usual class. One with another name may compute anything. */
static bool check_class(const struct wf_terms *terms, struct wf_error *error)
{
    const struct wf_checkpoint *checkpoint = terms->checkpoint;
    struct wf_str usual = stem_of(wf_str_of(terms->family.class_name));
    return !wf_json_get(checkpoint->config, "auto_map") || checkpoint->class_name.bytes == 0 ||
           wf_str_is_any_case(stem_of(checkpoint->class_name), WF_ESCAPED(usual)) ||
           wf_fail(error, "its class %s is code of its own, which may differ from %s",
                   WF_ESCAPED(checkpoint->class_name), terms->family.class_name);
}

bool wf_export_check_losses(const struct wf_model *gguf, const struct wf_terms *terms,
                            struct wf_error *error)
{
    struct wf_arena arena = {0};
    struct check check = {
        terms, {&terms->family, gguf, gguf->architecture, WF_NO_NUMBER, .arena = &arena}, error};
    bool ok = check_class(terms, error);
    WF_EACH_ROW(row, &terms->family)
        ok = ok && check_row(&check, row);
    wf_arena_free(&arena);
    return ok && wf_names_check_keys(gguf, error);
}
