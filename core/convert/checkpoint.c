/* Checkpoints whose tensors are not those that transformers looks for, though they have a config.
 */
#include "core/base/map.h"
#include "core/base/text.h"
#include "core/convert/directions.h"
#include "core/convert/family.h"
#include "core/convert/fit.h"
#include "core/convert/names.h"
#include "core/json/json.h"

/* torch.compile, FSDP and activation checkpointing each put a step before what they wrap. */
static const char *const wrappers[] = {"_orig_mod", "_fsdp_wrapped_module",
                                       "_checkpoint_wrapped_module"};

/* Steps in the names of an adapter that was saved within its model, in any letter case. */
static const char *const adapter_steps[] = {
    "base_layer", "lora_a", "lora_b", "lora_embedding_a", "lora_down", "modules_to_save", "ia3_l",
};

static bool is_among(struct wf_str step, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (wf_str_is_any_case(step, words[i]))
            return true;
    return false;
}

/* The first tensor with one of those steps in its name, or NULL. */
static const struct wf_tensor *find_step(const struct wf_model *model, const char *const *steps,
                                         size_t count)
{
    for (uint32_t i = 0; i < model->tensor_count; i++)
        for (struct wf_str rest = model->tensors[i]->name.unique; rest.bytes > 0;)
            if (is_among(wf_str_take_until(&rest, '.'), steps, count))
                return model->tensors[i];
    return NULL;
}

/* DistributedDataParallel wraps a whole model. Without a config, "module" may be its own name. */
static bool is_data_parallel(const struct wf_model *model)
{
    for (uint32_t i = 0; model->config && i < model->tensor_count; i++) {
        struct wf_str name = model->tensors[i]->name.unique;
        wf_str_strip_prefix(&name, "_orig_mod.");
        if (!wf_str_starts_with(name, "module."))
            return false;
    }
    return model->config && model->tensor_count > 0;
}

bool wf_has_wrappers(const struct wf_model *model)
{
    return is_data_parallel(model) || find_step(model, wrappers, WF_COUNT(wrappers));
}

/* `out` has room for the name. */
static struct wf_str unwrap(struct wf_str name, bool has_module, char *out)
{
    size_t bytes = 0;
    while (name.bytes > 0) {
        struct wf_str step = wf_str_take_until(&name, '.');
        bool is_module = has_module && wf_str_is(step, "module");
        has_module &= !is_module;
        if (name.bytes > 0 && (is_module || is_among(step, wrappers, WF_COUNT(wrappers))))
            continue;
        size_t with_dot = (size_t)(name.data - step.data);
        memcpy(out + bytes, step.data, with_dot);
        bytes += with_dot;
    }
    return (struct wf_str){out, bytes};
}

static bool list_unwrapped(struct wf_model *model, const struct wf_tensor *tensor, bool has_module,
                           struct wf_map *taken, struct wf_error *error)
{
    char *room = wf_model_alloc(model, tensor->name.unique.bytes + 1, 1, error);
    if (!room)
        return false;
    struct wf_str name = unwrap(tensor->name.unique, has_module, room);
    if (!wf_str_equal(name, tensor->name.unique) && wf_map_get(taken, name)) {
        struct wf_error why;
        wf_error_set(&why, "tensor %s stays as stored: another tensor already has the name %s",
                     tensor->name.shown, WF_ESCAPED(name));
        return wf_model_warn_unconverted(model, &why, error) &&
               wf_model_inherit(model, tensor, error);
    }
    return (wf_map_put(taken, name, taken) || wf_fail_memory(error)) &&
           wf_model_list_as(model, tensor, name, tensor, error);
}

bool wf_rename_wrapped(struct wf_model *model, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    bool has_module = is_data_parallel(base);
    struct wf_map taken = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        ok = wf_map_put(&taken, base->tensors[i]->name.unique, &taken) || wf_fail_memory(error);
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        ok = list_unwrapped(model, base->tensors[i], has_module, &taken, error);
    wf_map_free(&taken);
    return ok;
}

/* mlx-lm itself takes a convolution with its channels first as the sign of an unchanged file. */
static bool has_plain_convolution(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (tensor->rank == 3 && tensor->shape[1] == 1 && tensor->shape[2] > 1 &&
            wf_str_contains(tensor->name.unique, "conv"))
            return true;
    }
    return false;
}

bool wf_has_mlx_layout(const struct wf_model *model)
{
    if (!wf_json_get(model->config, "model_type"))
        return false;
    const struct wf_mlx_family *known = wf_mlx_family_find(model->architecture);
    if (known && (!known->stored_layers || has_plain_convolution(model)))
        return false;
    /* Early versions did not write the format. */
    static const char *const stacks[] = {"switch_mlp", "switch_glu"};
    const struct wf_value *format = wf_model_value(model, "format");
    return (format && format->type == WF_STRING && wf_str_is(format->string, "mlx")) ||
           wf_json_get(wf_json_get(model->config, "quantization"), "group_size") ||
           find_step(model, stacks, WF_COUNT(stacks));
}

/* Models such as Phi-4-multimodal have adapters by design, and their config describes them. */
static bool has_own_adapters(const struct wf_json *config)
{
    WF_JSON_EACH(member, config) {
        struct wf_str name = wf_json_name(member);
        if (wf_str_contains(name, "lora") && !wf_str_ends_with(name, "_lora_rank"))
            return wf_json_get(config, "auto_map") != NULL;
    }
    return false;
}

bool wf_names_check_checkpoint(const struct wf_model *model, struct wf_buffer *assumed,
                               struct wf_error *error)
{
    const struct wf_tensor *adapter = find_step(model, adapter_steps, WF_COUNT(adapter_steps));
    if (adapter && !has_own_adapters(model->config))
        return wf_fail(
            error,
            "tensor %s belongs to an adapter that is not merged, and the checkpoint does "
            "not say its alpha; merge it with its library before saving",
            adapter->name.shown);
    if (model->needs_config_check && !wf_fit_check(model, assumed, error))
        return false;
    if (wf_json_get(model->config, "text_config") &&
        wf_has_mlx_layout(wf_model_before_renaming(model)))
        wf_buffer_add_text(assumed,
                           "the model is for text alone, since MLX drops the vision tower\n");
    return !assumed->failed || wf_fail_memory(error);
}
