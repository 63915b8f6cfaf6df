#include "core/combine/lora/adapter.h"

#include "core/base/text.h"
#include "core/combine/lora/header.h"
#include "core/combine/lora/keys.h"
#include "core/combine/lora/low_rank.h"
#include "core/combine/lora/peft.h"
#include "core/combine/lora/settings.h"
#include "core/combine/lora/spelling.h"
#include "core/ops/read.h"

#include <inttypes.h>
#include <math.h>

struct listing {
    struct wf_adapter *adapter;
    bool takes_whole;
    struct wf_map by_target;
    struct wf_change **end;
};

static bool is_gguf_adapter(const struct wf_model *model)
{
    return wf_model_is_gguf(model) &&
           wf_str_is(wf_text_of(wf_model_value(model, "general.type")), "adapter");
}

static enum wf_library library_of(const struct wf_model *model)
{
    if (is_gguf_adapter(model))
        return WF_LIBRARY_GGUF;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (wf_str_ends_with(model->tensors[i]->name.stored, ".lora_a") &&
            !wf_str_ends_with(model->tensors[i]->name.stored, ".weight.lora_a"))
            return WF_LIBRARY_MLX;
    return wf_model_value(model, WF_ADAPTER_CONFIG "lora_parameters") ? WF_LIBRARY_MLX
                                                                      : WF_LIBRARY_TORCH;
}

/* A whole model may have some factors in it, but only a config can add whole tensors to those. */
bool wf_adapter_recognizes(const struct wf_model *model)
{
    bool has_factor = false;
    bool has_other = false;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str name = model->tensors[i]->name.stored;
        const struct wf_spelling *spelling = wf_spelling_take(&name);
        has_factor |=
            spelling && (spelling->role <= WF_ROLE_UP || spelling->role == WF_ROLE_TOKENS);
        has_other |= spelling ? spelling->role == WF_ROLE_COPY : !wf_str_contains(name, "lora");
    }
    return has_factor && (!has_other || wf_settings_are_in_config(model) || is_gguf_adapter(model));
}

static struct wf_change *change_of(struct listing *listing, struct wf_str module,
                                   const char *parameter)
{
    struct wf_adapter *adapter = listing->adapter;
    const char *target =
        wf_arena_printf(&adapter->arena, "%.*s%s", (int)module.bytes, module.data, parameter);
    struct wf_change *change = target ? wf_map_get(&listing->by_target, wf_str_of(target)) : NULL;
    if (change || !target)
        return change;

    change = wf_arena_alloc(&adapter->arena, 1, sizeof *change);
    if (!change || !wf_map_put(&listing->by_target, wf_str_of(target), change))
        return NULL;
    change->target = target;
    wf_str_strip_suffix(&module, *parameter ? "" : ".weight");
    change->module = wf_arena_copy(&adapter->arena, module.data, module.bytes);
    *listing->end = change;
    listing->end = &change->next;
    adapter->count++;
    return change->module ? change : NULL;
}

static bool is_in_extra_file(const struct wf_tensor *tensor)
{
    while (tensor->input_count > 0)
        tensor = tensor->inputs[0];
    const char *slash = strrchr(tensor->source->path, '/');
    return wf_is_among(wf_str_of(slash ? slash + 1 : tensor->source->path), WF_ADAPTER_EXTRA_FILES);
}

/*
 * A module that PEFT has replaced by a trained copy may be saved three times: as itself, as the
 * copy and as the frozen original. A saved base of bitsandbytes is bytes without their scales.
 */
static bool is_spare(const struct wf_tensor *tensor)
{
    struct wf_str name = tensor->name.stored;
    return wf_str_contains(name, ".original_module.") ||
           (wf_str_ends_with(name, ".base_layer.weight") && tensor->dtype &&
            tensor->dtype->number != WF_NUMBER_FLOAT);
}

/* PEFT and torch put these steps into the names of the modules that they wrap. */
static const char *const wrappers[] = {
    ".modules_to_save.default.",    ".modules_to_save.",      ".token_adapter.", "._orig_mod.",
    "._checkpoint_wrapped_module.", "._fsdp_wrapped_module.",
};

static bool drop_step(struct wf_arena *arena, struct wf_str *name, const char *step)
{
    const char *found = memmem(name->data, name->bytes, step, strlen(step));
    if (!found)
        return true;
    const char *rest = found + strlen(step);
    const char *shorter = wf_arena_printf(arena, "%.*s.%.*s", (int)(found - name->data), name->data,
                                          (int)(name->data + name->bytes - rest), rest);
    *name = shorter ? wf_str_of(shorter) : *name;
    return shorter != NULL;
}

