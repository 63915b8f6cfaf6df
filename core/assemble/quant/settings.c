#include "core/assemble/quant/settings.h"

#include "core/base/text.h"

/* Files in which quantizers kept their settings before config.json had a place for them. */
static const struct side_config {
    const char *file;
    const char *member; /* NULL if the settings are the whole file */
    const char *method;
} side_configs[] = {
    {"quantize_config.json", NULL, "gptq"},
    {"quant_config.json", NULL, "awq"},
    {"hf_quant_config.json", "quantization", "modelopt"},
};

const struct wf_json *wf_quant_settings_find(const struct wf_map *object, const char *const *names)
{
    for (; *names; names++) {
        const struct wf_json *item = wf_map_get(object, wf_str_of(*names));
        if (item && !wf_json_is_null(item))
            return item;
    }
    return NULL;
}

const struct wf_json *wf_awq_version(const struct wf_quant_settings *settings)
{
    return wf_str_is(settings->method, "awq")
               ? WF_SETTING(&settings->main, "version", "checkpoint_format", "format")
               : NULL;
}

bool wf_setting_is(const struct wf_json *item, const char *text)
{
    return wf_str_is_any_case(wf_json_string(item), text);
}

uint64_t wf_setting_number(const struct wf_json *item)
{
    uint64_t number;
    return wf_json_natural(item, &number) ? number : 0;
}

uint64_t wf_setting_group_size(const struct wf_json *item)
{
    int64_t size;
    return wf_json_integer(item, &size) && size == -1 ? UINT64_MAX : wf_setting_number(item);
}

struct wf_str wf_setting_text(const struct wf_key *key)
{
    return key && key->value.type == WF_STRING ? key->value.string : wf_str_of("");
}

bool wf_setting_pair(const struct wf_json *item, uint64_t *first, uint64_t *second)
{
    const struct wf_json *head = wf_json_is_array(item) ? wf_json_first(item) : NULL;
    return head && wf_json_natural(head, first) && wf_json_natural(wf_json_next(head), second) &&
           wf_json_count(item) == 2;
}

/* A multimodal model keeps the object in the config of its text model. */
static const struct wf_json *find_object(const struct wf_json *config, const char *name)
{
    const struct wf_json *object = wf_json_get(config, name);
    if (!wf_json_is_object(object))
        object = wf_json_get(wf_json_get(config, "text_config"), name);
    return wf_json_is_object(object) && wf_json_first(object) ? object : NULL;
}

static const struct wf_json *find_main(const struct wf_json *config)
{
    const struct wf_json *object = find_object(config, "quantization_config");
    return object ? object : find_object(config, "compression_config");
}

bool wf_quant_settings_declared(const struct wf_json *config)
{
    return find_main(config) || find_object(config, "quantization");
}

static bool add_members(struct wf_map *map, const struct wf_json *object, struct wf_error *error)
{
    if (!wf_json_is_object(object))
        return true;
    WF_JSON_EACH(member, object)
        if (!wf_map_put(map, wf_json_name(member), (void *)member))
            return wf_fail_memory(error);
    return true;
}

static struct wf_str method_of(const struct wf_map *object)
{
    return wf_json_string(WF_SETTING(object, "quant_method", "method"));
}

/* Takes the first of those files whose method does not contradict config.json. */
static bool load_side_config(struct wf_quant_settings *settings, const struct wf_side_files *files,
                             struct wf_error *error)
{
    for (const struct side_config *side = side_configs;
         side < side_configs + WF_COUNT(side_configs); side++) {
        const struct wf_json *object;
        if (settings->method.bytes > 0 && !wf_str_is(settings->method, side->method))
            continue;
        if (!wf_side_file_load(files, side->file, &object, error))
            return false;
        if (!object)
            continue;
        if (side->member)
            object = wf_json_get(object, side->member);
        settings->side_object = object;
        if (!add_members(&settings->side, object, error) ||
            (settings->main.count == 0 && !add_members(&settings->main, object, error)))
            return false;
        if (settings->method.bytes == 0)
            settings->method = method_of(&settings->side);
        if (settings->method.bytes == 0)
            settings->method = wf_str_of(side->method);
        break;
    }
    return true;
}

