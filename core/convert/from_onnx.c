/*
 * PyTorch's exporters keep most names. A weight that they transposed or folded loses its own, but
 * the node that takes it still tells the module. docs/reference/onnx.md has the rules.
 */
#include "core/assemble/onnx/edges.h"
#include "core/base/map.h"
#include "core/base/text.h"
#include "core/convert/directions.h"
#include "core/convert/onnx_layers.h"
#include "core/ops/strided.h"

/* What becomes of one tensor. */
struct plan {
    struct wf_str name; /* empty to keep its own */
    bool is_transposed;
    bool is_contested; /* another tensor asks for the name too */
};

struct renaming {
    struct wf_model *model;
    const struct wf_graph *graph;
    struct plan *plans;   /* by the sequence of the base's tensors */
    struct wf_map stored; /* the names that the base has */
    struct wf_map wanted; /* new names, with the plan of each */
    bool failed;          /* memory ran out */
};

struct name {
    size_t bytes; /* 0 if it is not known */
    char text[WF_ONNX_MAX_NAME_BYTES];
};

static struct wf_str text_of(const struct name *name)
{
    return (struct wf_str){name->text, name->bytes};
}

/* Cuts `text` before the last `separator`, and returns what followed that. Without one, all. */
static struct wf_str take_last(struct wf_str *text, char separator)
{
    const char *found = memrchr(text->data, separator, text->bytes);
    const char *start = found ? found + 1 : text->data;
    struct wf_str last = {start, text->bytes - (size_t)(start - text->data)};
    text->bytes = found ? (size_t)(found - text->data) : 0;
    return last;
}

/* "/cnn.0/cnn.0.0/act/Conv" is cnn.0.0.act: the child of a list repeats the name of the list. */
static void module_of_path(struct wf_str path, struct name *module)
{
    take_last(&path, '/');
    struct wf_str previous = {0};
    for (const char *slash = path.data, *end = path.data + path.bytes; slash < end;) {
        const char *next = memchr(slash + 1, '/', (size_t)(end - slash - 1));
        struct wf_str part = {slash + 1, (size_t)((next ? next : end) - slash - 1)};
        bool repeats = previous.bytes > 0 && part.bytes > previous.bytes &&
                       memcmp(part.data, previous.data, previous.bytes) == 0 &&
                       part.data[previous.bytes] == '.';
        if (repeats)
            module->bytes -= previous.bytes;
        else if (module->bytes > 0)
            module->text[module->bytes++] = '.';
        memcpy(module->text + module->bytes, part.data, part.bytes);
        module->bytes += part.bytes;
        previous = part;
        slash = part.data + part.bytes;
    }
}

/* "['', 'layers.0', 'layers.0.fc', 'linear']" is layers.0.fc. */
static void module_of_scopes(struct wf_str scopes, struct name *module)
{
    for (int quotes = 0; quotes < 3; quotes++)
        take_last(&scopes, '\'');
    struct wf_str last = take_last(&scopes, '\'');
    memcpy(module->text, last.data, last.bytes);
    module->bytes = last.bytes;
}

static void module_of(const struct wf_onnx_node *node, struct name *module)
{
    module->bytes = 0;
    if (!node)
        return;
    struct wf_str scopes = node->scopes;
    if (scopes.bytes > WF_ONNX_MAX_NAME_BYTES) /* only its end matters */
        scopes = (struct wf_str){scopes.data + scopes.bytes - WF_ONNX_MAX_NAME_BYTES,
                                 WF_ONNX_MAX_NAME_BYTES};
    if (scopes.bytes > 0)
        module_of_scopes(scopes, module);
    else if (wf_str_starts_with(node->name, "/") && node->name.bytes <= WF_ONNX_MAX_NAME_BYTES)
        module_of_path(node->name, module);
}

static bool is_in_module(const struct wf_onnx_node *node, const struct name *module)
{
    struct name own;
    module_of(node, &own);
    return own.bytes > 0 && wf_str_equal(text_of(&own), text_of(module));
}

