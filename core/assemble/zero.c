#include "core/assemble/zero.h"

#include "core/base/limits.h"
#include "core/base/map.h"
#include "core/ops/boxes.h"
#include "core/ops/computed.h"

#include <inttypes.h>
#include <stdlib.h>

#define MIXED "the folder mixes files of different runs or steps"

struct assembly {
    struct wf_model *model;
    const struct wf_zero_checkpoint *checkpoint;
    const struct wf_zero_module *module; /* that of rank 0 */
    struct wf_error *error;
    struct wf_map listed;  /* the tensors by name */
    struct wf_buffer runs; /* of the parameter that is being joined, as pointers to tensors */
    uint64_t run_count;    /* of all parameters */
};

/* A place in some vectors that count as one. */
struct reader {
    struct wf_tensor *const *vector;
    uint64_t element;
};

static const struct wf_zero_list *vectors_of(const struct assembly *assembly, size_t rank)
{
    return &assembly->checkpoint->partitions[rank].partition.vectors;
}

/* The sum stops at UINT64_MAX, which no true size reaches. */
static uint64_t add(uint64_t a, uint64_t b)
{
    return wf_add(a, b, &a) ? a : UINT64_MAX;
}

static bool have_same_shapes(const struct wf_zero_list *a, const struct wf_zero_list *b)
{
    for (uint32_t i = 0; a->count == b->count && i < a->count; i++) {
        const struct wf_tensor *x = a->items[i], *y = b->items[i];
        if (!wf_str_equal(x->name.stored, y->name.stored) || x->rank != y->rank ||
            memcmp(x->shape, y->shape, x->rank * sizeof *x->shape) != 0)
            return false;
    }
    return a->count == b->count;
}

/* Returns what a rank's file does not share with that of rank 0, or NULL. */
static const char *find_difference(const struct wf_zero_file *a, const struct wf_zero_file *b)
{
    if (a->partition.stage != b->partition.stage)
        return "ZeRO stage";
    if (a->partition.ranks != b->partition.ranks)
        return "number of ranks";
    if (a->partition.vectors.count != b->partition.vectors.count ||
        a->module.group_count != b->module.group_count)
        return "number of parameter groups";
    bool same = have_same_shapes(&a->module.frozen, &b->module.frozen);
    for (uint32_t i = 0; same && i < a->module.group_count; i++)
        same = have_same_shapes(&a->module.groups[i], &b->module.groups[i]);
    if (!same)
        return "list of parameters";
    if (!wf_str_equal(a->version, b->version))
        return "version of DeepSpeed";
    return a->step > 0 && b->step > 0 && a->step != b->step ? "step" : NULL;
}

static bool check_ranks_agree(const struct wf_zero_file *files, size_t count,
                              struct wf_error *error)
{
    for (size_t rank = 1; rank < count; rank++) {
        const char *difference = find_difference(&files[0], &files[rank]);
        if (difference)
            return wf_fail(error, "%s: its %s is not that of rank 0, so " MIXED, files[rank].path,
                           difference);
    }
    return true;
}

static bool is_plain_run(const struct wf_tensor *tensor)
{
    return tensor->elements == 0 ||
           (tensor->input_count == 0 && tensor->has_f32 && wf_tensor_plain_dtype(tensor));
}

/* A run is a stored tensor of its own, so that only its bytes are fetched, or checked for holes. */
static bool add_run(struct assembly *assembly, const struct wf_tensor *shape,
                    const struct wf_tensor *vector, uint64_t first, uint64_t count)
{
    if (!is_plain_run(vector))
        return wf_fail(assembly->error, "%s: a part of %s is not a plain vector of numbers",
                       assembly->checkpoint->modules[0].path, WF_ESCAPED(shape->name.stored));
    if (assembly->run_count++ == WF_MAX_TENSORS)
        return wf_fail(assembly->error, "%s: the parameters have more parts than the limit of %u",
                       assembly->checkpoint->modules[0].path, WF_MAX_TENSORS);
    struct wf_tensor *run =
        wf_model_new_tensor(assembly->model, shape->name.stored, &count, 1, assembly->error);
    if (!run)
        return false;
    run->dtype = vector->dtype;
    run->dtype_name = vector->dtype_name;
    run->big_endian = vector->big_endian;
    run->has_f32 = true;
    run->source = vector->source;
    run->offset = vector->offset + first * vector->dtype->block_bytes;
    run->raw_bytes = count * vector->dtype->block_bytes;
    wf_buffer_add(&assembly->runs, &run, sizeof(struct wf_tensor *));
    return !assembly->runs.failed || wf_fail_memory(assembly->error);
}

