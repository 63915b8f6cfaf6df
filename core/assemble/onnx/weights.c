#include "core/assemble/onnx/weights.h"

#include "core/assemble/onnx/consumers.h"
#include "core/base/map.h"
#include "core/dtypes/dtype.h"

#include <ctype.h>

/* Smaller integer tensors are shapes, axes and indices, of which a graph has thousands. */
#define MIN_INTEGER_ELEMENTS 32
#define MAX_NAMED_REFUSALS 8

/* What the nodes say of one constant. */
struct role {
    const struct wf_use *use; /* its use as codes: the first that has a recipe, or else the first */
    bool is_disputed;         /* two of its uses have different recipes */
    bool holds_zeros;
    bool is_suspect; /* a node that we do not know may take it as codes */
};

struct assembly {
    struct wf_model *model;
    struct wf_error *error;
    struct wf_arena scratch;
    struct role *roles; /* by the index of a constant */
    struct wf_map names;
    size_t refusals;
};

static bool is_integer(const struct wf_tensor *tensor)
{
    return tensor->dtype && (tensor->dtype->number == WF_NUMBER_SIGNED ||
                             tensor->dtype->number == WF_NUMBER_UNSIGNED);
}

static bool strip_number(struct wf_str *name, const char *before)
{
    struct wf_str rest = *name;
    while (rest.bytes > 0 && isdigit((unsigned char)rest.data[rest.bytes - 1]))
        rest.bytes--;
    if (rest.bytes == name->bytes || !wf_str_strip_suffix(&rest, before))
        return false;
    *name = rest;
    return true;
}

/* Without what quantizers append: _quantized, _Bnb4, _Q4, _DQ_Q4, _Q4G32. */
static struct wf_str stem_of(struct wf_str name)
{
    struct wf_str stem = name;
    if (!wf_str_strip_suffix(&stem, "_quantized") && !wf_str_strip_suffix(&stem, "_Bnb4")) {
        strip_number(&stem, "G");
        if (!strip_number(&stem, "_Q"))
            return name;
        wf_str_strip_suffix(&stem, "_DQ");
    }
    return stem.bytes > 0 ? stem : name;
}

static bool note_use(struct assembly *assembly, const struct wf_use *use)
{
    struct role *role = &assembly->roles[use->codes->index];
    if (use->zeros)
        assembly->roles[use->zeros->index].holds_zeros = true;
    if (role->use && !role->use->fault) {
        role->is_disputed |= !use->fault && !wf_onnx_recipe_equal(&role->use->recipe, &use->recipe);
    } else if (!role->use || !use->fault) {
        role->use = wf_arena_copy(&assembly->scratch, use, sizeof *use);
        if (!role->use)
            return wf_fail_memory(assembly->error);
    }
    return true;
}

/* Quantized nodes are named QSomething, or belong to a domain of their own. */
static void note_suspects(struct assembly *assembly, const struct wf_onnx_node *node)
{
    bool may_be_quantized = node->type.bytes == 0 || node->type.data[0] == 'Q';
    for (size_t i = 0; i < node->input_count; i++) {
        const struct wf_edge *edge = node->inputs[i];
        if (edge && edge->constant &&
            (may_be_quantized || wf_str_ends_with(edge->name, "_quantized")))
            assembly->roles[edge->constant->index].is_suspect = true;
    }
}

static bool find_roles(struct assembly *assembly)
{
    const struct wf_graph *graph = assembly->model->graph;
    assembly->roles =
        wf_arena_alloc(&assembly->scratch, graph->constant_count + 1, sizeof *assembly->roles);
    if (!assembly->roles)
        return wf_fail_memory(assembly->error);
    for (const struct wf_onnx_node *each = graph->nodes; each; each = each->next) {
        struct wf_use use;
        for (size_t position = 0; wf_use_next(each, &position, &use);)
            if (!note_use(assembly, &use))
                return false;
        note_suspects(assembly, each);
    }
    return true;
}

static void refuse(struct assembly *assembly, const struct wf_tensor *codes, const char *reason)
{
    if (assembly->refusals++ < MAX_NAMED_REFUSALS)
        wf_model_warn(assembly->model, assembly->model->sources[0]->path,
                      "%s is quantized and shown as stored, so its values are not the weights: %s",
                      WF_ESCAPED(codes->name.stored), reason);
}

