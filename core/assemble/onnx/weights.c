#include "core/assemble/onnx/weights.h"

#include "core/assemble/onnx/consumers.h"
#include "core/assemble/onnx/edges.h"
#include "core/assemble/patterns.h"
#include "core/assemble/withheld.h"
#include "core/base/map.h"
#include "core/dtypes/dtype.h"

#include <ctype.h>

#define ONNX_BOOL 9

/* What the nodes say of one constant. */
struct role {
    const struct wf_use *use; /* its use as codes: the first that has a recipe, or else the first */
    bool is_disputed;         /* two of its uses have different recipes */
    bool holds_zeros;
    const struct wf_onnx_node *decoder; /* a node that takes it as codes, in a way not known */
};

struct assembly {
    struct wf_model *model;
    struct wf_error *error;
    struct wf_arena scratch;
    struct role *roles; /* by the index of a constant */
    struct wf_map names;
    struct wf_withheld withheld;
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

static bool is_mover(const struct wf_onnx_node *node)
{
    for (const char *const *type = wf_onnx_movers; *type; type++)
        if (wf_onnx_node_is(node, *type))
            return true;
    return wf_onnx_node_is(node, "Identity");
}

/* Whether the node takes the tensor's numbers as they are: as a mask, as indexes, or as floats. */
static bool takes_plain_numbers(const struct wf_onnx_node *node, size_t input,
                                const struct wf_tensor *tensor)
{
    if (is_mover(node) || wf_matches(node->type, "Shape Size Equal Less* Greater* Where"))
        return true;
    if (wf_matches(node->type, "Cast CastLike"))
        return input > 0 || wf_is_index_name(tensor->name.stored) ||
               wf_onnx_node_attribute(node, "to", 0) == ONNX_BOOL ||
               (tensor->dtype->number == WF_NUMBER_FLOAT &&
                (tensor->rank < 2 || !wf_is_scaled_after_use(node)));
    return input == 2 && wf_matches(node->type, "QuantizeLinear DequantizeLinear");
}

/* Wider integers are codes only if a node unpacks them, or a quantizer has named them. */
static bool takes_codes(const struct wf_onnx_node *node, size_t input,
                        const struct wf_tensor *tensor)
{
    if (!tensor->dtype || tensor->dtype->number == WF_NUMBER_BOOL || tensor->elements == 0)
        return false;
    if (input == 0 && wf_matches(node->type, "Unpack DequantizePacked"))
        return true;
    if (tensor->elements < WF_ONNX_MIN_CODES)
        return false;
    if (tensor->dtype->block_bytes <= tensor->dtype->block_elements)
        return !takes_plain_numbers(node, input, tensor);
    return is_integer(tensor) && (wf_onnx_node_is(node, "BitCast") ||
                                  wf_matches(tensor->name.stored, "*_quantized *qweight *packed"));
}

static void note_unknown_uses(struct assembly *assembly, const struct wf_onnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const struct wf_constant *constant = wf_edge_constant(node->inputs[i], wf_onnx_movers);
        if (constant && takes_codes(node, i, constant->tensor))
            assembly->roles[constant->index].decoder = node;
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
        note_unknown_uses(assembly, each);
    }
    return true;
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
        wf_error_set(&why, "%s",
                     role->is_disputed ? "its nodes disagree about its scales" : role->use->fault);
    } else {
        codes->weight = wf_onnx_recipe_apply(assembly->model, recipe, codes->tensor, &why);
    }
    if (!codes->weight) {
        wf_withhold(&assembly->withheld, codes->tensor, why.text);
        return why.code != ENOMEM || wf_fail_memory(assembly->error);
    }
    if (role->use->values)
        role->use->values->weight = codes->weight;

    struct wf_str stem = stem_of(codes->tensor->name.stored);
    if (!wf_map_get(&assembly->names, stem))
        codes->weight->name.stored = stem;
    /* A bias uses the scales of its layer's weight, so they are not its own pieces. */
    struct wf_tensor *pieces[] = {codes->tensor, recipe->factor ? NULL : recipe->scales,
                                  recipe->zeros, recipe->biases};
    for (size_t i = 0; i < WF_COUNT(pieces); i++)
        if (pieces[i] && !pieces[i]->part_of)
            pieces[i]->part_of = codes->weight;
    return claim_name(assembly, codes->weight);
}

static void check_unexplained(struct assembly *assembly, const struct wf_constant *constant)
{
    const struct role *role = &assembly->roles[constant->index];
    if (!role->decoder || role->use || role->holds_zeros || constant->tensor->part_of)
        return;
    struct wf_str type = role->decoder->type;
    struct wf_error reason;
    wf_error_set(&reason, "the node that takes it as codes is not supported: %s",
                 type.bytes > 0 ? WF_ESCAPED(type) : "one of another domain");
    wf_withhold(&assembly->withheld, constant->tensor, reason.text);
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
        if (each->tensor)
            check_unexplained(assembly, each);
    return wf_withheld_report(&assembly->withheld, assembly->error);
}

static bool list(struct assembly *assembly, struct wf_constant *constant)
{
    const struct role *role = &assembly->roles[constant->index];
    struct wf_tensor *tensor = constant->tensor, *weight = constant->weight;
    bool is_noise = is_integer(tensor) && tensor->elements < WF_ONNX_MIN_CODES && !role->use &&
                    !role->holds_zeros && !role->decoder;
    bool is_replaced = weight && wf_str_equal(weight->name.stored, tensor->name.stored);
    if (is_noise)
        constant->tensor = NULL;
    return (is_noise || is_replaced ||
            wf_model_list_tensor(assembly->model, tensor, assembly->error)) &&
           (!weight || wf_model_list_tensor(assembly->model, weight, assembly->error));
}

bool wf_onnx_list_tensors(struct wf_model *model, bool stored, struct wf_error *error)
{
    struct assembly assembly = {.model = model, .error = error, .withheld.model = model};
    bool ok = find_roles(&assembly) && (stored || assemble_all(&assembly));
    for (struct wf_constant *each = model->graph->constants; ok && each; each = each->next)
        ok = !each->tensor || list(&assembly, each);
    wf_map_free(&assembly.names);
    wf_arena_free(&assembly.scratch);
    return ok;
}
