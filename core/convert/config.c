/* config.json from the fields of a family: sorted and indented, as transformers writes it. */
#include "core/convert/config.h"

#include "core/convert/formula.h"
#include "core/convert/names.h"

#include <assert.h>
#include <stdlib.h>

static bool evaluate_list(struct wf_config *config, const char *formula, struct wf_result *list)
{
    struct wf_scope scope = config->scope;
    struct wf_numbers layers;
    if (!wf_formula_counts(&scope, "num_hidden_layers", &layers, config->error))
        return false;
    if (layers.values[0] > scope.model->tensor_count)
        return wf_fail(config->error, "the model has fewer tensors than layers");

    struct wf_buffer elements = {0};
    struct wf_result element;
    bool is_assumed = false;
    for (scope.layer = 0; scope.layer < layers.values[0]; scope.layer++) {
        if (!wf_formula_evaluate(&scope, formula, &element, config->error)) {
            wf_buffer_free(&elements);
            return false;
        }
        wf_result_list_add(&elements, element);
        is_assumed |= element.is_assumed;
    }
    *list = wf_result_list(&elements, scope.arena, config->error);
    list->is_assumed = is_assumed;
    return list->type != WF_RESULT_FAILED;
}

static bool add_field(struct wf_config *config, const struct wf_config_field *field)
{
    if (!wf_is_field(field))
        return true;
    struct wf_member member = {.name = wf_str_of(field->name)};
    bool is_list = wf_str_strip_suffix(&member.name, "[]");
    for (size_t i = 0; i < config->count; i++)
        if (wf_str_equal(config->members[i].name, member.name))
            return true;
    if (!(is_list
              ? evaluate_list(config, field->formula, &member.value)
              : wf_formula_evaluate(&config->scope, field->formula, &member.value, config->error)))
        return wf_fail_in(config->error, "config.json needs %s", WF_ESCAPED(member.name));
    assert(config->count < WF_MAX_FIELDS);
    config->members[config->count++] = member;
    return true;
}

static void add_text(struct wf_config *config, const char *name, enum wf_result_type type,
                     const char *text)
{
    config->members[config->count++] =
        (struct wf_member){wf_str_of(name), {.type = type, .text = wf_str_of(text)}};
}

static bool add_members(struct wf_config *config, const char *dtype)
{
    const struct wf_family *family = config->scope.family;
    const char *classes = wf_arena_printf(config->scope.arena, "[\"%s\"]", family->class_name);
    if (!classes)
        return wf_fail_memory(config->error);
    add_text(config, "architectures", WF_RESULT_JSON, classes);
    add_text(config, "model_type", WF_RESULT_STRING, family->model_type);
    add_text(config, "dtype", WF_RESULT_STRING, dtype);
    add_text(config, "torch_dtype", WF_RESULT_STRING, dtype);
    WF_EACH_ROW(field, family)
        if (!add_field(config, field))
            return false;
    return true;
}

/* A NUL follows each name, or its "[]". */
static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct wf_member *)a)->name.data,
                  ((const struct wf_member *)b)->name.data);
}

static bool is_written(const struct wf_member *member)
{
    return member->name.data[0] != '_' && member->value.type != WF_RESULT_OMITTED;
}

/*
 * Prints the object whose members' names begin with the `prefix` bytes of that of `*next`, and
 * moves past them.
 */
static void print_object(const struct wf_member **next, const struct wf_member *end, size_t prefix,
                         int indent, struct wf_buffer *out)
{
    const char *start = (*next)->name.data;
    for (char separator = '{'; *next < end && strncmp((*next)->name.data, start, prefix) == 0;
         separator = ',') {
        const char *name = (*next)->name.data + prefix;
        size_t bytes = strcspn(name, ".[");
        wf_buffer_printf(out, "%c\n%*s\"%.*s\": ", separator, indent + 2, "", (int)bytes, name);
        if (name[bytes] == '.')
            print_object(next, end, prefix + bytes + 1, indent + 2, out);
        else
            wf_result_print(out, &(*next)++->value);
    }
    wf_buffer_printf(out, "\n%*s}", indent, "");
}

static void print_members(const struct wf_config *config, struct wf_buffer *out)
{
    struct wf_member written[WF_MAX_FIELDS] = {0};
    size_t count = 0;
    for (size_t i = 0; i < config->count; i++)
        if (is_written(&config->members[i]))
            written[count++] = config->members[i];
    print_object(&(const struct wf_member *){written}, written + count, 0, 0, out);
    wf_buffer_add_char(out, '\n');
}

static void print_assumed(const struct wf_config *config, struct wf_buffer *out)
{
    for (const struct wf_member *member = config->members; member < config->members + config->count;
         member++) {
        if (!member->value.is_assumed)
            continue;
        if (member->name.data[0] == '_') { /* the text is a whole sentence */
            wf_buffer_add(out, member->value.text.data, member->value.text.bytes);
        } else if (member->value.type == WF_RESULT_JSON && member->value.text.data[0] == '[') {
            wf_buffer_printf(out, "%s is as usual for the architecture", WF_ESCAPED(member->name));
        } else {
            wf_buffer_printf(out, "%s is ", WF_ESCAPED(member->name));
            wf_result_print(out, &member->value);
        }
        wf_buffer_add_char(out, '\n');
    }
}

bool wf_config_open(struct wf_config *config, const struct wf_model *model,
                    const struct wf_decoder *decoder, const char *dtype, struct wf_error *error)
{
    *config = (struct wf_config){.error = error};
    config->scope = (struct wf_scope){
        .model = model,
        .architecture = model->architecture,
        .layer = WF_NO_NUMBER,
        .decoder = decoder,
        .key_uses = wf_arena_alloc(&config->arena, model->key_count + 1, sizeof(uint8_t)),
        .arena = &config->arena,
    };
    return (config->scope.key_uses || wf_fail_memory(error)) &&
           wf_find_family(&config->scope, error) && add_members(config, dtype);
}

void wf_config_close(struct wf_config *config)
{
    wf_arena_free(&config->arena);
}

bool wf_names_config(const struct wf_model *model, const struct wf_decoder *decoder,
                     const char *dtype, struct wf_buffer *text, struct wf_buffer *assumed,
                     struct wf_error *error)
{
    struct wf_config config;
    bool ok = wf_config_open(&config, model, decoder, dtype, error);
    if (ok) {
        qsort(config.members, config.count, sizeof *config.members, compare_members);
        print_members(&config, text);
        print_assumed(&config, assumed);
    }
    wf_config_close(&config);
    return ok && (!(text->failed || assumed->failed) || wf_fail_memory(error));
}
