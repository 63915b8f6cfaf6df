/* Finds the quantized modules of a checkpoint, and has each one's scheme describe its weight. */
#include "core/assemble/quant/scheme.h"
#include "core/assemble/quant/unclaimed.h"

/* For each tensor, the first row that recognizes it decides. */
static const struct wf_scheme *const schemes[] = {
    &wf_scheme_gguf,
    &wf_scheme_comfy,
    &wf_scheme_torchao,
    &wf_scheme_torchao_pickled,
    &wf_scheme_torchao_nf4,
    &wf_scheme_quanto_packed,
    &wf_scheme_quanto,
    &wf_scheme_hqq,
    &wf_scheme_marlin,
    &wf_scheme_bitnet,
    &wf_scheme_autoround,
    &wf_scheme_awq_marlin,
    &wf_scheme_awq_gemv,
    &wf_scheme_awq,
    &wf_scheme_gptq,
    &wf_scheme_ollama,
    &wf_scheme_mlx,
    &wf_scheme_bnb_nf4,
    &wf_scheme_bnb_fp4,
    &wf_scheme_bnb_int8,
    &wf_scheme_compressed_nvfp4,
    &wf_scheme_modelopt_nvfp4,
    &wf_scheme_mxfp4_transformers,
    &wf_scheme_mxfp4_openai,
    &wf_scheme_scaled,
    &wf_scheme_compressed_packed,
};

/* These suffixes show that a module is quantized, even in a file of nothing but wide floats. */
static const char *const scale_suffixes[] = {
    ".weight_scale",      ".weight_scale_2", ".weight_scale_inv", ".weight_global_scale",
    ".weight_zero_point", ".scale_weight",   ".qscale_weight",    NULL,
};

/* These show it in a file that has codes of any kind. */
static const char *const piece_suffixes[] = {
    ".qzeros",           ".nbits",
    ".weight._shift",    ".weight._scale",
    ".weight_scales",    ".weight.absmax",
    ".weight.quant_map", "._weight_scale",
    ".weight.scale",     NULL,
};

/* These show it only if the config speaks of quantization. */
static const char *const likely_suffixes[] = {".scales", "_scales", "_scale_inv", NULL};

static bool strip_any(struct wf_str *name, const char *const *suffixes)
{
    while (*suffixes && !wf_str_strip_suffix(name, *suffixes))
        suffixes++;
    return *suffixes;
}

/* Most models have nothing but wide floats, and need no index of their names. */
static bool may_be_quantized(const struct wf_assembly *assembly)
{
    for (uint32_t i = 0; i < assembly->model->tensor_count; i++) {
        const struct wf_tensor *tensor = assembly->model->tensors[i];
        struct wf_str name = tensor->name.stored;
        if (!wf_tensor_is_wide_float(tensor) || strip_any(&name, scale_suffixes) ||
            wf_str_ends_with(name, tensor->in_gguf ? ".scale" : ".W_q"))
            return true;
    }
    return wf_quant_settings_declared(assembly->checkpoint->config);
}

static struct wf_module module_at(struct wf_assembly *assembly, const struct wf_tensor *marker,
                                  struct wf_str stem)
{
    size_t prefix_bytes = (size_t)wf_min(strlen(assembly->checkpoint->prefix), stem.bytes);
    return (struct wf_module){
        .assembly = assembly,
        .model = assembly->model,
        .settings = &assembly->settings,
        .stem = stem,
        .path = {stem.data + prefix_bytes, stem.bytes - prefix_bytes},
        .marker = marker,
        .name_suffix = ".weight",
    };
}

/* A weight with the name of its codes takes their place, and any other is added. */
static bool place_weight(struct wf_module *module, struct wf_tensor *weight, struct wf_error *error)
{
    struct wf_model *model = module->model;
    struct wf_assembly *assembly = module->assembly;
    const struct wf_tensor *namesake = wf_module_find(module, module->name_suffix);
    struct wf_str name = {assembly->scratch.data, assembly->scratch.bytes};
    if (namesake && namesake != module->pieces[0])
        return wf_fail(error, "another tensor is named %s", WF_ESCAPED(name));
    if (namesake) {
        model->tensors[namesake->sequence] = weight;
    } else {
        name.data =
            assembly->scratch.failed ? NULL : wf_arena_copy(&model->arena, name.data, name.bytes);
        weight->name.stored = name;
        if (!name.data)
            return wf_fail_memory(error);
        if (!wf_model_list_tensor(model, weight, error))
            return false;
    }
    return wf_map_put(&assembly->tensors, weight->name.stored, weight) || wf_fail_memory(error);
}

