#include "core/compare/keys.h"

#include "core/model/graph.h"

#include <inttypes.h>

/* A key comes from a kind of side file, by its index, or else from the model's own format. */
#define FORMAT WF_MAX_SIDE_FILE_KINDS

static size_t source_of(const struct wf_key *key)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (kind->key && kind->reading != WF_SIDE_TEXT &&
            wf_str_starts_with(key->name.stored, kind->key))
            return i;
    return FORMAT;
}

struct survey {
    struct wf_changes *changes;
    const struct wf_model *const *models;
    bool has_onnx_settings;
    bool can_have[2][FORMAT + 1]; /* a side lacks the keys of a missing file or another format */
    const char *sources[2][FORMAT + 1];
};

static void add_difference(struct survey *survey, struct wf_key_change change)
{
    unsigned s = change.sides[1] != NULL;
    size_t source = source_of(change.sides[s]);
    /* An ONNX model's side files are read only for its settings, and its tree has no such keys. */
    if (source < FORMAT && survey->has_onnx_settings)
        return;
    if (!change.sides[!s] && !survey->can_have[!s][source]) {
        struct wf_arena *arena = &survey->changes->arena;
        const char **name = &survey->sources[s][source];
        if (!*name)
            *name = source < FORMAT
                        ? wf_arena_printf(arena, "%s*", wf_side_file_kind_at(source)->key)
                        : wf_arena_printf(arena, "of %s", survey->models[s]->format);
        survey->changes->list.failed |= !*name;
        change.source = *name;
    }
    /* An export of a checkpoint is the same model, though it has no trainer's state. */
    bool is_of_run = source < FORMAT && wf_side_file_kind_at(source)->is_of_run;
    change.counts = !change.source || (survey->can_have[s][FORMAT] && !is_of_run);
    wf_changes_add(survey->changes, change);
}

/* A text for each node of an ONNX model: its type, its integer attributes and its inputs. */
static struct wf_value list_nodes(const struct wf_model *model, struct wf_buffer *out)
{
    struct wf_buffer text = {0};
    uint64_t count = 0;
    while (model->base)
        model = model->base;
    for (const struct wf_graph *graph = model->graph; graph; graph = graph->next)
        for (const struct wf_onnx_node *node = graph->nodes; node; node = node->next, count++) {
            text.bytes = 0;
            wf_buffer_add(&text, node->type.data, node->type.bytes);
            for (const struct wf_attribute *each = node->attributes; each; each = each->next)
                wf_buffer_printf(&text, " %s=%" PRId64, WF_ESCAPED(each->name), each->value);
            for (size_t i = 0; i < node->input_count; i++) {
                struct wf_str name = node->inputs[i] ? node->inputs[i]->name : wf_str_of("-");
                wf_buffer_add_char(&text, ' ');
                wf_buffer_add(&text, name.data, name.bytes);
            }
            wf_value_encode(out, &(struct wf_value){WF_STRING, .string = {text.data, text.bytes}});
        }
    out->failed |= text.failed;
    wf_buffer_free(&text);
    return wf_value_array(WF_STRING, count, out->data, out->bytes);
}

/* No key tells an ONNX model's graph, so the nodes are compared as if they were one. */
static void compare_nodes(struct wf_changes *changes, const struct wf_model *const models[2])
{
    struct wf_buffer bytes[2] = {{0}};
    struct wf_value nodes[] = {list_nodes(models[0], &bytes[0]), list_nodes(models[1], &bytes[1])};
    if (bytes[0].failed || bytes[1].failed)
        changes->list.failed = true;
    else if (!wf_values_equal(&nodes[0], &nodes[1]))
        wf_changes_add_copy(changes, wf_str_of("onnx.nodes"),
                            (const struct wf_value *[]){&nodes[0], &nodes[1]}, true, NULL);
    wf_buffer_free(&bytes[0]);
    wf_buffer_free(&bytes[1]);
}

bool wf_compare_keys(struct wf_changes *changes, const struct wf_model *const models[2],
                     struct wf_error *error)
{
    const struct wf_model *a = models[0], *b = models[1];
    bool is_one_format = strcmp(a->format, b->format) == 0;
    struct survey survey = {.changes = changes, .models = models};
    for (unsigned s = 0; s < 2; s++) {
        for (uint32_t i = 0; i < models[s]->key_count; i++)
            survey.can_have[s][source_of(models[s]->keys[i])] = true;
        survey.can_have[s][FORMAT] = is_one_format;
        survey.has_onnx_settings |=
            strcmp(models[s]->format, "onnx") == 0 && (models[s]->config || models[s]->side_files);
    }
    for (uint32_t i = 0, j = 0; i < a->key_count || j < b->key_count;) {
        int order = i < a->key_count ? -1 : 1;
        if (i < a->key_count && j < b->key_count)
            order = wf_name_compare(a->keys[i]->name.shown, b->keys[j]->name.shown);
        struct wf_key_change change = {
            .sides = {order <= 0 ? a->keys[i++] : NULL, order >= 0 ? b->keys[j++] : NULL}};
        if (order != 0 || !wf_values_equal(&change.sides[0]->value, &change.sides[1]->value))
            add_difference(&survey, change);
    }
    if (is_one_format)
        compare_nodes(changes, models);
    return !changes->list.failed || wf_fail_memory(error);
}
