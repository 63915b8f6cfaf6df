/* Finds the quantized modules of a checkpoint, and has each one's scheme describe its weight. */
#include "core/assemble/quant/leftovers.h"
#include "core/assemble/quant/scheme.h"

/* For each tensor, the first row that recognizes it decides. */
static const struct wf_scheme *const schemes[] = {
    &wf_scheme_gguf_nvfp4,
    &wf_scheme_comfy,
    &wf_scheme_torchao,
    &wf_scheme_bitnet,
    &wf_scheme_autoround,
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

/*
 * These suffixes show that a module is quantized, even if its codes are missing or look like
 * floats.
 */
static const char *const piece_suffixes[] = {
    ".qzeros",
    ".weight_scale",
    ".weight_scale_2",
    ".weight_scale_inv",
    ".weight._scale",
    ".weight_scales",
    ".weight_zero_point",
    ".weight.absmax",
    ".scale_weight",
    ".weight.quant_map",
    ".qscale_weight",
    "._weight_scale",
    ".weight.scale",
    NULL,
};

/* These show it only if the config speaks of quantization. */
static const char *const likely_suffixes[] = {".scales", "_scales", "_scale_inv", NULL};

struct assembly {
    struct wf_model *model;
    const struct wf_checkpoint *checkpoint;
    uint32_t end;              /* the number of stored tensors; new weights are listed after them */
    struct wf_decoder decoder; /* for the few pieces that hold settings */
    struct wf_quant_settings settings;
    struct wf_map tensors;
    struct wf_doubts doubts;
    struct wf_buffer scratch;
    struct wf_arena arena; /* of the module at hand */
    size_t recognized;
};

static bool strip_any(struct wf_str *name, const char *const *suffixes)
{
    while (*suffixes && !wf_str_strip_suffix(name, *suffixes))
        suffixes++;
    return *suffixes;
}

/* Every scheme keeps some tensor in integers or narrow floats, so other models can be skipped. */
static bool may_be_quantized(const struct assembly *assembly)
{
    for (uint32_t i = 0; i < assembly->end; i++)
        if (!wf_tensor_is_wide_float(assembly->model->tensors[i]))
            return true;
    return wf_quant_settings_declared(assembly->checkpoint->config);
}

static struct wf_module module_at(struct assembly *assembly, const struct wf_tensor *marker,
                                  struct wf_str stem)
{
    size_t prefix_bytes = (size_t)wf_min(strlen(assembly->checkpoint->prefix), stem.bytes);
    return (struct wf_module){
        .model = assembly->model,
        .decoder = &assembly->decoder,
        .settings = &assembly->settings,
        .tensors = &assembly->tensors,
        .doubts = &assembly->doubts,
        .scratch = &assembly->scratch,
        .arena = &assembly->arena,
        .stem = stem,
        .path = {stem.data + prefix_bytes, stem.bytes - prefix_bytes},
        .marker = marker,
        .name_suffix = ".weight",
    };
}

/* A weight with the name of its codes takes their place, and any other is added. */
static bool place_weight(struct assembly *assembly, struct wf_module *module,
                         struct wf_tensor *weight, struct wf_error *error)
{
    struct wf_model *model = module->model;
    const struct wf_tensor *namesake = wf_module_find(module, module->name_suffix);
    struct wf_str name = {module->scratch->data, module->scratch->bytes};
    if (namesake && namesake != module->pieces[0])
        return wf_fail(error, "another tensor is named %s", WF_ESCAPED(name));
    if (namesake) {
        model->tensors[namesake->sequence] = weight;
    } else {
        name.data =
            module->scratch->failed ? NULL : wf_arena_copy(&model->arena, name.data, name.bytes);
        weight->name.stored = name;
        if (!name.data)
            return wf_fail_memory(error);
        if (!wf_model_list_tensor(model, weight, error))
            return false;
    }
    return wf_map_put(&assembly->tensors, weight->name.stored, weight) || wf_fail_memory(error);
}

static bool present(struct assembly *assembly, struct wf_module *module, struct wf_error *error)
{
    struct wf_tensor *weight = wf_affine_new(module->model, module->weight, module->pieces[0],
                                             module->shape, module->rank, error);
    if (!weight || !place_weight(assembly, module, weight, error))
        return false;
    weight->dtype_name = module->dtype_name;
    weight->in_gguf = module->pieces[0]->in_gguf;
    weight->ggml_type = module->pieces[0]->ggml_type;
    for (size_t i = 0; i < module->piece_count; i++)
        module->pieces[i]->part_of = weight;
    return true;
}

static bool assemble(struct assembly *assembly, struct wf_tensor *marker, struct wf_error *error)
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
        bool ok = assembly->checkpoint->stored ||
                  (scheme->describe(&module, error) && present(assembly, &module, error));
        wf_arena_free(&assembly->arena);
        if (!ok && (error->code == ENOMEM || module.file_failed))
            return false;
        if (!ok)
            wf_doubts_refuse(&assembly->doubts, stem, marker, error->text);
        break;
    }
    return true;
}

