#include "core/combine/lora/adapter.h"

#include "core/combine/lora/low_rank.h"
#include "core/combine/lora/settings.h"
#include "core/combine/lora/spelling.h"
#include "core/ops/read.h"

#include <inttypes.h>
#include <math.h>

static bool is_gguf_adapter(const struct wf_model *model)
{
    const struct wf_value *type = wf_model_value(model, "general.type");
    return wf_model_is_gguf(model) && type && type->type == WF_STRING &&
           wf_str_is(type->string, "adapter");
}

/* A whole model may have some factors in it, but only a config can add whole tensors to those. */
bool wf_adapter_recognizes(const struct wf_model *model)
{
    bool has_factor = false;
    bool has_other = false;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str name = model->tensors[i]->name.stored;
        const struct wf_spelling *spelling = wf_spelling_take(&name);
        has_factor |= spelling && spelling->role <= WF_ROLE_UP;
        has_other |= spelling ? spelling->role == WF_ROLE_COPY : !wf_str_contains(name, "lora");
    }
    return has_factor && (!has_other || wf_settings_are_in_config(model) || is_gguf_adapter(model));
}

/* With bias="all", PEFT saves the bias of a replaced module three times, and loads the plain one.
 */
static bool is_spare_bias(struct wf_str name)
{
    return wf_str_ends_with(name, ".bias") && (wf_str_contains(name, ".modules_to_save.") ||
                                               wf_str_contains(name, ".original_module."));
}

static struct wf_change *change_of(struct wf_adapter *adapter, struct wf_str module,
                                   const char *parameter, struct wf_change ***end)
{
    const char *target =
        wf_arena_printf(&adapter->arena, "%.*s%s", (int)module.bytes, module.data, parameter);
    struct wf_change *change = target ? wf_map_get(&adapter->by_target, wf_str_of(target)) : NULL;
    if (change || !target)
        return change;

    change = wf_arena_alloc(&adapter->arena, 1, sizeof *change);
    if (!change || !wf_map_put(&adapter->by_target, wf_str_of(target), change))
        return NULL;
    change->target = target;
    change->module = wf_arena_copy(&adapter->arena, module.data, module.bytes);
    **end = change;
    *end = &change->next;
    return change->module ? change : NULL;
}

static bool add_tensor(struct wf_adapter *adapter, const struct wf_tensor *tensor, bool takes_whole,
                       struct wf_change ***end, struct wf_error *error)
{
    static const struct wf_spelling whole = {"", WF_ROLE_WHOLE, "", false};
    struct wf_str name = tensor->name.stored;
    struct wf_str module = name;
    if (tensor->part_of || (takes_whole && is_spare_bias(name)))
        return true;
    if (name.bytes == 0 || name.bytes > WF_MAX_TARGET_BYTES || memchr(name.data, '\0', name.bytes))
        return wf_fail(error, "tensor %s has no module's name", WF_ESCAPED(name));
    if (wf_str_starts_with(name, WF_PEFT_PREFIX))
        module = (struct wf_str){name.data + strlen(WF_PEFT_PREFIX),
                                 name.bytes - strlen(WF_PEFT_PREFIX)};
    const struct wf_spelling *spelling = wf_spelling_take(&module);
    if (spelling ? adapter->is_gguf && spelling->role > WF_ROLE_UP
                 : !takes_whole || wf_str_contains(module, ".lora_"))
        return wf_fail(error, "tensor %s is no part of a plain LoRA", WF_ESCAPED(name));
    spelling = spelling ? spelling : &whole;
    if (tensor->unreadable)
        return wf_fail(error, "tensor %s is cut off: the adapter is truncated", WF_ESCAPED(name));
    if (!tensor->has_f32)
        return wf_fail(error, "tensor %s is %s, which cannot be decoded", WF_ESCAPED(name),
                       tensor->dtype_name);

    struct wf_change *change = change_of(adapter, module, spelling->parameter, end);
    if (!change)
        return wf_fail_memory(error);
    const struct wf_tensor *earlier = change->tensors[spelling->role];
    if (earlier)
        return wf_fail(error, "tensors %s and %s mean the same", earlier->name.shown,
                       tensor->name.shown);
    change->tensors[spelling->role] = tensor;
    change->is_embedding |= spelling->is_embedding;
    return true;
}

/*
 * B is [out, r] and A is [r, in]. A convolution's kernel follows in A, and is ones in B. In GGUF,
 * both may begin with the number of experts, and the A of the embeddings is [in, r].
 */
