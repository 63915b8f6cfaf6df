#include "core/assemble/parametrized.h"

#include "core/assemble/patterns.h"
#include "core/base/map.h"
#include "core/ops/affine.h"
#include "core/ops/boxes.h"
#include "core/ops/norms.h"

#define CONTAINER "parametrizations."

static const struct spelling {
    const char *values, *factors; /* what follows the name of the weight in those of its pieces */
    bool is_in_container;         /* CONTAINER precedes the last part of that name */
    bool is_norm;                 /* the factors are lengths, and not a mask */
} spellings[] = {
    {"_v", "_g", .is_norm = true},
    {".original1", ".original0", .is_in_container = true, .is_norm = true},
    {"_orig", "_mask", .is_norm = false},
    {".original", ".0.mask", .is_in_container = true}, /* torch.ao.pruning */
};

struct search {
    struct wf_model *model;
    struct wf_map tensors; /* by name; filled when the first piece turns up */
    struct wf_buffer name;
    struct wf_error *error;
};

/* Leaves the joined name in the search. */
static struct wf_tensor *find(struct search *search, struct wf_str start, struct wf_str end)
{
    search->name.bytes = 0;
    wf_buffer_add(&search->name, start.data, start.bytes);
    wf_buffer_add(&search->name, end.data, end.bytes);
    struct wf_str name = {search->name.data, search->name.bytes};
    return search->name.failed ? NULL : wf_map_get(&search->tensors, name);
}

static bool is_usable(const struct wf_tensor *piece)
{
    return piece && piece->has_f32 && wf_tensor_plain_dtype(piece) && !piece->part_of &&
           piece->elements > 0;
}

static bool has_shape_of(const struct wf_tensor *a, const struct wf_tensor *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

/* The lengths have the extent of one axis of the values, and 1 for each of the others. */
static bool count_outer(const struct wf_tensor *values, const struct wf_tensor *lengths,
                        uint64_t *outer)
{
    *outer = 1;
    if (lengths->elements == 1 || lengths->rank != values->rank)
        return lengths->elements == 1;
    uint32_t axis = 0;
    while (lengths->shape[axis] == 1)
        *outer *= values->shape[axis++];
    return values->shape[axis] == lengths->elements && lengths->shape[axis] == lengths->elements;
}

/* values * (length / norm), with a norm over all other axes than that of the lengths. */
static const struct wf_tensor *set_lengths(struct wf_model *model, const struct wf_tensor *values,
                                           const struct wf_tensor *lengths, uint64_t outer,
                                           struct wf_error *error)
{
    bool is_last_axis = outer * lengths->elements == values->elements;
    if (outer == 1 || is_last_axis)
        return wf_set_norms(model, values, lengths, outer > 1, error);
    const struct wf_tensor *rows = wf_regroup(model, values, 1, outer, lengths->elements, error);
    rows = rows ? wf_set_norms(model, rows, lengths, false, error) : NULL;
    return rows ? wf_regroup(model, rows, 1, lengths->elements, outer, error) : NULL;
}

/* As for a quantized weight, its `raw` is that of its main piece. */
static struct wf_tensor *new_weight(struct wf_model *model, const struct wf_tensor *values,
                                    const struct wf_tensor *factors, bool is_norm, uint64_t outer,
                                    struct wf_error *error)
{
    struct wf_affine weight = {
        .extents = wf_extents_of(values), .group_rows = 1, .group_columns = 1};
    if (is_norm) {
        weight.group_rows = weight.group_columns = UINT64_MAX;
        weight.codes = wf_plane_plain(set_lengths(model, values, factors, outer, error));
        weight.scales = wf_plane_constant(1);
    } else { /* a mask may be of bools, so it takes the place of the codes */
        weight.codes = wf_plane_plain(factors);
        weight.scales = wf_plane_plain(values);
    }
    return weight.codes.tensor
               ? wf_affine_new(model, weight, values, values->shape, values->rank, error)
               : NULL;
}

/* Pieces that only look like those of a weight are left as they are. */
static bool assemble(struct search *search, struct wf_tensor *values, struct wf_str stem,
                     const struct spelling *spelling)
{
    struct wf_model *model = search->model;
    struct wf_tensor *factors = find(search, stem, wf_str_of(spelling->factors));
    struct wf_str module = stem;
    struct wf_str own = wf_take_last_part(&module);
    module.bytes = stem.bytes - own.bytes;
    uint64_t outer = 1;
    if (!is_usable(values) || !is_usable(factors) || values->dtype->number != WF_NUMBER_FLOAT ||
        (spelling->is_in_container && !wf_str_strip_suffix(&module, CONTAINER)) ||
        find(search, stem, wf_str_of("_u"))) /* spectral norm also has an `_orig` and a `_v` */
        return true;
    /* Attention layers have other parameters whose names end in `_g` and `_v`. */
    bool fits = spelling->is_norm ? wf_matches(own, "weight* *weight") && !factors->unreadable &&
                                        !factors->oversized && count_outer(values, factors, &outer)
                                  : has_shape_of(values, factors);
    if (!fits || find(search, module, own) || search->name.failed)
        return true;

    struct wf_error *error = search->error;
    struct wf_tensor *weight = new_weight(model, values, factors, spelling->is_norm, outer, error);
    const char *name =
        weight ? wf_model_copy(model, search->name.data, search->name.bytes, error) : NULL;
    if (!name)
        return false;
    weight->name.stored = (struct wf_str){name, search->name.bytes};
    weight->dtype_name = spelling->is_norm ? WF_DTYPE_WEIGHT_NORM : WF_DTYPE_PRUNED;
    values->part_of = factors->part_of = weight;
    return wf_model_list_tensor(model, weight, error);
}

static bool index_tensors(struct search *search)
{
    const struct wf_model *model = search->model;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!wf_map_put(&search->tensors, model->tensors[i]->name.stored, model->tensors[i]))
            return wf_fail_memory(search->error);
    return true;
}

bool wf_parametrized_assemble(struct wf_model *model, struct wf_error *error)
{
    struct search search = {model, .error = error};
    bool ok = true;
    for (uint32_t i = 0, stored_count = model->tensor_count; ok && i < stored_count; i++) {
        for (size_t j = 0; ok && j < WF_COUNT(spellings); j++) {
            struct wf_str stem = model->tensors[i]->name.stored;
            if (wf_str_strip_suffix(&stem, spellings[j].values))
                ok = (search.tensors.count > 0 || index_tensors(&search)) &&
                     assemble(&search, model->tensors[i], stem, &spellings[j]);
        }
    }
    ok = ok && (!search.name.failed || wf_fail_memory(error));
    wf_map_free(&search.tensors);
    wf_buffer_free(&search.name);
    return ok;
}
