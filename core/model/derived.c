#include "core/model/derived.h"

static bool copy_keys(struct wf_model *model, const struct wf_model *base, struct wf_error *error)
{
    for (uint32_t i = 0; i < base->key_count; i++)
        if (!wf_model_add_key(model, (struct wf_str){0}, (struct wf_value){0}, error))
            return false;
    for (uint32_t i = 0; i < base->key_count; i++)
        *model->keys[base->keys[i]->sequence] = *base->keys[i];
    return true;
}

struct wf_model *wf_model_derive(const struct wf_model *base, struct wf_error *error)
{
    struct wf_model *model = wf_model_new(error);
    if (!model)
        return NULL;
    model->format = base->format;
    model->version = base->version;
    model->big_endian = base->big_endian;
    model->naming = base->naming;
    model->architecture = base->architecture;
    model->config = base->config;
    model->needs_config_check = base->needs_config_check;
    model->side_files = base->side_files;
    model->gguf_recipe = base->gguf_recipe;
    model->base = base;
    if (wf_model_add_input(model, base, error) && copy_keys(model, base, error))
        return model;
    wf_model_close(model);
    return NULL;
}

bool wf_model_hold(struct wf_model *model, const struct wf_model *input, struct wf_error *error)
{
    struct wf_model **slot = wf_buffer_extend(&model->held, sizeof *slot);
    if (slot)
        *slot = wf_model_retain(input);
    return slot || wf_fail_memory(error);
}

bool wf_model_add_sources(struct wf_model *model, const struct wf_model *other,
                          struct wf_error *error)
{
    bool ok = wf_model_hold(model, other, error);
    for (uint32_t i = 0; ok && i < other->source_count; i++)
        ok = wf_model_add_source(model, other->sources[i], error);
    return ok;
}

bool wf_model_add_input(struct wf_model *model, const struct wf_model *input,
                        struct wf_error *error)
{
    wf_model_add_provenance(model, input);
    return wf_model_add_sources(model, input, error);
}

static bool take_keys(struct wf_model *model, const struct wf_model *other, const char *file,
                      struct wf_error *error)
{
    const struct wf_side_file_kind *kind = wf_side_file_kind_named(file);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->key_count; i++)
        if (!wf_side_file_gives_key(kind, model->keys[i]->name.stored))
            model->keys[kept++] = model->keys[i];
    model->key_count = kept;
    for (uint32_t i = 0; other && i < other->key_count; i++) {
        const struct wf_key *key = other->keys[i];
        if (wf_side_file_gives_key(kind, key->name.stored) &&
            !wf_model_add_key(model, key->name.stored, key->value, error))
            return false;
    }
    return true;
}

/* The list is the base's until now, so its entries are copied. */
static bool add_side_files(struct wf_model *model, const struct wf_side_file *list,
                           const char *name, bool has_name, struct wf_error *error)
{
    for (; list; list = list->next) {
        if ((strcmp(list->name, name) == 0) != has_name)
            continue;
        struct wf_side_file *copy = wf_model_copy(model, list, sizeof *list, error);
        if (!copy)
            return false;
        copy->next = model->side_files;
        model->side_files = copy;
    }
    return true;
}

bool wf_model_take_side_file(struct wf_model *model, const struct wf_model *other, const char *name,
                             struct wf_error *error)
{
    const struct wf_side_file *own = model->side_files;
    model->side_files = NULL;
    if (strcmp(name, WF_HF_CONFIG) == 0)
        model->config = other ? other->config : NULL;
    if (other)
        wf_access_add(&model->access, &other->access);
    return (!other || wf_model_hold(model, other, error)) &&
           add_side_files(model, own, name, false, error) &&
           add_side_files(model, other ? other->side_files : NULL, name, true, error) &&
           take_keys(model, other, name, error);
}

struct wf_tensor *wf_model_list_as(struct wf_model *model, const struct wf_tensor *values,
                                   struct wf_str name, const struct wf_tensor *origin,
                                   struct wf_error *error)
{
    struct wf_tensor *view = wf_model_new_view(model, values, values->shape, values->rank, error);
    if (!view || !wf_model_list_tensor(model, view, error))
        return NULL;
    view->name.stored = name;
    if (origin && name.data == origin->name.unique.data) /* so that a ~2 is not escaped again */
        view->name = (struct wf_name){name, name, origin->name.shown};
    view->in_gguf = values->in_gguf;
    view->ggml_type = values->ggml_type;
    view->origin = origin;
    return view;
}

bool wf_model_inherit_all(struct wf_model *model, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_tensor **in_order =
        wf_model_alloc(model, base->tensor_count, sizeof *in_order, error);
    bool ok = in_order != NULL;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        in_order[base->tensors[i]->sequence] = base->tensors[i];
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        ok = wf_model_inherit(model, in_order[i], error);
    return ok;
}

bool wf_model_warn_unconverted(struct wf_model *model, const struct wf_error *why,
                               struct wf_error *error)
{
    if (why->code == ENOMEM)
        return wf_fail_memory(error);
    wf_model_warn(model, model->sources[0]->path, "%s", why->text);
    if (!model->warnings.why_no_conversion)
        wf_model_forbid_conversion(model, wf_model_printf(model, error, "%s", why->text));
    return model->warnings.why_no_conversion != NULL;
}

const struct wf_model *wf_model_before_renaming(const struct wf_model *model)
{
    while (model->base && model->naming == WF_NAMING_HF)
        model = model->base;
    return model;
}

const struct wf_tensor *wf_tensor_as_stored(const struct wf_tensor *tensor)
{
    while (tensor->origin)
        tensor = tensor->origin;
    return tensor;
}
