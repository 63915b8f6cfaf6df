/* Finds the modules of a checkpoint, has their schemes describe them, and warns about the rest. */
#include "core/derive/quant/scheme.h"

/* A checkpoint that is wrong in one way is usually wrong so in every layer. */
#define MAX_NAMED_REFUSALS 8

/* For each tensor, the first row that recognizes it decides. */
static const struct wf_scheme *const schemes[] = {
    &wf_scheme_awq,
    &wf_scheme_gptq,
    &wf_scheme_mlx,
    &wf_scheme_bnb_nf4,
    &wf_scheme_bnb_fp4,
    &wf_scheme_bnb_int8,
    &wf_scheme_compressed_nvfp4,
    &wf_scheme_compressed_packed,
    &wf_scheme_modelopt_nvfp4,
    &wf_scheme_mxfp4_transformers,
    &wf_scheme_mxfp4_openai,
    &wf_scheme_fp8,
};

/* Names that show a module to be quantized, where no scheme has recognized it. */
static const char *const sure_suffixes[] = {
    ".qzeros",
    ".weight_scale",
    ".weight_scale_2",
    ".weight_scale_inv",
    ".weight._scale",
    ".weight_scales",
    ".weight.absmax",
    ".weight.quant_map",
    ".scale_weight",
    ".W_q",
    ".q_weight",
    ".weight_zero_point",
    NULL,
};

/* Names that do so if the config speaks of quantization. */
static const char *const likely_suffixes[] = {".scales", "_scales", "_scale_inv",
                                              ".blocks", "_blocks", NULL};

struct assembly {
    struct wf_model *model;
    const struct wf_checkpoint *checkpoint;
    uint32_t end;              /* of the stored tensors; weights of new names follow them */
    struct wf_decoder decoder; /* for the few pieces that hold settings */
    struct wf_settings settings;
    struct wf_map tensors;
    struct wf_map refused; /* by the name of the module */
    struct wf_buffer scratch;
    size_t recognized;
};

static bool is_wide_float(const struct wf_tensor *tensor)
{
    return tensor && tensor->dtype && tensor->dtype->number == WF_NUMBER_FLOAT &&
           tensor->dtype->block_bytes > 1;
}

static bool strip_any(struct wf_str *name, const char *const *suffixes)
{
    while (*suffixes && !wf_str_strip_suffix(name, *suffixes))
        suffixes++;
    return *suffixes;
}

/* Every scheme keeps some tensor in integers or narrow floats. Other models end here. */
static bool may_be_quantized(const struct assembly *assembly)
{
    for (uint32_t i = 0; i < assembly->end; i++)
        if (!is_wide_float(assembly->model->tensors[i]))
            return true;
    return wf_settings_declared(assembly->checkpoint->config);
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
        .scratch = &assembly->scratch,
        .stem = stem,
        .path = {stem.data + prefix_bytes, stem.bytes - prefix_bytes},
        .marker = marker,
        .name_suffix = ".weight",
    };
}

/* Warns once for a module, with the first reason that is found. */
static bool refuse(struct assembly *assembly, struct wf_str stem, struct wf_tensor *tensor,
                   const char *reason, struct wf_error *error)
{
    wf_str_strip_suffix(&stem, ".weight");
    if (wf_map_get(&assembly->refused, stem))
        return true;
    if (!assembly->checkpoint->stored && assembly->refused.count < MAX_NAMED_REFUSALS)
        wf_model_warn(assembly->checkpoint->side_files.notes, tensor->source->path,
                      "%s is quantized and shown as stored, so its values are not the weights: %s",
                      WF_ESCAPED(stem), reason);
    return wf_map_put(&assembly->refused, stem, tensor) || wf_fail_memory(error);
}

/* A weight with the name of its codes takes their place, and any other is added. */
static bool place_weight(struct assembly *assembly, struct wf_module *module,
                         struct wf_tensor *weight, struct wf_error *error)
{
    struct wf_model *model = module->model;
    const struct wf_tensor *namesake = wf_module_find(module, module->name_suffix);
    struct wf_str name = {module->scratch->data, module->scratch->bytes};
    if (namesake == module->pieces[0]) {
        model->tensors[namesake->sequence] = weight;
        return wf_map_put(&assembly->tensors, weight->name.stored, weight) || wf_fail_memory(error);
    }
    if (namesake)
        return wf_fail(error, "another tensor is named %s", WF_ESCAPED(name));
    name.data =
        module->scratch->failed ? NULL : wf_arena_copy(&model->arena, name.data, name.bytes);
    weight->name.stored = name;
    return name.data ? wf_model_list_tensor(model, weight, error) : wf_fail_memory(error);
}

