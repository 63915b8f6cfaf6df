/* Pairs the parts of a fused weight, such as Q, K and V, with the tensors that hold one each. */
#include "core/base/text.h"
#include "core/combine/pairing/matching.h"
#include "core/model/derived.h"
#include "core/ops/boxes.h"

#include <stdlib.h>

#define KEY_BYTES (3 * WF_NAME_MAX_BYTES)

enum kind {
    QKV = 'q',
    GATE_UP = 'g',
};

/* Steps that precede "weight" or "bias". Weights that interleave their heads are not here. */
static const struct {
    enum kind kind;
    const char *step;
} wholes[] = {
    {QKV, "qkv_proj."}, {QKV, "qkv."},  {QKV, "in_proj_"}, {QKV, "in_proj."},
    {QKV, "to_qkv."},   {QKV, "Wqkv."}, {QKV, "W_pack."},  {GATE_UP, "gate_up_proj."},
};

/* A row of one step is for an ONNX attention, whose weight has lost the name that it had. */
static const struct {
    enum kind kind;
    const char *steps[WF_MAX_FUSED_PARTS];
} divisions[] = {
    {QKV, {"q_proj.", "k_proj.", "v_proj."}},
    {QKV, {"query.", "key.", "value."}},
    {QKV, {"q.", "k.", "v."}},
    {QKV, {"q_lin.", "k_lin.", "v_lin."}},
    {QKV, {"to_q.", "to_k.", "to_v."}},
    {QKV, {"wq.", "wk.", "wv."}},
    {QKV, {"qkv."}},
    {QKV, {"in_proj_"}},
    {GATE_UP, {"gate_proj.", "up_proj."}},
};

static const char *const endings[] = {"weight", "bias"};

/* The tensors that hold one part each. */
struct group {
    struct wf_leftover *parts[WF_MAX_FUSED_PARTS];
    size_t count;
    enum kind kind;
    bool is_bias;
};

struct fusion {
    struct wf_matching *matching;
    unsigned s;              /* the side with the fused tensors */
    struct wf_buffer groups; /* pointers to those of the other side, in natural order */
    struct wf_map by_module; /* for each module around a group: that group, or `ambiguous` */
    struct group ambiguous;
    size_t split;
};

/* Leaves the module of MODULE.STEP.ENDING, with its dot. */
static bool strip_step(struct wf_str *name, const char *step, bool is_bias)
{
    return wf_str_strip_suffix(name, endings[is_bias]) && wf_str_strip_suffix(name, step) &&
           (name->bytes == 0 || wf_str_ends_with(*name, "."));
}

/* Goes from "a.b." to "a.", and from that to "". Returns false for "". */
static bool leave_module(struct wf_str *module)
{
    if (module->bytes == 0)
        return false;
    const char *dot = memrchr(module->data, '.', module->bytes - 1);
    module->bytes = dot ? (size_t)(dot + 1 - module->data) : 0;
    return true;
}

static struct wf_str key_of(char key[KEY_BYTES], enum kind kind, bool is_bias, struct wf_str prefix,
                            struct wf_str module)
{
    (void)wf_snprintf(key, KEY_BYTES, "%c%d%.*s%.*s", kind, is_bias, (int)prefix.bytes, prefix.data,
                      (int)module.bytes, module.data);
    return wf_str_of(key);
}

static bool add_group(struct fusion *fusion, struct group found, struct wf_str module)
{
    struct wf_arena *scratch = &fusion->matching->scratch;
    struct group *group = wf_arena_copy(scratch, &found, sizeof found);
    wf_buffer_add(&fusion->groups, &group, sizeof group);
    bool ok = group && !fusion->groups.failed;
    do {
        char text[KEY_BYTES];
        struct wf_str key = key_of(text, found.kind, found.is_bias, wf_str_of(""), module);
        const struct group *earlier = wf_map_get(&fusion->by_module, key);
        if (earlier == &fusion->ambiguous)
            break;
        ok = ok && (key.data = wf_arena_copy(scratch, key.data, key.bytes)) &&
             wf_map_put(&fusion->by_module, key, earlier ? &fusion->ambiguous : group);
    } while (ok && leave_module(&module));
    return ok;
}

