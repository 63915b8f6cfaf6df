/*
 * A DTensor's state has this rank's slice, and a spec: the whole shape, a placement for each axis
 * of the mesh, and the mesh. Of the mesh only the rank's coordinates are read, since the rest
 * differs between releases of torch.
 */
#include "core/formats/pytorch/view.h"
#include "core/formats/pytorch/visitors.h"
#include "core/model/sharding.h"

#define MALFORMED "the description of its slice is malformed"

static const char *parse_placement(struct wf_py value, uint32_t rank,
                                   struct wf_placement *placement)
{
    struct wf_str class = wf_py_callee(value);
    if (wf_str_ends_with(class, ".Replicate"))
        return NULL;
    if (wf_str_ends_with(class, "Partial"))
        return "each rank holds a partial sum of it (Partial), which weightfs does not add up";
    bool is_strided = wf_str_ends_with(class, "._StridedShard");
    if (!is_strided && !wf_str_ends_with(class, ".Shard"))
        return "it has a placement that weightfs does not know";

    struct wf_py axis = wf_py_field(value, "dim");
    if (axis.kind != WF_PY_INTEGER || axis.integer < -(int64_t)rank || axis.integer >= rank)
        return MALFORMED;
    placement->axis = (uint32_t)(axis.integer < 0 ? axis.integer + rank : axis.integer);
    placement->split_factor = 1;
    if (is_strided &&
        (!wf_py_as_natural(wf_py_field(value, "split_factor"), &placement->split_factor) ||
         placement->split_factor == 0))
        return MALFORMED;
    return NULL;
}

/* Each entry has an axis of the tensor, and the axes of the mesh in the order that they cut it. */
static bool cuts_from_left_to_right(struct wf_py order)
{
    struct wf_py entries = wf_py_items(order);
    for (uint32_t i = 0; i < wf_min(entries.count, WF_MAX_RANK); i++) {
        struct wf_py axes = wf_py_items(wf_py_argument(entries.items[i], 1));
        for (uint32_t j = 1; j < wf_min(axes.count, WF_MAX_MESH_AXES); j++)
            if (axes.items[j].integer < axes.items[j - 1].integer)
                return false;
    }
    return true;
}

static const char *parse_spec(struct wf_py spec, struct wf_sharding *sharding)
{
    struct wf_py mesh = wf_py_field(spec, "mesh");
    struct wf_py position = wf_py_field(mesh, "_coordinate_on_dim");
    struct wf_py saved_by = wf_py_field(mesh, "_rank");
    uint64_t coordinates[WF_MAX_MESH_AXES] = {0};
    sharding->saved_by = saved_by.kind == WF_PY_INTEGER ? saved_by.integer : -1;
    sharding->is_in_mesh = position.kind != WF_PY_NONE;
    if (sharding->is_in_mesh && !wf_py_as_naturals(position, sharding->mesh_axes, coordinates))
        return MALFORMED;
    for (uint32_t i = 0; i < sharding->mesh_axes; i++) {
        struct wf_py placement = wf_py_at(wf_py_field(spec, "placements"), i);
        const char *why_not = parse_placement(placement, sharding->rank, &sharding->placements[i]);
        if (why_not)
            return why_not;
        sharding->placements[i].coordinate = coordinates[i];
    }
    return cuts_from_left_to_right(wf_py_field(spec, "shard_order"))
               ? NULL
               : "it has a shard_order of its own, which weightfs does not apply";
}

static const struct wf_sharding *new_sharding(struct wf_walk *walk, struct wf_py spec)
{
    static const struct wf_sharding malformed = {.why_not = MALFORMED};
    struct wf_model *model = walk->file->model;
    struct wf_py size = wf_py_argument(wf_py_field(spec, "tensor_meta"), 0);
    uint32_t rank = wf_py_length(size);
    uint32_t mesh_axes = wf_py_length(wf_py_field(spec, "placements"));
    uint64_t shape[WF_MAX_RANK];
    if (rank > WF_MAX_RANK || mesh_axes == 0 || mesh_axes > WF_MAX_MESH_AXES ||
        !wf_py_as_naturals(size, rank, shape))
        return &malformed;
    struct wf_sharding *sharding = wf_model_alloc(
        model, 1, sizeof *sharding + mesh_axes * sizeof *sharding->placements, walk->error);
    if (!sharding)
        return NULL;
    sharding->rank = rank;
    sharding->mesh_axes = mesh_axes;
    sharding->shape = wf_model_copy(model, shape, rank * sizeof *shape, walk->error);
    sharding->why_not = parse_spec(spec, sharding);
    return sharding->shape ? sharding : NULL;
}

bool wf_torch_visit_dtensor(struct wf_walk *walk, struct wf_py call)
{
    static const struct wf_sharding wrapped = {.why_not = "its slices are not plain tensors"};
    struct wf_model *model = walk->file->model;
    struct wf_py local = wf_torch_attribute(call, "_local_tensor");
    if (local.kind == WF_PY_NONE)
        return wf_walk_flaw(walk, WF_TORCH_MALFORMED);
    uint32_t first = model->tensor_count;
    if (!walk->visit(walk, local))
        return false;

    struct wf_torch_view view;
    const char *flaw;
    bool is_plain = wf_torch_parse_view(walk->file, local, &view, &flaw) && !view.array.holds_pairs;
    for (uint32_t i = first; i < model->tensor_count; i++) {
        model->tensors[i]->sharding =
            is_plain ? new_sharding(walk, wf_torch_attribute(call, "_spec")) : &wrapped;
        if (!model->tensors[i]->sharding)
            return false;
    }
    return true;
}
