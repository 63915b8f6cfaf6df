#include "core/open/load.h"

#include "core/assemble/dtensors.h"
#include "core/assemble/parametrized.h"
#include "core/assemble/parts.h"
#include "core/assemble/placeholders.h"
#include "core/assemble/quant/quant.h"
#include "core/formats/pytorch/blocked.h"
#include "core/open/folder_files.h"
#include "core/open/fp8_map.h"
#include "core/open/llama_parts.h"
#include "core/open/onnx.h"
#include "core/open/shards.h"
#include "core/open/side_files.h"
#include "core/open/split.h"

struct load {
    struct wf_search *search;
    struct wf_file_set *set;
    const char *prefix;
    struct wf_model *model; /* of this set alone */
    bool is_checkpoint;
    bool has_scaled_fp8;
    const struct wf_json *config; /* NULL unless it is this model's */
    const char *side_folder;      /* NULL unless the files in it count as this model's */
};

static bool visit_shard(struct wf_model *shard, const struct wf_format *format, size_t index,
                        void *context, struct wf_error *error)
{
    (void)index;
    struct load *load = context;
    load->is_checkpoint = format->is_checkpoint;
    if (load->set->count == 1)
        return true;
    return format->is_checkpoint ? wf_quant_prepare_shard(shard, load->model, error)
                                 : wf_fail(error, "a shard must be a safetensors or PyTorch file");
}

static bool assemble(struct load *load)
{
    struct wf_search *search = load->search;
    if (!search->options->single)
        wf_side_files_expect(search, load->set->folder);
    struct wf_model *notes = wf_model_new(search->error);
    if (!notes)
        return false;
    struct wf_quant_checkpoint checkpoint = {
        .side_files = {search->store, search->options->single ? NULL : load->set->folder,
                       &search->scratch, notes, load->set->paths[0]},
        .prefix = load->prefix,
        .stored = search->options->stored,
        .has_scaled_fp8 = load->has_scaled_fp8,
        .is_joined = load->set->join != NULL,
    };
    struct wf_side_files lasting = checkpoint.side_files;
    lasting.arena = &notes->arena; /* the model keeps its config */
    bool is_quantized = false;
    bool ok = wf_side_file_load(&lasting, WF_HF_CONFIG, &checkpoint.config, search->error) &&
              (wf_quant_assemble(load->model, &checkpoint, &is_quantized, search->error) ||
               wf_fail_in(search->error, "%s", load->set->paths[0]));

    /* A config beside a lone file may be another model's. It counts only if it explains the
     * weights. */
    if (!ok || (load->set->is_lone && !is_quantized)) {
        wf_model_close(notes);
        return ok;
    }
    load->config = checkpoint.config;
    load->side_folder = checkpoint.side_files.folder;
    return wf_model_adopt(load->model, notes, search->error);
}

/* A GGUF has no config, but its keys and its small tensors bear on the weights too. */
static bool assemble_gguf(struct load *load)
{
    struct wf_search *search = load->search;
    struct wf_quant_checkpoint checkpoint = {
        .side_files = {search->store, NULL, &search->scratch, load->model, NULL},
        .prefix = load->prefix,
        .stored = search->options->stored,
    };
    return wf_quant_assemble(load->model, &checkpoint, &(bool){false}, search->error) ||
           wf_fail_in(search->error, "%s", load->set->paths[0]);
}

static bool assemble_checkpoint(struct load *load)
{
    bool stored = load->search->options->stored;
    if (!assemble(load))
        return false;
    wf_placeholders_mark(load->model, stored);
    return stored || wf_parametrized_assemble(load->model, load->search->error);
}

static bool load_onnx_settings(struct load *load)
{
    struct wf_search *search = load->search;
    if (!search->options->with_settings || search->options->single || load->set->is_lone)
        return true;
    load->side_folder = load->set->folder;
    wf_side_files_expect(search, load->side_folder);
    struct wf_side_files files = {search->store, load->side_folder, &load->model->arena,
                                  load->model, load->set->paths[0]};
    return wf_side_file_load(&files, WF_HF_CONFIG, &load->config, search->error);
}

static bool load_files(struct load *load)
{
    struct wf_search *search = load->search;
    struct wf_file_set *set = load->set;
    if (!set->join)
        return wf_shards_load(search, set, load->model, visit_shard, load) &&
               (set->count > 1 || wf_llama_parts_join(search, set, &load->model));
    load->is_checkpoint = true;
    if (!set->join(search, set, load->model))
        return false;
    set->folder = set->outer_folder ? set->outer_folder : set->folder;
    for (uint32_t i = 0; set->wrapper && i < load->model->tensor_count; i++)
        wf_str_strip_prefix(&load->model->tensors[i]->name.stored, set->wrapper);
    return true;
}

static bool load_and_assemble(struct load *load)
{
    struct wf_search *search = load->search;
    const struct wf_file_set *set = load->set;
    if (!load_files(load))
        return false;
    wf_dtensors_warn(load->model);
    bool is_gguf = wf_model_is_gguf(load->model);
    if (search->options->stored)
        wf_blocked_undo(load->model);
    bool may_be_split = is_gguf && !search->options->single;
    return (!may_be_split || wf_split_join(search, set->paths[0], &load->model)) &&
           (!load->model->graph || (wf_onnx_complete(search, set, load->prefix, load->model) &&
                                    load_onnx_settings(load))) &&
           (set->count == 1 ? wf_fp8_map_load(search, set, load->model, &load->has_scaled_fp8)
                            : wf_parts_drop_repeated_keys(load->model, search->error)) &&
           wf_parts_prefix_names(load->model, load->prefix, search->error) &&
           (!is_gguf || assemble_gguf(load)) && (!load->is_checkpoint || assemble_checkpoint(load));
}

/* A pipeline has no views/hf.*, so the side files of its components are not kept. */
static bool keep_folder(const struct load *load)
{
    if (!load->side_folder || *load->prefix)
        return true;
    load->search->model->config = load->config;
    return wf_folder_files_keep(load->search, load->set);
}

/* What stands against converting a component concerns that one alone. */
static bool note_component(const struct load *load)
{
    struct wf_model *pipeline = load->search->model;
    struct wf_error *error = load->search->error;
    struct wf_component component = {wf_model_printf(pipeline, error, "%s", load->prefix),
                                     load->config, pipeline->components};
    if (!component.prefix)
        return false;
    WF_EACH_OBSTACLE(each, &load->model->warnings)
        each->name = each->name.bytes > 0 ? each->name : wf_str_of(component.prefix);
    pipeline->components = wf_model_copy(pipeline, &component, sizeof component, error);
    return pipeline->components != NULL;
}

bool wf_file_set_load(struct wf_search *search, const struct wf_file_set *set, const char *prefix)
{
    struct wf_file_set found = *set; /* A part leads to the other parts. */
    struct load load = {
        .search = search, .set = &found, .prefix = prefix, .model = wf_model_new(search->error)};
    if (!load.model || !load_and_assemble(&load) || (*prefix && !note_component(&load))) {
        wf_model_close(load.model);
        return false;
    }
    return wf_parts_add(search->model, load.model, &search->largest_part, search->error) &&
           wf_config_apply(search, load.config, prefix) &&
           (!load.side_folder || wf_side_files_add_keys(search, &found, prefix)) &&
           keep_folder(&load);
}