static struct wf_str name_in_graph(const struct renaming *renaming, const struct wf_tensor *tensor)
{
    size_t skip = strlen(renaming->graph->prefix);
    return (struct wf_str){tensor->name.stored.data + skip, tensor->name.stored.bytes - skip};
}

/* The graph's prefix, `stem` and `suffix`. Empty if that name is stored already. */
static struct wf_str new_name(struct renaming *renaming, struct wf_str stem, const char *suffix)
{
    const char *name = wf_arena_printf(&renaming->model->arena, "%s%.*s%s", renaming->graph->prefix,
                                       (int)stem.bytes, stem.data, suffix);
    renaming->failed |= !name;
    return wf_str_of(name && !wf_map_get(&renaming->stored, wf_str_of(name)) ? name : "");
}

/* The first node to ask decides: a module that is called again is written as `query_1`. */
static void ask(struct renaming *renaming, const struct wf_tensor *tensor, struct wf_str stem,
                const char *suffix, bool is_transposed)
{
    struct plan *plan = &renaming->plans[tensor->sequence];
    if (plan->name.bytes > 0 || plan->is_contested)
        return;
    *plan = (struct plan){new_name(renaming, stem, suffix), is_transposed, false};
    struct plan *rival = wf_map_get(&renaming->wanted, plan->name);
    if (rival)
        rival->is_contested = true;
    plan->is_contested = rival || plan->name.bytes == 0;
    if (!plan->is_contested)
        renaming->failed |= !wf_map_put(&renaming->wanted, plan->name, plan);
}

/* onnxruntime-genai names a tensor after its node, and writes `attn` for `self_attn`. */
static void ask_as_genai(struct renaming *renaming, const struct wf_tensor *tensor,
                         struct wf_str stem, const char *suffix, bool is_transposed)
{
    char text[WF_ONNX_MAX_NAME_BYTES + sizeof "self_"];
    const char *step = memmem(stem.data, stem.bytes, ".attn.", strlen(".attn."));
    if (step) {
        int before = (int)(step + 1 - stem.data);
        (void)wf_snprintf(text, sizeof text, "%.*sself_%.*s", before, stem.data,
                          (int)stem.bytes - before, step + 1);
        stem = wf_str_of(text);
    }
    ask(renaming, tensor, stem, suffix, is_transposed);
}

/*
 * A node's path leaves out modules that were not called themselves, but a bias keeps its full name.
 * So if the module adds a bias to the product, that name without "bias" is the better stem.
 */
static bool find_stem_by_bias(const struct wf_onnx_node *product, const struct wf_edge *weight,
                              const struct name *module, struct wf_str *stem)
{
    for (int steps = 0; steps < 3; steps++) { /* integers are first cast and scaled */
        const struct wf_onnx_node *next = wf_onnx_node_successor(product);
        if (wf_onnx_node_is(next, "Add")) {
            const struct wf_edge *bias = wf_onnx_node_other_input(next, product);
            if (!wf_onnx_tensor_at(bias) || bias->consumer_count != weight->consumer_count ||
                !is_in_module(next, module))
                return false;
            *stem = bias->name;
            return wf_onnx_is_original(*stem) && wf_str_strip_suffix(stem, "bias");
        }
        if (!wf_onnx_node_is(next, "Cast") && !wf_onnx_node_is(next, "Mul"))
            return false;
        product = next;
    }
    return false;
}

/*
 * onnxruntime's quantizer turns Gemm into MatMul, and transposes a Linear's weight. Older releases
 * do not add _Transposed to its name. GPT-2's Conv1D, which is left as it is, shows by reshaping
 * its input within its module.
 */