static bool find_rank(const struct wf_adapter *adapter, struct wf_change *change,
                      struct wf_error *error)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    if (!down || !up) {
        for (enum wf_role role = 0; role <= WF_ROLE_MAGNITUDE; role++)
            if (change->tensors[role])
                return wf_fail(error, "%s comes without its %s matrix",
                               change->tensors[role]->name.shown, down ? "B (up)" : "A (down)");
        return true;
    }

    bool ok = down->rank >= 2 && up->rank >= 2 && down->elements > 0 && up->elements > 0;
    if (ok && adapter->is_gguf) {
        change->is_embedding = strcmp(change->module, "token_embd") == 0;
        change->rank = up->shape[up->rank - 1];
        ok = down->rank == up->rank && up->rank <= (change->is_embedding ? 2U : 3U) &&
             (up->rank == 2 || up->shape[0] == down->shape[0]) &&
             down->shape[change->is_embedding ? 1 : down->rank - 2] == change->rank;
    } else if (ok) {
        change->rank = up->shape[1];
        ok = down->shape[0] == change->rank && up->elements == up->shape[0] * change->rank;
    }
    if (!ok)
        return wf_fail(error, "the shapes of %s and %s make no product", up->name.shown,
                       down->name.shown);
    change->alpha = (double)change->rank;
    return change->rank <= WF_MAX_LORA_RANK ||
           wf_fail(error, "%s has rank %" PRIu64 ", over the limit of %u", up->name.shown,
                   change->rank, WF_MAX_LORA_RANK);
}

static bool read_alpha(struct wf_change *change, const struct wf_decoder *decoder,
                       struct wf_error *error)
{
    const struct wf_tensor *tensor = change->tensors[WF_ROLE_ALPHA];
    if (!tensor)
        return true;
    float alpha = NAN;
    if (tensor->elements == 1 && !wf_tensor_read_f32(decoder, tensor, 0, 1, &alpha, error))
        return false;
    change->alpha = alpha;
    return isfinite(alpha) || wf_fail(error, "%s is not one finite number", tensor->name.shown);
}

static bool read_alphas(struct wf_adapter *adapter, struct wf_error *error)
{
    struct wf_decoder decoder = {.cache = wf_cache_new(0, error), .threads = 1};
    bool ok = decoder.cache != NULL;
    for (struct wf_change *change = adapter->changes; change && ok; change = change->next)
        ok = read_alpha(change, &decoder, error);
    wf_cache_free(decoder.cache);
    return ok;
}

/* The bias of B is scaled like the product. */
static bool scale_addend(struct wf_adapter *adapter, struct wf_change *change,
                         struct wf_error *error)
{
    const struct wf_tensor *addend = change->tensors[WF_ROLE_ADDEND];
    if (!addend)
        return true;
    const char *name = wf_arena_printf(&adapter->arena, "%s.weight", change->module);
    if (!name)
        return wf_fail_memory(error);
    const struct wf_change *weight = wf_map_get(&adapter->by_target, wf_str_of(name));
    if (!weight || weight->rank == 0 || weight->tensors[WF_ROLE_MAGNITUDE])
        return wf_fail(error, "%s is not the bias of a plain B matrix", addend->name.shown);
    change->rank = weight->rank;
    change->alpha = weight->alpha;
    change->is_rank_stabilized = weight->is_rank_stabilized;
    return true;
}

bool wf_adapter_open(struct wf_adapter *adapter, const struct wf_model *model,
                     struct wf_error *error)
{
    *adapter = (struct wf_adapter){.model = model, .is_gguf = is_gguf_adapter(model)};
    if (!wf_settings_check(adapter, error))
        return false;
    if (model->warnings.is_incomplete)
        return wf_fail(error, "%s",
                       model->warnings.why_no_conversion
                           ? model->warnings.why_no_conversion
                           : "some of its tensors cannot be read; see its warnings");

    bool takes_whole = adapter->is_gguf || wf_settings_are_in_config(model);
    struct wf_change **end = &adapter->changes;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!add_tensor(adapter, model->tensors[i], takes_whole, &end, error))
            return wf_adapter_recognizes(model) ? false : wf_fail_in(error, "not a LoRA adapter");
    if (!wf_adapter_recognizes(model))
        return wf_fail(error, "not a LoRA adapter: it does not consist of A and B matrices");

    for (struct wf_change *change = adapter->changes; change; change = change->next)
        if (!find_rank(adapter, change, error))
            return false;
    if (!wf_settings_apply(adapter, error) || !read_alphas(adapter, error))
        return false;
    for (struct wf_change *change = adapter->changes; change; change = change->next)
        if (!scale_addend(adapter, change, error))
            return false;
    return true;
}

void wf_adapter_close(struct wf_adapter *adapter)
{
    wf_map_free(&adapter->by_target);
    wf_arena_free(&adapter->arena);
}