static bool check_tensor(const struct wf_tensor *tensor, struct wf_error *error)
{
    const char *name = tensor->name.shown;
    if (tensor->unreadable)
        return wf_fail(error, "tensor %s is cut off: the adapter is truncated", name);
    if (tensor->rank == 1 && tensor->elements == 0)
        return wf_fail(error,
                       "tensor %s is empty: it was saved under DeepSpeed ZeRO-3 or FSDP without "
                       "gathering the parameters, so it holds no weights",
                       name);
    return tensor->has_f32 ||
           wf_fail(error, "tensor %s is %s, which cannot be decoded", name, tensor->dtype_name);
}

/* Of two whole tensors for one target, PEFT loads the one in its own file, under its plain name. */
static int precedence(const struct wf_tensor *tensor)
{
    return !is_in_extra_file(tensor) + !wf_str_contains(tensor->name.stored, ".modules_to_save.");
}

static bool add_to_change(struct wf_change *change, const struct wf_spelling *spelling,
                          const struct wf_tensor *tensor, struct wf_error *error)
{
    const struct wf_tensor *earlier = change->tensors[spelling->role];
    bool is_whole = spelling->role == WF_ROLE_WHOLE || spelling->role == WF_ROLE_COPY;
    if (earlier && (!is_whole || (precedence(earlier) == 2 && precedence(tensor) == 2)))
        return wf_fail(error, "tensors %s and %s mean the same", earlier->name.shown,
                       tensor->name.shown);
    if (!earlier || precedence(tensor) > precedence(earlier)) {
        change->tensors[spelling->role] = tensor;
        change->is_from_extra_file =
            is_whole ? is_in_extra_file(tensor) : change->is_from_extra_file;
    }
    change->is_embedding |= spelling->is_embedding;
    return true;
}

static bool add_tensor(struct listing *listing, const struct wf_tensor *tensor,
                       struct wf_error *error)
{
    static const struct wf_spelling whole = {"", WF_ROLE_WHOLE, "", false};
    struct wf_adapter *adapter = listing->adapter;
    struct wf_str name = tensor->name.stored;
    struct wf_str module = name;
    if (tensor->part_of || (listing->takes_whole && is_spare(tensor)))
        return true;
    wf_str_strip_prefix(&module, "_orig_mod.");
    wf_str_strip_prefix(&module, WF_PEFT_PREFIX);
    wf_str_strip_prefix(&module, "_orig_mod.");
    if (module.bytes == 0 || name.bytes > WF_MAX_TARGET_BYTES || memchr(name.data, 0, name.bytes))
        return wf_fail(error, "tensor %s has no module's name", WF_ESCAPED(name));
    for (size_t i = 0; i < WF_COUNT(wrappers); i++)
        if (!drop_step(&adapter->arena, &module, wrappers[i]))
            return wf_fail_memory(error);
    const struct wf_spelling *spelling = wf_spelling_take(&module);
    if (spelling ? module.bytes == 0 ||
                       (adapter->library == WF_LIBRARY_GGUF && spelling->role > WF_ROLE_UP)
                 : !listing->takes_whole || wf_str_contains(module, ".lora_"))
        return wf_fail(error, "tensor %s is no part of a plain LoRA", WF_ESCAPED(name));
    spelling = spelling ? spelling : &whole;
    struct wf_change *change =
        wf_check_memory(change_of(listing, module, spelling->parameter), error);
    return change && check_tensor(tensor, error) && add_to_change(change, spelling, tensor, error);
}

/* Sets the layout and the rank, and returns whether the shapes of A and B agree with them. */
static bool read_shapes(enum wf_library library, struct wf_change *change)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    if (down->rank < 2 || up->rank < 2 || down->elements == 0 || up->elements == 0)
        return false;
    change->rank = up->shape[1];
    if (library != WF_LIBRARY_TORCH && up->rank == 3) {
        change->layout = WF_LAYOUT_STACKED;
        change->experts = up->shape[0];
        change->rank = up->shape[2];
        return down->rank == 3 && down->shape[0] == up->shape[0] && down->shape[1] == change->rank;
    }
    if (library == WF_LIBRARY_MLX) {
        change->layout = WF_LAYOUT_TRANSPOSED;
        change->rank = up->shape[0];
    } else if (library == WF_LIBRARY_GGUF && strcmp(change->module, "token_embd") == 0) {
        change->layout = WF_LAYOUT_RANK_LAST;
        change->is_embedding = true;
    } else {
        return down->shape[0] == change->rank && up->elements == up->shape[0] * change->rank;
    }
    return down->rank == 2 && up->rank == 2 && down->shape[1] == change->rank;
}

