#include "core/formats/pytorch/zero.h"

#include "core/base/text.h"
#include "core/formats/formats.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/walk.h"

#include <inttypes.h>

#define ENTRY_COST 256

#define MODULE_FIELDS                                                                              \
    "module buffer_names param_shapes shared_params frozen_param_shapes frozen_param_fragments "   \
    "optimizer"

struct reader {
    struct wf_torch_file torch; /* This comes first, so that a walk leads back here. */
    struct wf_zero_file *file;
};

static bool fail_for_field(const struct wf_walk *walk, const char *field)
{
    return wf_fail(walk->error, "its %s is missing, or is not as DeepSpeed writes it", field);
}

static bool fail_for_parallelism(const struct wf_walk *walk, const char *kind)
{
    return wf_fail(walk->error,
                   "the run used %s parallelism, which is not supported; -o single shows one file",
                   kind);
}

static uint64_t natural_or(struct wf_py value, uint64_t absent)
{
    uint64_t natural;
    return wf_py_as_natural(value, &natural) ? natural : absent;
}

static uint32_t count_pairs(struct wf_py mapping)
{
    struct wf_py_pairs pairs = {.mapping = mapping};
    uint32_t count = 0;
    while (wf_py_next_pair(&pairs))
        count++;
    return count;
}

static void *new_entries(struct wf_walk *walk, uint32_t count, size_t entry_bytes)
{
    return wf_walk_charge(walk, ENTRY_COST * (count + UINT64_C(1)))
               ? wf_model_alloc(walk->file->model, count, entry_bytes, walk->error)
               : NULL;
}

static bool copy_text(struct wf_walk *walk, struct wf_py value, const char *field,
                      struct wf_str *text)
{
    if (value.kind != WF_PY_STRING)
        return fail_for_field(walk, field);
    *text = wf_py_text(value);
    return wf_walk_charge(walk, text->bytes) &&
           (text->data = wf_model_copy(walk->file->model, text->data, text->bytes, walk->error));
}

/* Walks the value as any other, and moves the tensors that it adds from the model to the list. */
static bool read_tensors(struct wf_walk *walk, struct wf_py value, struct wf_zero_list *list)
{
    struct wf_model *model = walk->file->model;
    if (!walk->visit(walk, value))
        return false;
    list->count = model->tensor_count;
    model->tensor_count = 0;
    list->items =
        wf_model_copy(model, model->tensors, list->count * sizeof *list->items, walk->error);
    return list->items != NULL;
}

static bool read_shapes(struct wf_walk *walk, struct wf_py mapping, const char *field,
                        struct wf_zero_list *list)
{
    if (!(list->items = new_entries(walk, count_pairs(mapping), sizeof *list->items)))
        return false;
    for (struct wf_py_pairs pairs = {.mapping = mapping}; wf_py_next_pair(&pairs);) {
        uint32_t rank = wf_py_length(pairs.value);
        uint64_t shape[WF_MAX_RANK];
        struct wf_str name;
        if (rank > WF_MAX_RANK || !wf_py_as_naturals(pairs.value, rank, shape))
            return fail_for_field(walk, field);
        if (!copy_text(walk, pairs.key, field, &name) ||
            !(list->items[list->count++] =
                  wf_model_new_tensor(walk->file->model, name, shape, rank, walk->error)))
            return false;
    }
    return true;
}

static bool read_groups(struct wf_walk *walk, struct wf_py groups, struct wf_zero_module *module)
{
    if (groups.kind != WF_PY_LIST)
        return fail_for_field(walk, "param_shapes");
    module->group_count = groups.object->count;
    if (!(module->groups = new_entries(walk, module->group_count, sizeof *module->groups)))
        return false;
    for (uint32_t i = 0; i < module->group_count; i++)
        if (!read_shapes(walk, wf_py_at(groups, i), "param_shapes", &module->groups[i]))
            return false;
    return true;
}

static bool read_ties(struct wf_walk *walk, struct wf_py mapping, struct wf_zero_module *module)
{
    if (!(module->ties = new_entries(walk, count_pairs(mapping), sizeof *module->ties)))
        return false;
    for (struct wf_py_pairs pairs = {.mapping = mapping}; wf_py_next_pair(&pairs);) {
        struct wf_zero_tie *tie = &module->ties[module->tie_count++];
        if (!copy_text(walk, pairs.key, "shared_params", &tie->alias) ||
            !copy_text(walk, pairs.value, "shared_params", &tie->source))
            return false;
    }
    return true;
}

