#include "core/assemble/dtensors.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/model/sharding.h"
#include "core/ops/boxes.h"
#include "core/ops/sample.h"

#include <inttypes.h>
#include <stdlib.h>

#define OTHER_RUN "is the file from another run?"
#define SINGLE "-o single shows one file"

/* Only a strided shard that no later axis of the mesh undoes lies in several pieces. */
#define MAX_PIECES 262144U

struct joiner {
    struct wf_model *model;
    struct wf_error *error;
    uint32_t ranks;
    uint32_t names;
    uint32_t pieces;
    struct wf_name_list unequal; /* plain tensors whose copies differ */

    /* These are for the current tensor. */
    uint32_t index;
    uint64_t mesh[WF_MAX_MESH_AXES];
    const struct wf_tensor **shares; /* the slice that was taken for each, or NULL */
    struct wf_buffer tiles;
    struct wf_arena offsets;
};

static struct wf_tensor *slice_of(const struct joiner *joiner, uint32_t rank)
{
    return joiner->model->tensors[(size_t)rank * joiner->names + joiner->index];
}

static bool refuse(const struct joiner *joiner, uint32_t rank, const char *why)
{
    return wf_fail(joiner->error, "%s: tensor %s: %s", joiner->model->sources[rank]->path,
                   WF_ESCAPED(slice_of(joiner, rank)->name.stored), why);
}

struct range {
    uint64_t first;
    uint64_t count;
};

/* As torch.chunk cuts: each rank gets the quotient rounded up, until nothing is left. */
static struct range chunk_of(uint64_t extent, uint64_t ranks, uint64_t coordinate)
{
    uint64_t size = wf_divide_up(extent, ranks);
    uint64_t first = wf_min(size * coordinate, extent);
    return (struct range){first, wf_min(size, extent - first)};
}

/* What one placement leaves a rank of an axis: a share of each whole part, and one of the rest. */
struct cut {
    uint64_t part;
    uint64_t whole_parts;
    struct range share;
    struct range rest;
};

/* Sets the cuts of one axis in their order, and returns the extent that the rank is left with. */
static uint64_t find_cuts(const struct joiner *joiner, const struct wf_sharding *sharding,
                          uint32_t axis, struct cut *cuts, uint32_t *count)
{
    uint64_t extent = sharding->shape[axis];
    *count = 0;
    for (uint32_t i = 0; i < sharding->mesh_axes && extent > 0; i++) {
        const struct wf_placement *placement = &sharding->placements[i];
        if (placement->split_factor == 0 || placement->axis != axis)
            continue;
        uint64_t part = wf_divide_up(extent, placement->split_factor);
        struct cut cut = {part, extent / part,
                          chunk_of(part, joiner->mesh[i], placement->coordinate),
                          chunk_of(extent % part, joiner->mesh[i], placement->coordinate)};
        extent = cut.whole_parts * cut.share.count + cut.rest.count;
        cuts[(*count)++] = cut;
    }
    return extent;
}

/* Where an index of the slice lies in the whole tensor, and how many follow it without a break. */
static struct range undo_cuts(const struct cut *cuts, uint32_t count, uint64_t index)
{
    struct range run = {index, UINT64_MAX};
    for (const struct cut *cut = cuts + count; cut-- > cuts;) {
        bool is_in_rest = run.first >= cut->whole_parts * cut->share.count;
        uint64_t part = is_in_rest ? cut->whole_parts : run.first / cut->share.count;
        uint64_t within = run.first - part * cut->share.count;
        struct range share = is_in_rest ? cut->rest : cut->share;
        run = (struct range){part * cut->part + share.first + within,
                             wf_min(run.count, share.count - within)};
    }
    return run;
}

static const struct wf_tensor *take_piece(struct joiner *joiner, const struct wf_tensor *values,
                                          uint32_t axis, struct range range)
{
    if (range.count == values->shape[axis])
        return values;
    if (joiner->pieces++ == MAX_PIECES) {
        wf_error_set(joiner->error, "%s: strided shards lie in more pieces than the limit of %u",
                     wf_tensor_path(values), MAX_PIECES);
        return NULL;
    }
    uint64_t shape[WF_MAX_RANK];
    uint64_t rows = 1;
    memcpy(shape, values->shape, values->rank * sizeof *shape);
    for (uint32_t i = 0; i < axis; i++)
        rows *= shape[i];
    uint64_t inner = values->elements / rows / shape[axis];
    shape[axis] = range.count;
    return wf_slice(joiner->model, values, rows, range.first * inner, range.count * inner, shape,
                    values->rank, joiner->error);
}

