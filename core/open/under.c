#include "core/open/under.h"

#include "core/base/map.h"
#include "core/model/derived.h"
#include "core/open/side_files.h"

static bool has_prefix(const struct wf_tensor *tensor, const char *prefix)
{
    return tensor->name.unique.bytes > strlen(prefix) &&
           wf_str_starts_with(tensor->name.unique, prefix);
}

/* The pieces of a quantized weight mean nothing without it. */
static bool is_under(const struct wf_tensor *tensor, const char *prefix)
{
    return has_prefix(tensor, prefix) && (!tensor->part_of || has_prefix(tensor->part_of, prefix));
}

static bool has_any_under(const struct wf_model *model, const char *prefix)
{
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (is_under(model->tensors[i], prefix))
            return true;
    return false;
}

/* The name up to where the prefix, which ends with a dot, recurs within it. May be empty. */
static struct wf_str find_deeper(struct wf_str name, const char *prefix)
{
    for (struct wf_str rest = name; rest.bytes > 0;) {
        wf_str_take_until(&rest, '.');
        if (wf_str_starts_with(rest, prefix))
            return (struct wf_str){name.data, name.bytes - rest.bytes + strlen(prefix)};
    }
    return (struct wf_str){0};
}

/* The bytes of the whole steps with which both begin. */
static size_t count_shared(struct wf_str name, const char *prefix)
{
    size_t shared = 0;
    for (size_t i = 0; i < name.bytes && prefix[i] && name.data[i] == prefix[i]; i++)
        shared = prefix[i] == '.' ? i + 1 : shared;
    return shared;
}

/* The name up to the dot that follows its first `shared` bytes. May be empty. */
static struct wf_str find_sibling(struct wf_str name, const char *prefix, size_t shared)
{
    const char *dot = count_shared(name, prefix) == shared
                          ? memchr(name.data + shared, '.', name.bytes - shared)
                          : NULL;
    return (struct wf_str){name.data, dot ? (size_t)(dot + 1 - name.data) : 0};
}

/* Lists longer prefixes that end like this one, or else those that part from it last. */
static void suggest(const struct wf_model *model, const char *prefix, struct wf_name_list *list)
{
    struct wf_map seen = {0};
    size_t shared = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        shared = wf_max(shared, count_shared(model->tensors[i]->name.unique, prefix));
    for (int round = 0; round < 2 && list->count == 0; round++)
        for (uint32_t i = 0; i < model->tensor_count; i++) {
            struct wf_str name = model->tensors[i]->name.unique;
            name = round == 0 ? find_deeper(name, prefix) : find_sibling(name, prefix, shared);
            if (name.bytes > 0 && !wf_map_get(&seen, name) && wf_map_put(&seen, name, &seen))
                wf_name_list_add(list, WF_ESCAPED(name));
        }
    wf_map_free(&seen);
}

/* "model" means "model.", and not "model_ema." too. Returns NULL if no tensor has the prefix. */
static const char *settle_prefix(struct wf_model *model, const char *given, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const char *dotted = wf_model_printf(model, error, "%s%s", given,
                                         wf_str_ends_with(wf_str_of(given), ".") ? "" : ".");
    if (!dotted || has_any_under(base, dotted))
        return dotted;
    if (has_any_under(base, given))
        return given;
    struct wf_name_list others = {0};
    suggest(base, dotted, &others);
    wf_error_set(error, "%s: no tensor's name starts with %s%s%s", base->sources[0]->path,
                 WF_ESCAPED(wf_str_of(given)), others.count > 0 ? "; try " : "", others.text);
    error->code = ENOENT;
    return NULL;
}

static bool list_tensors(struct wf_model *model, const char *prefix, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_tensor **kept = wf_model_alloc(model, base->tensor_count, sizeof *kept, error);
    bool ok = kept != NULL;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        if (is_under(base->tensors[i], prefix))
            kept[base->tensors[i]->sequence] = base->tensors[i];
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        ok = !kept[i] ||
             wf_model_list_as(model, kept[i], wf_str_from(kept[i]->name.unique, strlen(prefix)),
                              kept[i], error);
    return ok;
}

/* The component's keys and config become the model's, as if its folder had been opened. */
static void enter_component(struct wf_model *model, const struct wf_component *component)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        if (!wf_str_strip_prefix(&name, component->prefix))
            continue;
        model->keys[i]->name = (struct wf_name){.stored = name};
        model->keys[kept++] = model->keys[i];
    }
    model->key_count = kept;
    model->config = component->config;
    model->architecture = wf_config_architecture(component->config);
}

static bool fill(struct wf_model *model, const char *given, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const char *prefix = settle_prefix(model, given, error);
    if (!prefix || !list_tensors(model, prefix, error))
        return false;
    wf_warnings_narrow(&model->warnings, prefix);
    model->needs_config_check = true;
    for (const struct wf_component *each = base->components; each; each = each->next) {
        if (!wf_str_starts_with(wf_str_of(prefix), each->prefix))
            continue;
        enter_component(model, each);
        model->needs_config_check = strcmp(prefix, each->prefix) != 0;
        break;
    }
    if (base->naming == WF_NAMING_GGUF && model->tensor_count < base->tensor_count)
        wf_model_forbid_conversion(model, "--under has left tensors of the GGUF out");
    if (base->naming == WF_NAMING_ONNX) {
        model->naming = WF_NAMING_CHECKPOINT; /* Its graph knows only the former names. */
        wf_model_forbid_conversion(model, "the tensors are still ONNX's; add --names hf");
    }
    return wf_model_finish(model, error);
}

struct wf_model *wf_apply_under(const struct wf_pipeline *pipeline, const struct wf_model *model)
{
    const struct wf_step *step = wf_step_next(pipeline->options, WF_STEP_UNDER, NULL);
    if (!step)
        return wf_model_retain(model);
    struct wf_model *inner = wf_model_derive(model, pipeline->error);
    if (inner && fill(inner, step->value, pipeline->error))
        return inner;
    wf_model_close(inner);
    return NULL;
}

static uint32_t count_common_names(const struct wf_model *a, const struct wf_model *b)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < a->tensor_count; i++)
        count += wf_model_find_tensor(b, a->tensors[i]->name.shown, &(uint32_t){0});
    return count;
}

struct wf_model *wf_under_like(const struct wf_pipeline *pipeline, const struct wf_model *other,
                               const struct wf_model *model)
{
    struct wf_model *inner = wf_apply_under(pipeline, other);
    if (!inner && pipeline->error->code != ENOENT)
        return NULL;
    if (inner && count_common_names(inner, model) > count_common_names(other, model))
        return inner;
    wf_model_close(inner);
    return wf_model_retain(other);
}