static bool was_linear_gemm(const struct wf_onnx_node *node, const struct name *module)
{
    struct wf_str name = node->name;
    const struct wf_edge *input = wf_edge_origin(wf_onnx_node_input(node, 0), wf_onnx_conversions);
    bool is_conv1d = input && wf_onnx_node_is(input->producer, "Reshape") &&
                     is_in_module(input->producer, module);
    return wf_str_contains(name, "_MatMul") && !is_conv1d &&
           (wf_str_contains(name, "Gemm") || wf_str_starts_with(name, "node_linear"));
}

static void plan_layer(struct renaming *renaming, const struct wf_onnx_node *node,
                       const struct wf_onnx_layer *layer)
{
    const struct wf_edge *edge = layer->weight;
    const struct wf_tensor *weight = wf_onnx_tensor_at(edge);
    bool is_transposed = layer->axes == WF_AXES_IN_OUT;
    bool is_matmul = is_transposed && !wf_str_ends_with(node->type, "Gemm");
    if (!weight || layer->is_attention || (layer->axes != WF_AXES_OTHER && weight->rank != 2))
        return;
    struct name module;
    module_of(node, &module);
    struct wf_str stem = name_in_graph(renaming, weight);
    if (wf_onnx_is_original(stem)) {
        if (wf_str_strip_suffix(&stem, ".MatMul.weight"))
            ask_as_genai(renaming, weight, stem, ".weight", is_transposed);
        else if (is_matmul && wf_str_strip_suffix(&stem, "_Transposed"))
            ask(renaming, weight, stem, "", true);
        else if (is_matmul && was_linear_gemm(node, &module))
            renaming->plans[weight->sequence].is_transposed = true;
        return;
    }
    if (module.bytes == 0)
        return;

    if (find_stem_by_bias(node, edge, &module, &stem))
        ask(renaming, weight, stem, "weight", is_transposed);
    else
        ask(renaming, weight, text_of(&module), ".weight", is_transposed);
    const struct wf_tensor *bias = wf_onnx_tensor_at(layer->bias);
    if (bias && !wf_onnx_is_original(name_in_graph(renaming, bias)))
        ask(renaming, bias, text_of(&module), ".bias", false);
}

/* Its other tensors have names that no checkpoint has, so the name alone tells. */
static void plan_genai(struct renaming *renaming, const struct wf_tensor *tensor)
{
    struct wf_str stem = name_in_graph(renaming, tensor);
    if (!wf_onnx_is_original(stem))
        return;
    if (wf_str_strip_suffix(&stem, ".Add.bias"))
        ask_as_genai(renaming, tensor, stem, ".bias", false);
    else if (wf_str_contains(stem, ".attn.") && wf_str_strip_suffix(&stem, ".layernorm.weight"))
        ask_as_genai(renaming, tensor, stem, ".weight", false);
    else if (wf_str_ends_with(stem, ".final_norm_layernorm.weight"))
        ask(renaming, tensor, wf_str_of("model.norm"), ".weight", false);
    else if (wf_str_ends_with(stem, ".final_norm_layernorm.bias"))
        ask(renaming, tensor, wf_str_of("model.norm"), ".bias", false);
}

static void plan_graph(struct renaming *renaming)
{
    struct wf_onnx_layer layer;
    for (const struct wf_onnx_node *each = renaming->graph->nodes; each; each = each->next)
        if (wf_onnx_layer_of(each, &layer))
            plan_layer(renaming, each, &layer);
    for (const struct wf_constant *each = renaming->graph->constants; each; each = each->next)
        if (each->tensor && !each->weight && !each->tensor->part_of)
            plan_genai(renaming, each->tensor);
}

static bool list_transposed(struct wf_model *model, const struct wf_tensor *tensor,
                            struct wf_str name, struct wf_error *error)
{
    struct wf_tensor *transposed = wf_transpose(model, tensor, error);
    if (!transposed)
        return false;
    transposed->name.stored = name;
    transposed->source = NULL;
    transposed->origin = tensor;
    return wf_model_list_tensor(model, transposed, error);
}