/* Gives the next `count` elements to a parameter, or skips them if that is NULL. They are there. */
static bool take(struct assembly *assembly, struct reader *reader, const struct wf_tensor *shape,
                 uint64_t count)
{
    while (count > 0) {
        const struct wf_tensor *vector = *reader->vector;
        uint64_t taken = wf_min(count, vector->elements - reader->element);
        if (shape && taken > 0 && !add_run(assembly, shape, vector, reader->element, taken))
            return false;
        count -= taken;
        reader->element += taken;
        if (reader->element == vector->elements)
            *reader = (struct reader){reader->vector + 1, 0};
    }
    return true;
}

/* Floats of 8 bits or fewer stay as they are, since they may be codes that have scales. */
static bool needs_cast(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->has_f32 ? wf_tensor_plain_dtype(tensor) : NULL;
    return dtype && dtype->number == WF_NUMBER_FLOAT && dtype->block_bytes > 1 &&
           dtype->block_bytes != sizeof(float);
}

/* Takes NULL, as the result of a call that has failed. */
static bool list(struct assembly *assembly, struct wf_str name, const struct wf_tensor *values)
{
    struct wf_model *model = assembly->model;
    struct wf_error *error = assembly->error;
    if (!values)
        return false;
    if (wf_map_get(&assembly->listed, name))
        return wf_fail(error, "%s: it lists %s twice", assembly->checkpoint->modules[0].path,
                       WF_ESCAPED(name));
    struct wf_tensor *tensor =
        needs_cast(values) ? wf_map_values(model, values, WF_IDENTITY, error)
                           : wf_model_new_view(model, values, values->shape, values->rank, error);
    if (!tensor)
        return false;
    tensor->name.stored = name;
    return wf_model_list_tensor(model, tensor, error) &&
           (wf_map_put(&assembly->listed, name, tensor) || wf_fail_memory(error));
}

/* Lists the runs that have been taken as that parameter. */
static bool list_runs(struct assembly *assembly, struct wf_tensor *shape)
{
    const struct wf_tensor *const *runs = (void *)assembly->runs.data;
    size_t count = assembly->runs.bytes / sizeof *runs;
    assembly->runs.bytes = 0;
    if (count == 0) {
        shape->dtype = wf_dtype_of_safetensors(wf_str_of("F32"));
        shape->dtype_name = shape->dtype->name;
        shape->has_f32 = true;
        shape->source = assembly->model->sources[0];
        return list(assembly, shape->name.stored, shape);
    }
    struct wf_model *model = assembly->model;
    return list(assembly, shape->name.stored,
                count == 1
                    ? wf_model_new_view(model, runs[0], shape->shape, shape->rank, assembly->error)
                    : wf_concat(model, runs, count, 1, shape->shape, shape->rank, assembly->error));
}

static bool fail_for_size(const struct assembly *assembly, size_t rank, uint64_t found,
                          uint64_t needed)
{
    return wf_fail(
        assembly->error,
        "%s: it holds %" PRIu64 " weights where the model's parameters need %" PRIu64 ", so %s",
        assembly->checkpoint->partitions[rank].path, found, needed,
        found == 0 ? "they were offloaded to NVMe, which is not supported, or " MIXED : MIXED);
}

/*
 * The group is padded to a multiple of twice the ranks, or in old versions of the ranks, and cut
 * evenly. Most versions then save no padding.
 */
static bool check_group(const struct assembly *assembly, uint32_t group, uint64_t elements)
{
    size_t ranks = assembly->checkpoint->ranks;
    uint64_t share = 2 * wf_divide_up(elements, 2 * ranks);
    if (vectors_of(assembly, 0)->items[group]->elements == wf_divide_up(elements, ranks))
        share = wf_divide_up(elements, ranks);
    for (size_t rank = 0; rank < ranks; rank++) {
        uint64_t needed = wf_min(share, elements);
        uint64_t found = vectors_of(assembly, rank)->items[group]->elements;
        if (found < needed || found > share)
            return fail_for_size(assembly, rank, found, needed);
        elements -= needed;
    }
    return true;
}