/* Adds a part of a slice, whose `offsets` are known for the axes before `axis`. */
static bool add_tiles(struct joiner *joiner, const struct wf_sharding *sharding,
                      const struct wf_tensor *values, uint32_t axis, uint64_t *offsets)
{
    if (axis == values->rank || values->elements == 0) {
        struct wf_tile tile = {
            values, wf_arena_copy(&joiner->offsets, offsets, values->rank * sizeof *offsets)};
        wf_buffer_add(&joiner->tiles, &tile, sizeof tile);
        return (tile.offsets && !joiner->tiles.failed) || wf_fail_memory(joiner->error);
    }
    struct cut cuts[WF_MAX_MESH_AXES];
    uint32_t count;
    uint64_t extent = find_cuts(joiner, sharding, axis, cuts, &count);
    for (struct range local = {0}; local.first < extent; local.first += local.count) {
        struct range run = undo_cuts(cuts, count, local.first);
        offsets[axis] = run.first;
        local.count = wf_min(run.count, extent - local.first);
        const struct wf_tensor *piece = take_piece(joiner, values, axis, local);
        if (!piece || !add_tiles(joiner, sharding, piece, axis + 1, offsets))
            return false;
    }
    return true;
}

/* Releases of torch differ in the shape that they give an empty slice. */
static bool has_its_shape(const struct joiner *joiner, const struct wf_tensor *slice)
{
    const struct wf_sharding *sharding = slice->sharding;
    bool is_equal = slice->rank == sharding->rank;
    for (uint32_t axis = 0; axis < sharding->rank; axis++) {
        struct cut cuts[WF_MAX_MESH_AXES];
        uint64_t extent = find_cuts(joiner, sharding, axis, cuts, &(uint32_t){0});
        if (extent == 0)
            return slice->elements == 0;
        is_equal = is_equal && slice->shape[axis] == extent;
    }
    return is_equal;
}

static bool are_cut_alike(const struct wf_sharding *a, const struct wf_sharding *b)
{
    bool are_alike = a->rank == b->rank && a->mesh_axes == b->mesh_axes &&
                     memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
    for (uint32_t i = 0; are_alike && i < a->mesh_axes; i++)
        are_alike = a->placements[i].axis == b->placements[i].axis &&
                    a->placements[i].split_factor == b->placements[i].split_factor;
    return are_alike;
}

/* Every rank is here, so the greatest coordinates give the size of the mesh. */
static bool measure_mesh(struct joiner *joiner)
{
    memset(joiner->mesh, 0, sizeof joiner->mesh);
    for (uint32_t rank = 0; rank < joiner->ranks; rank++) {
        const struct wf_sharding *sharding = slice_of(joiner, rank)->sharding;
        if (sharding && sharding->why_not)
            return refuse(joiner, rank, sharding->why_not);
        if (!sharding || !are_cut_alike(sharding, slice_of(joiner, 0)->sharding))
            return refuse(joiner, rank,
                          "it has another shape or placement than on rank 0; " OTHER_RUN);
        if (sharding->saved_by >= 0 && sharding->saved_by != rank)
            return wf_fail(joiner->error,
                           "%s: rank %" PRId64 " saved this file, so rank %u is missing",
                           joiner->model->sources[rank]->path, sharding->saved_by, rank);
        uint64_t places = 1;
        for (uint32_t i = 0; i < sharding->mesh_axes; i++) {
            joiner->mesh[i] = wf_max(joiner->mesh[i], sharding->placements[i].coordinate + 1);
            if (!wf_multiply(places, joiner->mesh[i], &places) || places > joiner->ranks)
                return refuse(joiner, rank,
                              "its mesh has more ranks than there are files; " OTHER_RUN);
        }
    }
    return true;
}

/* A number below that of the ranks, which only replicas have in common. */
static size_t share_of(const struct joiner *joiner, const struct wf_sharding *sharding)
{
    size_t share = 0;
    for (uint32_t i = 0; i < sharding->mesh_axes; i++)
        if (sharding->placements[i].split_factor > 0)
            share = share * joiner->mesh[i] + sharding->placements[i].coordinate;
    return share;
}

/* A plain tensor is a copy on each rank, and so is a DTensor on each of several small meshes. */
static bool compare_copies(const struct joiner *joiner, const struct wf_tensor *a,
                           const struct wf_tensor *b, bool *are_equal)
{
    *are_equal = true;
    return a == b || !a->has_f32 || a->unreadable || b->unreadable ||
           wf_tensors_look_equal(a, b, are_equal, joiner->error);
}

/* Replicas within the mesh are declared. Of ranks beyond it, nothing says that they are copies. */
static bool check_replica(const struct joiner *joiner, uint32_t rank, const struct wf_tensor *taken)
{
    uint64_t places = 1;
    for (uint32_t i = 0; i < taken->sharding->mesh_axes; i++)
        places *= joiner->mesh[i];
    if (places == joiner->ranks || rank != joiner->ranks - 1)
        return true;
    bool are_equal;
    return compare_copies(joiner, taken, slice_of(joiner, rank), &are_equal) &&
           (are_equal || refuse(joiner, rank,
                                "its slices overlap: an earlier rank holds the same part with "
                                "other values, as a pipeline stage or another run would"));
}