/* Refuses the module of a piece that no scheme has taken. */
static void check_orphan(struct assembly *assembly, const struct wf_tensor *tensor)
{
    bool declared = assembly->settings.method.bytes > 0 || assembly->settings.mlx.count > 0;
    struct wf_str stem = tensor->name.stored;
    if (tensor->part_of ||
        !(strip_any(&stem, piece_suffixes) || (declared && strip_any(&stem, likely_suffixes))))
        return;
    struct wf_module module = module_at(assembly, tensor, stem);
    const struct wf_tensor *weight = wf_module_find(&module, ".weight");
    const struct wf_tensor *named = weight ? weight : wf_module_find(&module, "");
    /* The weight was built without this piece; leftovers.c warns of it. */
    if (named && !named->dtype)
        return;
    /*
     * leftovers.c also warns if the weight is plain floats, unless those hold bitsandbytes' codes.
     */
    if (wf_tensor_is_wide_float(weight) && !wf_module_find(&module, ".weight.absmax"))
        return;
    struct wf_error reason;
    wf_error_set(&reason, "pieces that go with %s are missing, or its scheme is not supported",
                 WF_ESCAPED(tensor->name.stored));
    wf_doubts_refuse(&assembly->doubts, stem, tensor, reason.text);
}

static bool assemble_all(struct assembly *assembly, struct wf_error *error)
{
    struct wf_model *model = assembly->model;

    for (uint32_t i = 0; i < assembly->end; i++) {
        model->tensors[i]->sequence = i;
        if (!wf_map_put(&assembly->tensors, model->tensors[i]->name.stored, model->tensors[i]))
            return wf_fail_memory(error);
    }

    /* Of two tensors with one name, only the one that keeps it counts. */
    for (uint32_t i = 0; i < assembly->end; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        if (!tensor->part_of && wf_map_get(&assembly->tensors, tensor->name.stored) == tensor &&
            !assemble(assembly, tensor, error))
            return false;
    }
    for (uint32_t i = 0; i < assembly->end; i++)
        check_orphan(assembly, model->tensors[i]);
    return true;
}

static void report(struct assembly *assembly)
{
    const struct wf_quant_settings *settings = &assembly->settings;
    struct wf_doubts *doubts = &assembly->doubts;
    struct wf_model *notes = assembly->checkpoint->side_files.notes;
    bool stored = assembly->checkpoint->stored;
    bool none_fits = assembly->recognized == 0 && settings->method.bytes > 0;
    if (none_fits || doubts->refused.count > 0 || (stored && assembly->recognized > 0))
        wf_model_forbid_conversion(notes, "some quantized weights are shown as stored");
    if (stored)
        return;

    if (none_fits)
        wf_model_warn(notes, wf_doubts_path(doubts),
                      "no tensor is in a supported layout of the quantization method %s; all are "
                      "shown as stored, so the values of quantized ones are not the weights",
                      WF_ESCAPED(settings->method));
    else
        wf_doubts_check_configs(doubts, settings);
    if (settings->comfy_key) {
        wf_doubts_put(doubts, &doubts->used_keys, settings->comfy_key->name.stored, settings);
        wf_doubts_check_object(doubts, settings->comfy_file, &wf_known_comfy_file);
    }
    wf_doubts_report(doubts);
    wf_leftovers_report(doubts);
}

bool wf_quant_assemble(struct wf_model *model, const struct wf_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error)
{
    struct assembly assembly = {
        .model = model, .checkpoint = checkpoint, .end = model->tensor_count};
    struct wf_doubts *doubts = &assembly.doubts;
    doubts->model = model;
    doubts->checkpoint = checkpoint;
    doubts->tensors = &assembly.tensors;

    bool ok = true;
    if (may_be_quantized(&assembly)) {
        assembly.decoder.cache = wf_cache_new(0, error);
        ok = assembly.decoder.cache &&
             wf_quant_settings_load(&assembly.settings, model, checkpoint, error) &&
             assemble_all(&assembly, error);
    }
    if (ok)
        report(&assembly);
    if (ok && (assembly.scratch.failed || doubts->out_of_memory))
        ok = wf_fail_memory(error);
    *is_quantized = assembly.recognized > 0 || doubts->refused.count > 0 ||
                    doubts->unknown_list.count > 0 ||
                    wf_quant_settings_declared(checkpoint->config);
    wf_cache_free(assembly.decoder.cache);
    wf_quant_settings_free(&assembly.settings);
    wf_map_free(&assembly.tensors);
    wf_doubts_free(doubts);
    wf_buffer_free(&assembly.scratch);
    return ok;
}