static bool claim_name(struct assembly *assembly, struct wf_tensor *tensor)
{
    return wf_map_put(&assembly->names, tensor->name.stored, tensor) ||
           wf_fail_memory(assembly->error);
}

/* A weight that keeps the name of its codes takes their place. */
static bool assemble(struct assembly *assembly, struct wf_constant *codes)
{
    const struct role *role = &assembly->roles[codes->index];
    const struct wf_onnx_recipe *recipe = &role->use->recipe;
    struct wf_error why;
    if (role->use->fault || role->is_disputed) {
        refuse(assembly, codes->tensor,
               role->is_disputed ? "its nodes disagree about its scales" : role->use->fault);
        return true;
    }
    codes->weight = wf_onnx_recipe_apply(assembly->model, recipe, codes->tensor, &why);
    if (!codes->weight) {
        refuse(assembly, codes->tensor, why.text);
        return why.code != ENOMEM || wf_fail_memory(assembly->error);
    }

    struct wf_str stem = stem_of(codes->tensor->name.stored);
    if (!wf_map_get(&assembly->names, stem))
        codes->weight->name.stored = stem;
    /* A bias uses the scales of its layer's weight, so they are not its own pieces. */
    struct wf_tensor *pieces[] = {codes->tensor, recipe->factor ? NULL : recipe->scales,
                                  recipe->zeros};
    for (size_t i = 0; i < WF_COUNT(pieces); i++)
        if (pieces[i] && !pieces[i]->part_of)
            pieces[i]->part_of = codes->weight;
    return claim_name(assembly, codes->weight);
}

static bool is_unexplained(const struct assembly *assembly, const struct wf_constant *constant)
{
    const struct role *role = &assembly->roles[constant->index];
    const struct wf_tensor *tensor = constant->tensor;
    return role->is_suspect && !role->use && !tensor->part_of && tensor->rank >= 2 &&
           tensor->elements >= MIN_INTEGER_ELEMENTS && tensor->dtype &&
           tensor->dtype->block_bytes == 1 && tensor->dtype->number != WF_NUMBER_BOOL;
}

static bool assemble_all(struct assembly *assembly)
{
    struct wf_model *model = assembly->model;
    struct wf_constant *first = model->graph->constants;
    for (struct wf_constant *each = first; each; each = each->next)
        if (each->tensor && !claim_name(assembly, each->tensor))
            return false;
    for (struct wf_constant *each = first; each; each = each->next)
        if (each->tensor && assembly->roles[each->index].use && each->tensor->elements > 0 &&
            !assemble(assembly, each))
            return false;
    for (struct wf_constant *each = first; each; each = each->next)
        if (each->tensor && is_unexplained(assembly, each))
            refuse(assembly, each->tensor, "the node that takes it is not supported");
    if (assembly->refusals > MAX_NAMED_REFUSALS)
        wf_model_warn(model, model->sources[0]->path,
                      "%zu more quantized tensors are shown as stored, so their values are not the "
                      "weights",
                      assembly->refusals - MAX_NAMED_REFUSALS);
    return true;
}

static bool list(struct assembly *assembly, struct wf_constant *constant)
{
    const struct role *role = &assembly->roles[constant->index];
    struct wf_tensor *tensor = constant->tensor, *weight = constant->weight;
    bool is_noise = is_integer(tensor) && tensor->elements < MIN_INTEGER_ELEMENTS && !role->use &&
                    !role->holds_zeros;
    bool is_replaced = weight && wf_str_equal(weight->name.stored, tensor->name.stored);
    if (is_noise)
        constant->tensor = NULL;
    return (is_noise || is_replaced ||
            wf_model_list_tensor(assembly->model, tensor, assembly->error)) &&
           (!weight || wf_model_list_tensor(assembly->model, weight, assembly->error));
}

bool wf_onnx_list_tensors(struct wf_model *model, bool stored, struct wf_error *error)
{
    struct assembly assembly = {.model = model, .error = error};
    bool ok = find_roles(&assembly) && (stored || assemble_all(&assembly));
    for (struct wf_constant *each = model->graph->constants; ok && each; each = each->next)
        ok = !each->tensor || list(&assembly, each);
    wf_map_free(&assembly.names);
    wf_arena_free(&assembly.scratch);
    return ok;
}