/* Adds the group of which `first` is the first part, if there is one. */
static bool find_group(struct fusion *fusion, const struct wf_map *by_key, struct wf_str first)
{
    bool is_bias = wf_str_ends_with(first, "bias");
    for (size_t i = 0; i < WF_COUNT(divisions); i++) {
        struct wf_str module = first;
        if (!strip_step(&module, divisions[i].steps[0], is_bias))
            continue;
        struct group group = {.kind = divisions[i].kind, .is_bias = is_bias};
        for (; group.count < WF_MAX_FUSED_PARTS && divisions[i].steps[group.count]; group.count++) {
            char name[KEY_BYTES];
            (void)wf_snprintf(name, sizeof name, "%.*s%s%s", (int)module.bytes, module.data,
                              divisions[i].steps[group.count], endings[is_bias]);
            if (!(group.parts[group.count] = wf_map_get(by_key, wf_str_of(name))))
                return true;
        }
        return add_group(fusion, group, module);
    }
    return true;
}

static bool find_groups(struct fusion *fusion)
{
    struct wf_leftovers *rest = &fusion->matching->rest[!fusion->s];
    struct wf_map by_key = {0};
    bool ok = wf_index_leftovers(rest, wf_str_of(""), &by_key);
    WF_EACH_LEFTOVER(item, rest) {
        ok = ok && find_group(fusion, &by_key, item->key);
    }
    wf_map_free(&by_key);
    return ok || wf_fail_memory(fusion->matching->error);
}

static bool fits(const struct wf_tensor *whole, const struct group *group)
{
    uint64_t elements = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct wf_tensor *part = group->parts[i]->tensor;
        if (!part || part->elements == 0 || wf_shapes_fit(whole, part) == WF_FIT_NONE)
            return false;
        elements += part->elements;
    }
    return whole->has_f32 && whole->rank > 0 && elements == whole->elements && group->count > 0;
}

/* Does nothing unless the shapes fit. Takes a NULL group. */
static bool split(struct fusion *fusion, struct wf_leftover *item, const struct group *group)
{
    struct wf_matching *matching = fusion->matching;
    struct wf_pairing *pairing = &matching->pairing;
    struct wf_error *error = matching->error;
    if (!group || !item->tensor)
        return true;
    const struct wf_tensor *whole = wf_pairing_as_linear(pairing, fusion->s, item->tensor, error);
    if (!whole || !fits(whole, group))
        return whole != NULL;
    wf_take(matching, fusion->s, item);
    fusion->split++;
    for (uint64_t i = 0, first = 0; i < group->count; i++) {
        const struct wf_tensor *other = wf_take(matching, !fusion->s, group->parts[i]);
        const struct wf_tensor *part = wf_slice(pairing->owner, whole, 1, first, other->elements,
                                                other->shape, other->rank, error);
        if (!(part = wf_stand_in(pairing, part, whole, other, error)))
            return false;
        wf_add_pair(matching, fusion->s, part, other);
        pairing->pairs[pairing->count - 1].part = (uint8_t)(fusion->s == 0 ? i + 1 : 0);
        first += other->elements;
    }
    return true;
}

static bool split_by_name(struct fusion *fusion, struct wf_leftover *item)
{
    const struct wf_matching *matching = fusion->matching;
    bool is_bias = wf_str_ends_with(item->key, "bias");
    for (size_t i = 0; i < WF_COUNT(wholes); i++) {
        struct wf_str module = item->key;
        if (!strip_step(&module, wholes[i].step, is_bias))
            continue;
        for (size_t j = 0; j < matching->prefix_count; j++) {
            const struct wf_str *prefixes = matching->prefixes[j].of;
            struct wf_str own = prefixes[fusion->s];
            char key[KEY_BYTES];
            if (own.bytes > module.bytes || memcmp(module.data, own.data, own.bytes) != 0)
                continue;
            const struct group *group = wf_map_get(
                &fusion->by_module, key_of(key, wholes[i].kind, is_bias, prefixes[!fusion->s],
                                           wf_str_from(module, own.bytes)));
            if (group && group->count > 1 && !split(fusion, item, group))
                return false;
        }
    }
    return true;
}