static bool collect_tiles(struct joiner *joiner)
{
    joiner->tiles.bytes = 0;
    memset(joiner->shares, 0, joiner->ranks * sizeof *joiner->shares);
    for (uint32_t rank = 0; rank < joiner->ranks; rank++) {
        const struct wf_tensor *slice = slice_of(joiner, rank);
        const struct wf_sharding *sharding = slice->sharding;
        if (!sharding->is_in_mesh)
            continue;
        if (!has_its_shape(joiner, slice))
            return refuse(joiner, rank,
                          "its slice has not the shape that this rank gets; " OTHER_RUN);
        if (slice->rank != sharding->rank) /* It is empty. */
            continue;
        const struct wf_tensor **share = &joiner->shares[share_of(joiner, sharding)];
        if (!(*share ? check_replica(joiner, rank, *share)
                     : add_tiles(joiner, sharding, slice, 0, (uint64_t[WF_MAX_RANK]){0})))
            return false;
        *share = *share ? *share : slice;
    }
    return joiner->tiles.bytes > 0 || refuse(joiner, 0, "no rank holds a slice of it");
}

static struct wf_tensor *join_slices(struct joiner *joiner)
{
    if (!measure_mesh(joiner) || !collect_tiles(joiner))
        return NULL;
    const struct wf_sharding *sharding = slice_of(joiner, 0)->sharding;
    struct wf_tiling tiling = {sharding->shape, sharding->rank, (const void *)joiner->tiles.data,
                               joiner->tiles.bytes / sizeof(struct wf_tile)};
    struct wf_tensor *whole = wf_join(joiner->model, &tiling, joiner->error);
    if (!whole)
        wf_error_prefix(joiner->error, "%s", joiner->model->sources[0]->path);
    wf_arena_free(&joiner->offsets);
    return whole;
}

/* A sample of the last rank's values shows if they are no copy. */
static struct wf_tensor *take_copy(struct joiner *joiner)
{
    struct wf_tensor *first = slice_of(joiner, 0);
    const struct wf_tensor *other = first;
    for (uint32_t rank = 1; rank < joiner->ranks; rank++) {
        other = slice_of(joiner, rank);
        if (other->sharding || other->rank != first->rank ||
            strcmp(other->dtype_name, first->dtype_name) != 0 ||
            memcmp(other->shape, first->shape, first->rank * sizeof *first->shape) != 0) {
            (void)refuse(joiner, rank,
                         "it is no copy of rank 0's, which is not a DTensor; " OTHER_RUN);
            return NULL;
        }
    }
    bool are_equal;
    if (!compare_copies(joiner, first, other, &are_equal))
        return NULL;
    if (!are_equal)
        wf_name_list_add(&joiner->unequal, WF_ESCAPED(first->name.stored));
    return first;
}

/* Beside DTensors, copies that differ are buffers. With none, they are slices cut by hand. */
static bool judge_copies(const struct joiner *joiner, bool has_dtensors)
{
    const char *path = joiner->model->sources[0]->path;
    if (joiner->unequal.count > 0 && has_dtensors)
        wf_model_warn(joiner->model, path, "the ranks' copies differ, and rank 0's are shown: %s",
                      joiner->unequal.text);
    return joiner->unequal.count == 0 || has_dtensors ||
           wf_fail(joiner->error,
                   "%s: the ranks hold different values but no DTensors, so nothing tells how to "
                   "join them; " SINGLE ". These differ: %s",
                   path, joiner->unequal.text);
}

bool wf_dtensors_join(struct wf_model *model, struct wf_error *error)
{
    struct joiner joiner = {model, error, model->source_count,
                            model->tensor_count / model->source_count,
                            .shares = wf_alloc(model->source_count * sizeof *joiner.shares, error)};
    bool ok = joiner.shares != NULL;
    bool has_dtensors = false;
    for (; ok && joiner.index < joiner.names; joiner.index++) {
        bool is_dtensor = slice_of(&joiner, 0)->sharding != NULL;
        has_dtensors |= is_dtensor;
        model->tensors[joiner.index] = is_dtensor ? join_slices(&joiner) : take_copy(&joiner);
        ok = model->tensors[joiner.index] != NULL;
    }
    model->tensor_count = ok ? joiner.names : 0;
    free(joiner.shares);
    wf_buffer_free(&joiner.tiles);
    wf_arena_free(&joiner.offsets);
    return ok && judge_copies(&joiner, has_dtensors);
}

void wf_dtensors_warn(struct wf_model *model)
{
    const struct wf_tensor *first = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (!tensor->sharding)
            continue;
        first = count++ == 0 ? tensor : first;
        wf_warnings_add_obstacle(&model->warnings, WF_PARTIAL, tensor->name.stored,
                                 WF_PARTIAL_SLICES);
    }
    char others[32] = "";
    if (count > 1)
        (void)wf_snprintf(others, sizeof others, " (and %u more)", count - 1);
    if (first)
        wf_model_warn(
            model, wf_tensor_path(first),
            "only one rank's slice is in this file, and is shown for %s%s: it is a DTensor",
            WF_ESCAPED(first->name.stored), others);
}