static bool present(struct wf_module *module, struct wf_error *error)
{
    struct wf_tensor *weight = wf_affine_new(module->model, module->weight, module->pieces[0],
                                             module->shape, module->rank, error);
    if (!weight || !place_weight(module, weight, error))
        return false;
    weight->dtype_name = module->dtype_name;
    weight->in_gguf = module->pieces[0]->in_gguf;
    weight->ggml_type = module->pieces[0]->ggml_type;
    for (size_t i = 0; i < module->piece_count; i++)
        module->pieces[i]->part_of = weight;
    if (module->unknown_settings->count > 0) {
        struct wf_error reason;
        wf_error_set(&reason, "its settings are not understood: %s",
                     module->unknown_settings->text);
        wf_withhold(&module->assembly->withheld, weight, reason.text);
    }
    return true;
}

/* The module's tensors stay as stored, and unclaimed.c withholds the f32 of its codes. */
static void refuse(struct wf_assembly *assembly, struct wf_str stem, const struct wf_tensor *tensor,
                   const char *reason)
{
    strip_any(&stem, (const char *[]){".weight_packed", "._weight", ".weight", NULL});
    if (wf_map_get(&assembly->refused, stem))
        return;
    wf_assembly_put(assembly, &assembly->refused, stem, tensor);
    wf_withheld_explain(&assembly->withheld, stem, tensor, reason);
}

static bool apply_scheme(const struct wf_scheme *scheme, struct wf_module module,
                         struct wf_error *error)
{
    struct wf_str stem = module.stem;
    struct wf_arena arena = {0};
    struct wf_name_list unknown_settings = {0};
    module.arena = &arena;
    module.unknown_settings = &unknown_settings;
    bool ok = scheme->describe(&module, error) && present(&module, error);
    wf_arena_free(&arena);
    if (!ok && (error->code == ENOMEM || module.file_failed))
        return false;
    if (!ok)
        refuse(module.assembly, stem, module.marker, error->text);
    return true;
}

static bool assemble(struct wf_assembly *assembly, struct wf_tensor *marker, struct wf_error *error)
{
    for (size_t i = 0; i < WF_COUNT(schemes); i++) {
        const struct wf_scheme *scheme = schemes[i];
        struct wf_str stem = marker->name.stored;
        if (!wf_str_strip_suffix(&stem, scheme->suffix))
            continue;
        struct wf_module module = module_at(assembly, marker, stem);
        if (scheme->recognizes && !scheme->recognizes(&module))
            continue;
        assembly->recognized++;
        return assembly->checkpoint->stored || apply_scheme(scheme, module, error);
    }
    return true;
}

/* compressed-tensors can save the original floats, with the scales that calibration found. */
static bool is_uncompressed(const struct wf_quant_settings *settings)
{
    const struct wf_map *config = &settings->main;
    return wf_str_is(settings->method, "compressed-tensors") &&
           (wf_matches(wf_json_string(WF_SETTING(config, "format")), "dense fakequant") ||
            wf_matches(wf_json_string(WF_SETTING(config, "quantization_status")),
                       "initialized calibration"));
}

/* Refuses the module of a piece that no scheme has taken. */
static void check_lone_piece(struct wf_assembly *assembly, const struct wf_tensor *tensor)
{
    struct wf_str stem = tensor->name.stored;
    if (tensor->part_of || !(strip_any(&stem, scale_suffixes) || strip_any(&stem, piece_suffixes) ||
                             (wf_quant_settings_name_method(&assembly->settings) &&
                              strip_any(&stem, likely_suffixes))))
        return;
    struct wf_module module = module_at(assembly, tensor, stem);
    const struct wf_tensor *weight = wf_module_find(&module, ".weight");
    const struct wf_tensor *named = weight ? weight : wf_module_find(&module, "");
    /* If the weight was assembled without this piece, unclaimed.c withholds its f32. */
    if ((named && named->op == &wf_op_affine) ||
        (wf_tensor_is_wide_float(weight) && is_uncompressed(&assembly->settings)))
        return;
    struct wf_error reason;
    wf_error_set(&reason, "pieces that go with %s are missing, or its scheme is not supported",
                 WF_ESCAPED(tensor->name.stored));
    refuse(assembly, stem, tensor, reason.text);
}