static bool find_rank(const struct wf_adapter *adapter, struct wf_change *change,
                      struct wf_error *error)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    const struct wf_tensor *up = change->tensors[WF_ROLE_UP];
    change->experts = 1;
    if (!down || !up) {
        for (enum wf_role role = 0; role <= WF_ROLE_MAGNITUDE; role++)
            if (change->tensors[role])
                return wf_fail(error, "%s comes without its %s matrix",
                               change->tensors[role]->name.shown, down ? "B (up)" : "A (down)");
        return true;
    }
    if (!read_shapes(adapter->library, change))
        return wf_fail(error, "the shapes of %s and %s make no product", up->name.shown,
                       down->name.shown);
    change->alpha = (double)change->rank;
    return true;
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
static bool scale_addend(const struct listing *listing, struct wf_change *change,
                         struct wf_error *error)
{
    const struct wf_tensor *addend = change->tensors[WF_ROLE_ADDEND];
    if (!addend)
        return true;
    struct wf_str module = wf_str_of(change->target);
    wf_str_strip_suffix(&module, ".bias");
    const char *name =
        wf_arena_printf(&listing->adapter->arena, "%.*s.weight", (int)module.bytes, module.data);
    if (!name)
        return wf_fail_memory(error);
    const struct wf_change *weight = wf_map_get(&listing->by_target, wf_str_of(name));
    if (!weight || weight->rank == 0 || weight->tensors[WF_ROLE_MAGNITUDE])
        return wf_fail(error, "%s is not the bias of a plain B matrix", addend->name.shown);
    change->rank = weight->rank;
    change->alpha = weight->alpha;
    change->is_rank_stabilized = weight->is_rank_stabilized;
    return true;
}

static bool list_changes(struct listing *listing, struct wf_error *error)
{
    struct wf_adapter *adapter = listing->adapter;
    const struct wf_model *model = adapter->model;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!add_tensor(listing, model->tensors[i], error))
            return wf_adapter_recognizes(model) ? false : wf_fail_in(error, "not a LoRA adapter");
    if (model->tensor_count == 0)
        return wf_fail(error, "it has no tensors, as happens when PEFT saves a model that is "
                              "still wrapped for training");
    if (!wf_adapter_recognizes(model))
        return wf_fail(error, "not a LoRA adapter: it does not consist of A and B matrices");

    for (struct wf_change *change = adapter->changes; change; change = change->next)
        if (!find_rank(adapter, change, error))
            return false;
    bool is_torch = adapter->library == WF_LIBRARY_TORCH;
    if (!wf_peft_apply(adapter, error) || !wf_settings_apply(adapter, error) ||
        (is_torch && !wf_header_apply(adapter, error)) || !read_alphas(adapter, error))
        return false;
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        if (change->rank > WF_MAX_LORA_RANK)
            return wf_fail(error, "%s has rank %" PRIu64 ", over the limit of %u", change->module,
                           change->rank, WF_MAX_LORA_RANK);
        if (!scale_addend(listing, change, error))
            return false;
    }
    return true;
}

bool wf_adapter_open(struct wf_adapter *adapter, const struct wf_model *model,
                     struct wf_error *error)
{
    *adapter = (struct wf_adapter){.model = model, .library = library_of(model)};
    if (!wf_settings_check(adapter, error))
        return false;
    if (model->warnings.is_incomplete)
        return wf_fail(error, "%s",
                       model->warnings.why_no_conversion
                           ? model->warnings.why_no_conversion
                           : "some of its tensors cannot be read; see its warnings");

    struct listing listing = {
        .adapter = adapter,
        .takes_whole = adapter->library == WF_LIBRARY_GGUF ||
                       (adapter->library == WF_LIBRARY_TORCH && wf_settings_are_in_config(model)),
        .end = &adapter->changes,
    };
    bool ok = list_changes(&listing, error);
    wf_map_free(&listing.by_target);
    return ok;
}

void wf_adapter_close(struct wf_adapter *adapter)
{
    wf_arena_free(&adapter->arena);
}