static bool list_planned(const struct renaming *renaming, struct wf_error *error)
{
    struct wf_model *model = renaming->model;
    struct wf_name_list nameless = {0};
    for (uint32_t i = 0; i < model->base->tensor_count; i++) {
        const struct wf_tensor *tensor = model->base->tensors[i];
        struct plan plan = renaming->plans[tensor->sequence];
        if (plan.is_contested)
            plan = (struct plan){0};
        if (plan.name.bytes == 0) {
            plan.name = tensor->name.unique;
            if (tensor->rank >= 2 && !tensor->part_of && !wf_onnx_is_original(plan.name))
                wf_name_list_add(&nameless, tensor->name.shown);
        }
        if (!(plan.is_transposed
                  ? list_transposed(model, tensor, plan.name, error)
                  : wf_model_list_as(model, tensor, plan.name, tensor, error) != NULL))
            return false;
    }
    struct wf_error why;
    wf_error_set(&why, "the graph does not tell the original names of %s", nameless.text);
    return nameless.count == 0 || wf_model_warn_unconverted(model, &why, error);
}

/* Of equal parameters, the older exporter stores one. The others are outputs of Identity nodes. */
static bool list_copies(struct renaming *renaming, struct wf_error *error)
{
    for (const struct wf_onnx_node *each = renaming->graph->nodes; each; each = each->next) {
        if (!wf_onnx_node_is(each, "Identity") || !each->output ||
            !wf_onnx_is_original(each->output->name) || !wf_str_contains(each->output->name, "."))
            continue;
        const struct wf_constant *constant = wf_edge_constant(each->output, NULL);
        if (!constant || constant->weight || constant->tensor->part_of)
            continue;
        struct wf_str name = new_name(renaming, each->output->name, "");
        if (name.bytes == 0 || wf_map_get(&renaming->wanted, name))
            continue;
        renaming->failed |= !wf_map_put(&renaming->stored, name, renaming);
        if (!wf_model_list_as(renaming->model, constant->tensor, name, constant->tensor, error))
            return false;
    }
    return true;
}

bool wf_rename_onnx(struct wf_model *model, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    struct renaming renaming = {
        .model = model,
        .plans = wf_arena_alloc(&model->arena, base->tensor_count + 1, sizeof *renaming.plans)};
    if (!renaming.plans)
        return wf_fail_memory(error);
    for (uint32_t i = 0; i < base->tensor_count; i++)
        renaming.failed |= !wf_map_put(&renaming.stored, base->tensors[i]->name.unique, &renaming);
    for (renaming.graph = base->graph; renaming.graph; renaming.graph = renaming.graph->next)
        plan_graph(&renaming);

    bool ok = list_planned(&renaming, error);
    for (renaming.graph = base->graph; ok && renaming.graph; renaming.graph = renaming.graph->next)
        ok = list_copies(&renaming, error);
    wf_map_free(&renaming.stored);
    wf_map_free(&renaming.wanted);
    return ok && (!renaming.failed || wf_fail_memory(error));
}

bool wf_restore_onnx(struct wf_model *model, const struct wf_model *renamed,
                     const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                     struct wf_error *error)
{
    const struct wf_tensor **names =
        wf_model_alloc(model, renamed->base->tensor_count + 1, sizeof *names, error);
    for (uint32_t i = 0; names && i < renamed->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->tensors[i];
        const struct wf_tensor *values = changed[tensor->sequence];
        uint32_t place = tensor->origin->sequence;
        if (names[place] && (values || stored[place]))
            return wf_fail(error,
                           "the ONNX file stores %s and %s as one tensor, so neither can change "
                           "alone; add --names hf",
                           names[place]->name.shown, tensor->name.shown);
        names[place] = tensor;
        stored[place] =
            values && tensor->op == &wf_op_transpose ? wf_transpose(model, values, error) : values;
        if (values && !stored[place])
            return false;
    }
    return names != NULL;
}