static struct wf_recipe parse_recipe(const struct wf_json *weights)
{
    const struct wf_json *strategy = wf_json_get(weights, "strategy");
    const struct wf_json *order = wf_json_get(weights, "actorder");
    struct wf_recipe recipe = {
        .integer = !wf_setting_is(wf_json_get(weights, "type"), "float"),
        .symmetric = !wf_json_is_false(wf_json_get(weights, "symmetric")),
        .shuffled = wf_json_is_true(order) || wf_setting_is(order, "group"),
        .bits = wf_setting_number(wf_json_get(weights, "num_bits")),
        .group_rows = 1,
        .group_columns = wf_setting_number(wf_json_get(weights, "group_size")),
    };
    if (wf_setting_is(strategy, "channel"))
        recipe.group_columns = UINT64_MAX;
    else if (wf_setting_is(strategy, "tensor"))
        recipe.group_rows = recipe.group_columns = UINT64_MAX;
    else if (wf_setting_is(strategy, "block") &&
             !wf_setting_pair(wf_json_get(weights, "block_structure"), &recipe.group_rows,
                              &recipe.group_columns))
        recipe.group_columns = 0;
    return recipe;
}

static bool has_recipe(const struct wf_quant_settings *settings, struct wf_recipe recipe)
{
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe known = settings->recipes[i];
        if (known.integer == recipe.integer && known.symmetric == recipe.symmetric &&
            known.shuffled == recipe.shuffled && known.bits == recipe.bits &&
            known.group_rows == recipe.group_rows && known.group_columns == recipe.group_columns)
            return true;
    }
    return false;
}

/* Returns false if there are too many recipes. */
static bool add_recipe(struct wf_quant_settings *settings, struct wf_recipe recipe)
{
    if (recipe.bits < 1 || recipe.bits > 8 || recipe.group_rows == 0 || recipe.group_columns == 0 ||
        has_recipe(settings, recipe))
        return true;
    if (settings->recipe_count == WF_MAX_RECIPES) {
        settings->recipe_count = 0;
        return false;
    }
    settings->recipes[settings->recipe_count++] = recipe;
    return true;
}

/* A module's own settings, which may be NULL, name only what differs. */
static struct wf_recipe autoround_recipe(const struct wf_map *config, const struct wf_json *own)
{
    const struct wf_json *bits = wf_json_get(own, "bits"), *size = wf_json_get(own, "group_size");
    return (struct wf_recipe){
        .integer = true,
        .bits = wf_setting_number(bits ? bits : WF_SETTING(config, "bits")),
        .group_rows = 1,
        .group_columns = wf_setting_group_size(size ? size : WF_SETTING(config, "group_size")),
    };
}

static void load_recipes(struct wf_quant_settings *settings)
{
    const struct wf_map *config = &settings->main;
    bool by_autoround = wf_str_is(settings->method, "auto-round");
    if (by_autoround)
        add_recipe(settings, autoround_recipe(config, NULL));
    const struct wf_json *groups =
        WF_SETTING(config, by_autoround ? "extra_config" : "config_groups");
    WF_JSON_EACH(group, groups)
        if (!add_recipe(settings, by_autoround ? autoround_recipe(config, group)
                                               : parse_recipe(wf_json_get(group, "weights"))))
            return;
}

static bool formats_differ(const struct wf_map *config)
{
    const struct wf_json *usual = WF_SETTING(config, "checkpoint_format", "format");
    WF_JSON_EACH(own, WF_SETTING(config, "dynamic")) {
        const struct wf_json *format = wf_json_get(own, "format");
        if (!format)
            format = wf_json_get(own, "checkpoint_format");
        if (format && !wf_setting_is(format, usual ? wf_json_string(usual).data : "gptq"))
            return true;
    }
    return false;
}

/* Mistral's own files lie beside a config.json that describes those for transformers. */
static bool load_mistral(struct wf_quant_settings *settings, const struct wf_model *model,
                         const struct wf_side_files *files, struct wf_error *error)
{
    bool is_mistral = false;
    for (uint32_t i = 0; i < model->tensor_count && !is_mistral; i++)
        is_mistral = wf_str_ends_with(model->tensors[i]->name.stored, ".qscale_weight");
    const struct wf_json *params = NULL;
    if (is_mistral && !wf_side_file_load(files, "params.json", &params, error))
        return false;
    settings->main_object = find_object(params, "quantization");
    if (settings->main_object)
        settings->method = wf_str_of("mistral");
    return add_members(&settings->main, settings->main_object, error);
}

/* torchao nests its configs by module and by class. The parser has bounded the depth. */
static bool has_rocm_tiles(const struct wf_json *container)
{
    WF_JSON_EACH(item, container)
        if (wf_str_is(wf_json_name(item), "int4_tile_packed_ntile") ? wf_setting_number(item) != 8
                                                                    : has_rocm_tiles(item))
            return true;
    return false;
}