static bool present(struct assembly *assembly, struct wf_module *module, struct wf_error *error)
{
    struct wf_tensor *weight = wf_weight_new(module->model, module->weight, module->pieces[0],
                                             module->shape, module->rank, error);
    if (!weight || !place_weight(assembly, module, weight, error))
        return false;
    weight->dtype_name = module->dtype_name;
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
        if (assembly->checkpoint->stored ||
            (scheme->describe(&module, error) && present(assembly, &module, error)))
            return true;
        return error->code != ENOMEM && !module.file_failed &&
               refuse(assembly, stem, marker, error->text, error);
    }
    return true;
}

/* Whether a tensor that no scheme has taken is quantized, or a piece. Shortens `stem` if so. */
static bool is_leftover(struct assembly *assembly, const struct wf_tensor *tensor,
                        struct wf_str *stem)
{
    bool declared = assembly->settings.method.bytes > 0 || assembly->settings.mlx.count > 0;
    bool is_piece =
        strip_any(stem, sure_suffixes) || (declared && strip_any(stem, likely_suffixes));
    bool is_weight = !is_piece && wf_str_strip_suffix(stem, ".weight");
    if (!is_piece && is_wide_float(tensor))
        return false;

    struct wf_module module = module_at(assembly, tensor, *stem);
    /* A weight of floats was only calibrated, unless they are bitsandbytes' codes in disguise. */
    if (is_piece)
        return !is_wide_float(wf_module_find(&module, ".weight")) ||
               wf_module_find(&module, ".weight.absmax");
    if (wf_tensor_is_fp8(tensor))
        return declared || (is_weight && wf_module_find(&module, ".scale"));
    return declared && is_weight;
}

static bool check_leftover(struct assembly *assembly, struct wf_tensor *tensor,
                           struct wf_error *error)
{
    struct wf_str stem = tensor->name.stored;
    if (tensor->part_of || !tensor->dtype || !is_leftover(assembly, tensor, &stem))
        return true;
    struct wf_error reason;
    wf_error_set(&reason, "pieces that go with %s are missing, or its scheme is not supported",
                 WF_ESCAPED(tensor->name.stored));
    return refuse(assembly, stem, tensor, reason.text, error);
}

static void warn_in_general(const struct assembly *assembly)
{
    struct wf_model *model = assembly->model;
    struct wf_model *notes = assembly->checkpoint->side_files.notes;
    const char *path = assembly->checkpoint->side_files.folder;
    struct wf_str method = assembly->settings.method;
    size_t refused = assembly->refused.count;
    if (!path)
        path = model->sources[model->source_count - 1]->path;
    if (refused > MAX_NAMED_REFUSALS)
        wf_model_warn(notes, path,
                      "%zu more quantized modules are shown as stored, so their values are not "
                      "the weights",
                      refused - MAX_NAMED_REFUSALS);
    if (assembly->recognized == 0 && method.bytes > 0)
        wf_model_warn(notes, path,
                      "no tensor is in a supported layout of the quantization method %s; all are "
                      "shown as stored, so the values of quantized ones are not the weights",
                      WF_ESCAPED(method));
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
        if (!check_leftover(assembly, model->tensors[i], error))
            return false;
    if (!assembly->checkpoint->stored)
        warn_in_general(assembly);
    return !assembly->scratch.failed || wf_fail_memory(error);
}

bool wf_quant_assemble(struct wf_model *model, const struct wf_checkpoint *checkpoint,
                       bool *is_quantized, struct wf_error *error)
{
    struct assembly assembly = {
        .model = model, .checkpoint = checkpoint, .end = model->tensor_count};
    *is_quantized = false;
    if (!may_be_quantized(&assembly))
        return true;

    assembly.decoder.cache = wf_cache_new(0, error);
    bool ok = assembly.decoder.cache && wf_settings_load(&assembly.settings, checkpoint, error) &&
              assemble_all(&assembly, error);
    *is_quantized = assembly.recognized > 0 || assembly.refused.count > 0 ||
                    wf_settings_declared(checkpoint->config);
    wf_cache_free(assembly.decoder.cache);
    wf_settings_free(&assembly.settings);
    wf_map_free(&assembly.tensors);
    wf_map_free(&assembly.refused);
    wf_buffer_free(&assembly.scratch);
    return ok;
}