static bool assemble_all(struct wf_assembly *assembly, struct wf_error *error)
{
    struct wf_model *model = assembly->model;
    uint32_t stored_count = model->tensor_count; /* new weights are listed after these */
    for (uint32_t i = 0; i < stored_count; i++) {
        model->tensors[i]->sequence = i;
        if (!wf_map_put(&assembly->tensors, model->tensors[i]->name.stored, model->tensors[i]))
            return wf_fail_memory(error);
    }

    /* Of two tensors with one name, only the one that keeps it counts. */
    for (uint32_t i = 0; i < stored_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (!tensor->part_of && wf_map_get(&assembly->tensors, tensor->name.stored) == tensor &&
            !assemble(assembly, tensor, error))
            return false;
    }
    if (assembly->checkpoint->stored && assembly->recognized > 0)
        wf_model_forbid_conversion(model, "its quantized weights are shown as stored");
    for (uint32_t i = 0; i < stored_count; i++)
        check_lone_piece(assembly, model->tensors[i]);
    return true;
}

/* Warns of what the side files say about the whole model. */
static void note_side_files(const struct wf_assembly *assembly)
{
    const struct wf_quant_checkpoint *checkpoint = assembly->checkpoint;
    const struct wf_quant_settings *settings = &assembly->settings;
    struct wf_model *notes = checkpoint->side_files.notes;
    const char *path = assembly->model->sources[0]->path;
    if (settings->is_rotated)
        wf_model_forbid_conversion(notes, WF_ROTATED);
    if (settings->is_rotated && !checkpoint->stored) {
        notes->warnings.is_rotated = true;
        wf_model_warn(notes, path, "side files say that " WF_ROTATED);
    }
    if (settings->method.bytes == 0 || assembly->recognized > 0 ||
        assembly->withheld.kind_count > 0)
        return;
    wf_model_forbid_conversion(notes, "its config asks for a quantization that is not applied");
    if (!checkpoint->stored)
        wf_model_warn(notes, path,
                      "the config names the quantization method %s, but no tensor is quantized",
                      WF_ESCAPED(settings->method));
}

static bool run(struct wf_assembly *assembly, struct wf_error *error)
{
    struct wf_quant_settings *settings = &assembly->settings;
    if (!wf_quant_settings_find_rotation(settings, assembly->checkpoint, error))
        return false;
    if (may_be_quantized(assembly) &&
        !((assembly->decoder.cache = wf_cache_new(0, error)) &&
          wf_quant_settings_load(settings, assembly->model, assembly->checkpoint, error) &&
          assemble_all(assembly, error)))
        return false;
    const struct wf_key *understood[] = {settings->config_key, settings->layers_key};
    for (size_t i = 0; i < WF_COUNT(understood); i++)
        if (understood[i])
            wf_assembly_put(assembly, &assembly->used_keys, understood[i]->name.stored, settings);
    wf_find_unknown_in_configs(assembly);
    wf_judge_unclaimed(assembly);
    note_side_files(assembly);
    return wf_withheld_report(&assembly->withheld, error) &&
           (!(assembly->scratch.failed || assembly->out_of_memory) || wf_fail_memory(error));
}

bool wf_quant_assemble(struct wf_model *model, const struct wf_quant_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error)
{
    struct wf_assembly assembly = {model, checkpoint,
                                   .withheld = {model, .stored = checkpoint->stored}};
    bool ok = run(&assembly, error);
    *is_quantized =
        assembly.recognized > 0 || assembly.refused.count > 0 || assembly.settings.is_rotated ||
        (assembly.withheld.kind_count > 0 && wf_quant_settings_declared(checkpoint->config));
    wf_cache_free(assembly.decoder.cache);
    wf_quant_settings_free(&assembly.settings);
    wf_map_free(&assembly.tensors);
    wf_map_free(&assembly.refused);
    wf_map_free(&assembly.used_keys);
    wf_buffer_free(&assembly.scratch);
    return ok;
}