/* ModelOpt's exports of a single file have their config in the header. */
static bool find_header_config(struct wf_quant_settings *settings,
                               const struct wf_quant_checkpoint *checkpoint, struct wf_error *error)
{
    const struct wf_key *key = settings->config_key;
    const struct wf_json *object =
        key ? wf_json_parse(wf_setting_text(key), checkpoint->side_files.arena, error) : NULL;
    if (!wf_setting_is(wf_json_get(object, "quant_method"), "modelopt") &&
        !wf_json_get(object, "quant_algo"))
        settings->config_key = NULL;
    else if (!settings->main_object)
        settings->main_object = object;
    return !key || object || error->code != ENOMEM;
}

static bool load_configs(struct wf_quant_settings *settings,
                         const struct wf_quant_checkpoint *checkpoint, struct wf_error *error)
{
    settings->main_object = find_main(checkpoint->config);
    settings->mlx_object = find_object(checkpoint->config, "quantization");
    if (!find_header_config(settings, checkpoint, error) ||
        !add_members(&settings->main, settings->main_object, error) ||
        !add_members(&settings->mlx, settings->mlx_object, error))
        return false;
    settings->method = method_of(&settings->main);
    if (settings->method.bytes == 0 && WF_SETTING(&settings->main, "quant_algo"))
        settings->method = wf_str_of("modelopt");
    if (settings->method.bytes == 0 && WF_SETTING(&settings->main, "load_in_8bit", "load_in_4bit"))
        settings->method = wf_str_of("bitsandbytes");
    if (!load_side_config(settings, &checkpoint->side_files, error))
        return false;
    load_recipes(settings);
    settings->formats_differ = formats_differ(&settings->main);
    if (!wf_json_get(checkpoint->config, "vision_config"))
        settings->hidden_size = wf_setting_number(wf_json_get(checkpoint->config, "hidden_size"));
    settings->is_for_rocm = has_rocm_tiles(WF_SETTING(&settings->main, "quant_type"));
    return true;
}

static bool index_header(struct wf_quant_settings *settings, const struct wf_model *model,
                         const char *prefix, struct wf_error *error)
{
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        if (!wf_map_put(&settings->header, name, model->keys[i]))
            return wf_fail_memory(error);
        wf_str_strip_prefix(&name, prefix);
        if (wf_str_is(name, "quantization_config"))
            settings->config_key = model->keys[i];
        else if (wf_str_is(name, "_quantization_metadata"))
            settings->layers_key = model->keys[i];
    }
    return true;
}

static bool load_comfy(struct wf_quant_settings *settings,
                       const struct wf_quant_checkpoint *checkpoint, struct wf_error *error)
{
    /* ModelOpt writes that key too, but never stores its codes in ComfyUI's order. */
    if (!settings->layers_key || wf_str_is(settings->method, "modelopt"))
        return true;
    const struct wf_json *file =
        wf_json_parse(wf_setting_text(settings->layers_key), checkpoint->side_files.arena, error);
    if (!wf_json_is_object(file)) {
        settings->layers_key = NULL;
        return file || error->code != ENOMEM;
    }
    settings->comfy_file = file;
    return add_members(&settings->comfy_layers, wf_json_get(file, "layers"), error);
}

bool wf_quant_settings_find_rotation(struct wf_quant_settings *settings,
                                     const struct wf_quant_checkpoint *checkpoint,
                                     struct wf_error *error)
{
    const struct wf_json *manifest;
    if (!wf_side_file_load(&checkpoint->side_files, "hadamard_packing.json", &manifest, error))
        return false;
    struct wf_str type = wf_json_string(wf_json_get(checkpoint->config, "model_type"));
    settings->is_rotated = manifest || wf_str_starts_with(type, "prism_hadamard");
    return true;
}

bool wf_quant_settings_load(struct wf_quant_settings *settings, const struct wf_model *model,
                            const struct wf_quant_checkpoint *checkpoint, struct wf_error *error)
{
    return index_header(settings, model, checkpoint->prefix, error) &&
           load_mistral(settings, model, &checkpoint->side_files, error) &&
           (settings->main_object || load_configs(settings, checkpoint, error)) &&
           load_comfy(settings, checkpoint, error);
}

void wf_quant_settings_free(struct wf_quant_settings *settings)
{
    wf_map_free(&settings->main);
    wf_map_free(&settings->side);
    wf_map_free(&settings->mlx);
    wf_map_free(&settings->header);
    wf_map_free(&settings->comfy_layers);
}