static bool find_buffers(struct wf_walk *walk, struct wf_py names, struct wf_zero_module *module)
{
    struct wf_zero_list *buffers = &module->buffers;
    struct wf_map is_buffer = {0};
    bool ok = (buffers->items = new_entries(walk, module->state.count, sizeof *buffers->items));
    for (uint32_t i = 0; ok && i < wf_py_items(names).count; i++) {
        struct wf_str name;
        ok = copy_text(walk, wf_py_at(names, i), "buffer_names", &name) &&
             (wf_map_put(&is_buffer, name, walk) || wf_fail_memory(walk->error));
    }
    for (uint32_t i = 0; ok && i < module->state.count; i++)
        if (wf_map_get(&is_buffer, module->state.items[i]->name.stored))
            buffers->items[buffers->count++] = module->state.items[i];
    wf_map_free(&is_buffer);
    return ok;
}

/* Tensors among these values are no part of the model, so it is whole even if some are lost. */
static bool read_keys(struct wf_walk *walk, struct wf_py root)
{
    for (struct wf_py_pairs pairs = {.mapping = root}; wf_py_next_pair(&pairs);) {
        bool is_read =
            pairs.key.kind == WF_PY_STRING && wf_is_among(wf_py_text(pairs.key), MODULE_FIELDS);
        if (!is_read && !wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    }
    struct wf_model *model = walk->file->model;
    model->tensor_count = 0;
    wf_warnings_drop(&model->warnings, WF_INCOMPLETE);
    wf_warnings_drop(&model->warnings, WF_PARTIAL);
    return true;
}

static bool check_parallelism(const struct wf_walk *walk, struct wf_py root)
{
    /* mp_world_size also counts sequence parallelism, which cuts no weight. Newer files say so. */
    struct wf_py degrees = WF_PY_GET(root, "checkpoint_parallel_dimensions");
    uint64_t slices = natural_or(WF_PY_GET(root, "mp_world_size"), 1);
    if (natural_or(WF_PY_GET(degrees, "pp_degree"), 1) > 1 ||
        WF_PY_GET(root, "module").kind == WF_PY_NONE)
        return fail_for_parallelism(walk, "pipeline");
    if (natural_or(WF_PY_GET(degrees, "tp_degree"), slices) > 1)
        return fail_for_parallelism(walk, "tensor");
    if (wf_py_items(WF_PY_GET(root, "ds_autoep_layers")).count > 0 ||
        wf_py_items(WF_PY_GET(root, "autoep_layers")).count > 0)
        return fail_for_parallelism(walk, "expert");
    return true;
}

static bool read_module(struct wf_walk *walk, struct wf_py root, struct wf_zero_file *file)
{
    struct wf_zero_module *module = &file->module;
    struct wf_py frozen = WF_PY_GET(root, "frozen_param_shapes");
    struct wf_py buffer_names = WF_PY_GET(root, "buffer_names");
    if (buffer_names.kind != WF_PY_LIST)
        return fail_for_field(walk, "buffer_names");
    module->tells_frozen = frozen.kind != WF_PY_NONE;
    file->step = (double)natural_or(WF_PY_GET(root, "global_steps"), 0);
    if (!check_parallelism(walk, root) ||
        !read_groups(walk, WF_PY_GET(root, "param_shapes"), module) ||
        !read_shapes(walk, frozen, "frozen_param_shapes", &module->frozen))
        return false;
    if (file->role == WF_ZERO_FIRST_MODULE &&
        !(read_keys(walk, root) && read_tensors(walk, WF_PY_GET(root, "module"), &module->state) &&
          find_buffers(walk, buffer_names, module) &&
          read_ties(walk, WF_PY_GET(root, "shared_params"), module)))
        return false;
    return read_tensors(walk, WF_PY_GET(root, "frozen_param_fragments"), &module->fragments);
}

/* In stages 1 and 2 each group has a count of its own, and a group of experts a lower one. */
static bool read_ranks(const struct wf_walk *walk, struct wf_py state, uint64_t *ranks)
{
    struct wf_py counts = WF_PY_GET(state, "partition_count");
    *ranks = natural_or(counts.kind == WF_PY_LIST ? wf_py_at(counts, 0) : counts, 0);
    if (*ranks == 0)
        return fail_for_field(walk, "partition_count");
    bool has_experts = WF_PY_GET(state, "ds_zero_partition_groups").kind != WF_PY_NONE;
    for (uint32_t i = 0; i < wf_py_items(counts).count; i++)
        has_experts |= natural_or(wf_py_at(counts, i), 0) != *ranks;
    return !has_experts || fail_for_parallelism(walk, "expert");
}

static bool read_paddings(struct wf_walk *walk, struct wf_py groups,
                          struct wf_zero_partition *partition)
{
    if (groups.kind == WF_PY_NONE)
        return true;
    uint64_t count = 0;
    for (uint32_t i = 0; i < wf_py_items(groups).count; i++)
        count += wf_py_items(wf_py_at(groups, i)).count;
    if (count > WF_MAX_TENSORS)
        return fail_for_field(walk, "param_alignment_paddings");
    if (!(partition->paddings = new_entries(walk, (uint32_t)count, sizeof(uint64_t))))
        return false;
    for (uint32_t i = 0; i < wf_py_items(groups).count; i++) {
        struct wf_py group = wf_py_at(groups, i);
        uint32_t length = wf_py_items(group).count;
        if (!wf_py_as_naturals(group, length, partition->paddings + partition->padding_count))
            return fail_for_field(walk, "param_alignment_paddings");
        partition->padding_count += length;
    }
    return true;
}

/* DeepSpeed's optimizers count their steps in an integer, and torch's in a tensor. */
static bool read_step(struct wf_walk *walk, struct wf_py optimizer, double *step)
{
    struct wf_py value = WF_PY_GET(wf_py_at(WF_PY_GET(optimizer, "state"), 1), "step");
    struct wf_zero_list found;
    *step = (double)natural_or(value, 0);
    if (value.kind != WF_PY_CALL)
        return true;
    if (!read_tensors(walk, value, &found))
        return false;
    const struct wf_tensor *tensor = found.count == 1 ? found.items[0] : NULL;
    if (!tensor || tensor->elements != 1 || tensor->input_count > 0 || tensor->big_endian ||
        strcmp(tensor->dtype_name, "F32") != 0)
        return true;
    float count;
    bool ok =
        wf_source_read(tensor->source, tensor->offset, sizeof count, &count, NULL, walk->error);
    *step = ok && count > 0 ? count : 0;
    return ok;
}

static bool read_partition(struct wf_walk *walk, struct wf_py root, struct wf_zero_file *file)
{
    struct wf_zero_partition *partition = &file->partition;
    struct wf_py state = WF_PY_GET(root, "optimizer_state_dict");

    /* The stage may be an enum. The optimizer for bfloat16 states none, and works as stage 1. */
    struct wf_py stage = WF_PY_GET(state, "zero_stage");
    partition->stage = natural_or(stage.kind == WF_PY_CALL ? wf_py_argument(stage, 0) : stage,
                                  stage.kind == WF_PY_NONE);
    if (partition->stage < 1 || partition->stage > 3)
        return fail_for_field(walk, "zero_stage");

    bool is_third = partition->stage == 3;
    const char *field = is_third ? "fp32_flat_groups" : "single_partition_of_fp32_groups";
    struct wf_py vectors = WF_PY_GET(state, field);
    if (vectors.kind != WF_PY_LIST)
        return fail_for_field(walk, field);
    if (!read_ranks(walk, state, &partition->ranks) ||
        !read_tensors(walk, vectors, &partition->vectors))
        return false;
    if (partition->vectors.count != vectors.object->count)
        return fail_for_field(walk, field);
    return read_paddings(walk, WF_PY_GET(state, "param_alignment_paddings"), partition) &&
           read_step(walk,
                     WF_PY_GET(state, is_third ? "optimizer_state_dict" : "base_optimizer_state"),
                     &file->step);
}

static bool visit_root(struct wf_walk *walk, struct wf_py root)
{
    struct wf_zero_file *file = ((struct reader *)walk->file)->file;
    struct wf_py version = WF_PY_GET(root, "ds_version");
    return !walk->is_dry &&
           (version.kind == WF_PY_NONE || copy_text(walk, version, "ds_version", &file->version)) &&
           (file->role == WF_ZERO_PARTITION ? read_partition : read_module)(walk, root, file);
}

static bool load(struct wf_zero_file *file, bool is_zip, struct wf_error *error)
{
    struct wf_source *source = file->model->sources[0];
    struct reader reader = {{.model = file->model, .source = source, .visit_root = visit_root},
                            file};
    struct wf_zip zip = {.source = source};
    bool ok =
        is_zip ? wf_zip_read(&zip, error) && wf_torch_load_archive(&reader.torch, &zip, NULL, error)
               : wf_torch_load_sequence(&reader.torch, error);
    wf_zip_free(&zip);
    if (ok && reader.torch.expected_bytes > source->bytes)
        ok = wf_fail(error, "truncated: found %" PRIu64 " bytes, expected %" PRIu64, source->bytes,
                     reader.torch.expected_bytes);
    return wf_imports_end(&reader.torch.imports, file->model, ok, error) ||
           wf_fail_in(error, "%s", file->path);
}

bool wf_zero_file_load(struct wf_zero_file *file, struct wf_store *store, struct wf_error *error)
{
    struct wf_probe probe;
    if (!wf_format_probe(store, file->path, &probe, error))
        return false;
    if (!probe.format)
        return wf_format_refuse(file->path, probe.head, error);
    file->model = wf_model_new(error);
    struct wf_source *source = file->model ? wf_store_open_file(store, file->path, error) : NULL;
    if (source && wf_model_add_source(file->model, source, error) &&
        load(file, wf_zip_recognizes(probe.head), error))
        return true;
    wf_model_close(file->model);
    *file = (struct wf_zero_file){file->path, file->role, .model = NULL};
    return false;
}