/* `paddings` may be NULL. `vectors` has room for one of each rank. */
static bool join_group(struct assembly *assembly, uint32_t group, const uint64_t *paddings,
                       struct wf_tensor **vectors)
{
    const struct wf_zero_list *shapes = &assembly->module->groups[group];
    uint64_t elements = 0;
    for (uint32_t i = 0; i < shapes->count; i++)
        elements = add(elements, add(shapes->items[i]->elements, paddings ? paddings[i] : 0));
    if (elements > WF_MAX_ELEMENTS)
        return wf_fail(assembly->error, "%s: the parameters pass the limit of 2^58 elements",
                       assembly->checkpoint->modules[0].path);
    if (!check_group(assembly, group, elements))
        return false;

    for (size_t rank = 0; rank < assembly->checkpoint->ranks; rank++)
        vectors[rank] = vectors_of(assembly, rank)->items[group];
    struct reader reader = {vectors, 0};
    for (uint32_t i = 0; i < shapes->count; i++)
        if (!take(assembly, &reader, shapes->items[i], shapes->items[i]->elements) ||
            !list_runs(assembly, shapes->items[i]) ||
            !take(assembly, &reader, NULL, paddings ? paddings[i] : 0))
            return false;
    return true;
}

/* Stages 1 and 2. */
static bool join_groups(struct assembly *assembly)
{
    const struct wf_zero_module *module = assembly->module;
    const struct wf_zero_file *first = &assembly->checkpoint->partitions[0];
    const uint64_t *paddings = first->partition.paddings;
    uint64_t parameters = 0;
    for (uint32_t i = 0; i < module->group_count; i++)
        parameters += module->groups[i].count;
    if (first->partition.vectors.count != module->group_count ||
        (paddings && first->partition.padding_count != parameters))
        return wf_fail(assembly->error, "%s: its parameter groups are not the model's, so " MIXED,
                       first->path);

    struct wf_tensor **vectors =
        wf_alloc(assembly->checkpoint->ranks * sizeof(struct wf_tensor *), assembly->error);
    bool ok = vectors != NULL;
    for (uint32_t i = 0; ok && i < module->group_count; i++) {
        ok = join_group(assembly, i, paddings, vectors);
        paddings = paddings ? paddings + module->groups[i].count : NULL;
    }
    free(vectors);
    return ok;
}

/* Takes an equal share of the parameter from each reader. What passes its end is padding. */
static bool join_shares(struct assembly *assembly, struct reader *readers, size_t count,
                        struct wf_tensor *shape)
{
    uint64_t share = wf_divide_up(shape->elements, count);
    uint64_t left = shape->elements;
    for (size_t rank = 0; share > 0 && rank < count; rank++) {
        uint64_t taken = wf_min(left, share);
        if (!take(assembly, &readers[rank], shape, taken) ||
            !take(assembly, &readers[rank], NULL, share - taken))
            return false;
        left -= taken;
    }
    return list_runs(assembly, shape);
}

/* Stage 3, where a rank's vectors need not end with the groups. */
static bool join_parameters(struct assembly *assembly, struct reader *readers)
{
    const struct wf_zero_module *module = assembly->module;
    size_t ranks = assembly->checkpoint->ranks;
    uint64_t needed = 0;
    for (uint32_t i = 0; i < module->group_count; i++)
        for (uint32_t j = 0; j < module->groups[i].count; j++)
            needed = add(needed, wf_divide_up(module->groups[i].items[j]->elements, ranks));

    for (size_t rank = 0; rank < ranks; rank++) {
        const struct wf_zero_list *vectors = vectors_of(assembly, rank);
        uint64_t found = 0;
        for (uint32_t i = 0; i < vectors->count; i++)
            found = add(found, vectors->items[i]->elements);
        if (found != needed || needed > WF_MAX_ELEMENTS)
            return fail_for_size(assembly, rank, found, needed);
        readers[rank] = (struct reader){vectors->items, 0};
    }
    for (uint32_t i = 0; i < module->group_count; i++)
        for (uint32_t j = 0; j < module->groups[i].count; j++)
            if (!join_shares(assembly, readers, ranks, module->groups[i].items[j]))
                return false;
    return true;
}