/* The nearest group to the partner of the projection that follows an attention. */
static const struct group *group_near(const struct fusion *fusion, const struct wf_tensor *partner,
                                      bool is_bias)
{
    const struct group *group = NULL;
    char key[KEY_BYTES];
    for (struct wf_str module = wf_str_of(partner->name.shown); !group && leave_module(&module);)
        group = wf_map_get(&fusion->by_module, key_of(key, QKV, is_bias, wf_str_of(""), module));
    return group;
}

static bool split_by_projection(struct fusion *fusion)
{
    struct wf_matching *matching = fusion->matching;
    struct wf_pairing *pairing = &matching->pairing;
    const struct wf_side *side = &pairing->sides[fusion->s];
    const struct wf_tensor **partners =
        wf_arena_alloc(&matching->scratch, side->onnx->tensor_count + 1, sizeof *partners);
    if (!partners)
        return wf_fail_memory(matching->error);
    for (struct wf_pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
        const struct wf_tensor *own = wf_pairing_origin(side->onnx, *wf_pair_side(pair, fusion->s));
        if (own)
            partners[own->sequence] = *wf_pair_side(pair, !fusion->s);
    }
    WF_EACH_LEFTOVER(item, &matching->rest[fusion->s]) {
        const struct wf_tensor *projection = wf_role_of(side, item->tensor)->projection;
        const struct wf_tensor *partner = projection ? partners[projection->sequence] : NULL;
        if (partner && !split(fusion, item, group_near(fusion, partner, item->tensor->rank == 1)))
            return false;
    }
    return true;
}

struct attention {
    uint32_t place; /* in the graph */
    struct wf_leftover *item;
};

static int compare_places(const void *first, const void *second)
{
    const struct attention *a = first;
    const struct attention *b = second;
    return (a->place > b->place) - (a->place < b->place);
}

static bool is_open(const struct group *group, bool is_bias)
{
    return group->kind == QKV && group->is_bias == is_bias && group->parts[0]->tensor;
}

/* Where the graph tells no modules, its attentions are in the order of the layers. */
static bool split_by_order(struct fusion *fusion, bool is_bias)
{
    struct wf_matching *matching = fusion->matching;
    struct wf_leftovers *rest = &matching->rest[fusion->s];
    struct attention *list = wf_arena_alloc(&matching->scratch, rest->left + 1, sizeof *list);
    if (!list)
        return wf_fail_memory(matching->error);
    size_t count = 0;
    WF_EACH_LEFTOVER(item, rest) {
        uint32_t place = wf_role_of(&matching->pairing.sides[fusion->s], item->tensor)->attention;
        if (place > 0 && (item->tensor->rank == 1) == is_bias)
            list[count++] = (struct attention){place, item};
    }
    qsort(list, count, sizeof *list, compare_places);

    struct group **groups = (void *)fusion->groups.data;
    size_t group_count = fusion->groups.bytes / sizeof *groups;
    size_t open = 0;
    for (size_t i = 0; i < group_count; i++)
        open += is_open(groups[i], is_bias);
    for (size_t i = 0; open == count && i < group_count; i++)
        if (is_open(groups[i], is_bias) && !split(fusion, list++->item, groups[i]))
            return false;
    return true;
}

static bool split_all(struct fusion *fusion)
{
    struct wf_matching *matching = fusion->matching;
    WF_EACH_LEFTOVER(item, &matching->rest[fusion->s]) {
        if (!split_by_name(fusion, item))
            return false;
    }
    return !matching->pairing.sides[fusion->s].onnx ||
           (split_by_projection(fusion) && split_by_order(fusion, false) &&
            split_by_order(fusion, true));
}

bool wf_pair_fused(struct wf_matching *matching)
{
    bool ok = true;
    for (unsigned s = 0; ok && s < 2 && matching->rest[0].left && matching->rest[1].left; s++) {
        struct fusion fusion = {.matching = matching, .s = s};
        ok = find_groups(&fusion) && (fusion.groups.bytes == 0 || split_all(&fusion));
        if (fusion.split > 0)
            wf_buffer_printf(&matching->pairing.notes,
                             "%zu fused %s of %c %s compared part by part.\n", fusion.split,
                             fusion.split == 1 ? "tensor" : "tensors", "AB"[s],
                             fusion.split == 1 ? "is" : "are");
        wf_buffer_free(&fusion.groups);
        wf_map_free(&fusion.by_module);
    }
    return ok;
}