/* Each file of the module has an equal share of it, so before stage 3 the one file has all. */
static bool join_frozen(struct assembly *assembly, struct reader *readers, uint32_t index)
{
    const struct wf_zero_checkpoint *checkpoint = assembly->checkpoint;
    struct wf_tensor *shape = assembly->module->frozen.items[index];
    for (size_t rank = 0; rank < checkpoint->module_count; rank++) {
        const struct wf_zero_list *fragments = &checkpoint->modules[rank].module.fragments;
        const struct wf_tensor *fragment =
            index < fragments->count ? fragments->items[index] : NULL;
        if (!fragment || !wf_str_equal(fragment->name.stored, shape->name.stored) ||
            fragment->elements != wf_divide_up(shape->elements, checkpoint->module_count))
            return wf_fail(
                assembly->error,
                "%s: its part of the frozen parameter %s is missing, or has another size",
                checkpoint->modules[rank].path, WF_ESCAPED(shape->name.stored));
        readers[rank] = (struct reader){&fragments->items[index], 0};
    }
    if (checkpoint->module_count > 1)
        return join_shares(assembly, readers, checkpoint->module_count, shape);
    return list(assembly, shape->name.stored,
                wf_model_new_view(assembly->model, *readers[0].vector, shape->shape, shape->rank,
                                  assembly->error));
}

static bool list_ties(struct assembly *assembly)
{
    for (uint32_t i = 0; i < assembly->module->tie_count; i++) {
        const struct wf_zero_tie *tie = &assembly->module->ties[i];
        struct wf_tensor *source = wf_map_get(&assembly->listed, tie->source);
        /* A tie to a tie skips the first one's view, so that no chain of them grows. */
        if (source && !wf_map_get(&assembly->listed, tie->alias) &&
            !list(assembly, tie->alias, source->op ? source : source->inputs[0]))
            return false;
    }
    return true;
}

/* Hooks may rename the state dict, and its tensors would then pass for further ones. */
static bool has_names_of_parameters(const struct assembly *assembly)
{
    const struct wf_zero_module *module = assembly->module;
    uint32_t found = 0;
    for (uint32_t i = 0; i < module->state.count; i++)
        found += wf_map_get(&assembly->listed, module->state.items[i]->name.stored) != NULL;
    return found >= assembly->model->tensor_count;
}

/*
 * Where a file does not tell its frozen parameters, zero_to_fp32.py silently leaves them out.
 * Before stage 3 they are whole in the state dict.
 */
static bool list_rest_of_state(struct assembly *assembly)
{
    const struct wf_zero_list *state = &assembly->module->state;
    bool is_third = assembly->checkpoint->partitions[0].partition.stage == 3;
    struct wf_name_list lost = {0};
    for (uint32_t i = 0; i < state->count; i++) {
        const struct wf_tensor *tensor = state->items[i];
        if (wf_map_get(&assembly->listed, tensor->name.stored))
            continue;
        if (is_third && tensor->elements == 0)
            wf_name_list_add(&lost, WF_ESCAPED(tensor->name.stored));
        else if (!list(assembly, tensor->name.stored, tensor))
            return false;
    }
    if (lost.count > 0) {
        wf_model_mark_partial(assembly->model, WF_PARTIAL_SKIPPED);
        wf_model_warn_incomplete(assembly->model, assembly->checkpoint->modules[0].path,
                                 "skipped parameters whose values were not saved: %s", lost.text);
    }
    return true;
}

static bool assemble(struct assembly *assembly, struct reader *readers)
{
    const struct wf_zero_module *module = assembly->module;
    for (uint32_t i = 0; i < module->buffers.count; i++)
        if (!list(assembly, module->buffers.items[i]->name.stored, module->buffers.items[i]))
            return false;
    for (uint32_t i = 0; i < module->frozen.count; i++)
        if (!join_frozen(assembly, readers, i))
            return false;
    bool is_third = assembly->checkpoint->partitions[0].partition.stage == 3;
    return (is_third ? join_parameters(assembly, readers) : join_groups(assembly)) &&
           list_ties(assembly) &&
           (module->tells_frozen || !has_names_of_parameters(assembly) ||
            list_rest_of_state(assembly));
}

bool wf_zero_assemble(struct wf_model *model, const struct wf_zero_checkpoint *checkpoint,
                      struct wf_error *error)
{
    if (!check_ranks_agree(checkpoint->partitions, checkpoint->ranks, error) ||
        !check_ranks_agree(checkpoint->modules, checkpoint->module_count, error))
        return false;
    struct assembly assembly = {model, checkpoint, &checkpoint->modules[0].module, .error = error};
    struct reader *readers = wf_alloc(checkpoint->ranks * sizeof *readers, error);
    bool ok = readers && assemble(&assembly, readers);
    free(readers);
    wf_map_free(&assembly.listed);
    wf_buffer_free(&assembly.runs);
    return ok;
}
