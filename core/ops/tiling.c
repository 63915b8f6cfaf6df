/*
 * Comparing each tile with each other one would take quadratic time, so tilings are compared by a
 * fingerprint. Each position on each axis gets a random number. The *volume* of a box is the
 * product, over the axes, of the difference between the numbers at its two ends. Such volumes add
 * up as real ones do, so those of an exact tiling sum to that of the whole.
 *
 * For any other tiling, the difference is a polynomial in the random numbers that is not zero and
 * has a degree of at most 32. So it passes with a chance of 32 in 2^61 (Schwartz and Zippel).
 */
#include "core/ops/tiling.h"

#include "core/base/limits.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <xxhash.h>

#define PRIME ((UINT64_C(1) << 61) - 1)

/* The part of the tensor that is looked at. */
struct region {
    const struct wf_tiling *tiling;
    uint64_t seed; /* which the author of a model cannot know */
    uint64_t from[WF_MAX_RANK];
    uint64_t to[WF_MAX_RANK];
};

struct numbers {
    char text[WF_MESSAGE_BYTES / 4];
};

static struct numbers spell(const uint64_t *numbers, uint32_t count)
{
    struct numbers spelled = {""};
    for (size_t i = 0, bytes = 0; i < count && bytes < sizeof spelled.text; i++)
        bytes += (size_t)wf_snprintf(spelled.text + bytes, sizeof spelled.text - bytes,
                                     "%s%" PRIu64, i > 0 ? ", " : "", numbers[i]);
    return spelled;
}

static const char *file_of(const struct wf_tile *tile)
{
    const char *path = wf_tensor_path(tile->values);
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static uint64_t multiply(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return ((uint64_t)(product & PRIME) + (uint64_t)(product >> 61)) % PRIME;
}

static uint64_t number_at(const struct region *region, uint32_t axis, uint64_t position)
{
    return XXH3_64bits_withSeed((uint64_t[]){axis, position}, 2 * sizeof position, region->seed) %
           PRIME;
}

/* Of the part of a box that lies in the region. */
static uint64_t volume_of(const struct region *region, const uint64_t *offsets,
                          const uint64_t *extents)
{
    uint64_t volume = 1;
    for (uint32_t i = 0; i < region->tiling->rank; i++) {
        uint64_t from = wf_max(offsets[i], region->from[i]);
        uint64_t to = wf_min(offsets[i] + extents[i], region->to[i]);
        if (from >= to)
            return 0;
        volume = multiply(volume, PRIME + number_at(region, i, to) - number_at(region, i, from));
    }
    return volume;
}

static bool is_tiled(const struct region *region)
{
    static const uint64_t origin[WF_MAX_RANK];
    const struct wf_tiling *tiling = region->tiling;
    uint64_t sum = 0;
    for (const struct wf_tile *tile = tiling->tiles; tile < tiling->tiles + tiling->count; tile++)
        sum = (sum + volume_of(region, tile->offsets, tile->values->shape)) % PRIME;
    return sum == volume_of(region, origin, tiling->shape);
}

/* Halves a region that is not tiled, down to its first element that is at fault. */
static void narrow(struct region *region)
{
    for (uint32_t i = 0; i < region->tiling->rank; i++) {
        while (region->to[i] - region->from[i] > 1) {
            uint64_t end = region->to[i];
            region->to[i] = region->from[i] + (end - region->from[i]) / 2;
            if (is_tiled(region)) {
                region->from[i] = region->to[i];
                region->to[i] = end;
            }
        }
    }
}

static bool fail_at_element(const struct region *region, struct wf_error *error)
{
    const struct wf_tiling *tiling = region->tiling;
    struct wf_str name = tiling->tiles[0].values->name.stored;
    struct numbers element = spell(region->from, tiling->rank);
    const struct wf_tile *holder = NULL;
    for (const struct wf_tile *tile = tiling->tiles; tile < tiling->tiles + tiling->count; tile++) {
        if (volume_of(region, tile->offsets, tile->values->shape) == 0)
            continue;
        if (holder)
            return wf_fail(error, "the slices of tensor %s overlap: %s and %s hold element [%s]",
                           WF_ESCAPED(name), file_of(holder), file_of(tile), element.text);
        holder = tile;
    }
    return wf_fail(error, "the slices of tensor %s leave a gap: none holds element [%s] of [%s]",
                   WF_ESCAPED(name), element.text, spell(tiling->shape, tiling->rank).text);
}

static bool check_tile(const struct wf_tiling *tiling, const struct wf_tile *tile,
                       struct wf_error *error)
{
    const struct wf_tensor *values = tile->values;
    const struct wf_tensor *first = tiling->tiles[0].values;
    if (strcmp(values->dtype_name, first->dtype_name) != 0)
        return wf_fail(error, "tensor %s is %s in %s, and %s in %s; is one from another run?",
                       WF_ESCAPED(first->name.stored), first->dtype_name, file_of(tiling->tiles),
                       values->dtype_name, file_of(tile));
    bool fits = values->rank == tiling->rank;
    for (uint32_t i = 0; fits && values->elements > 0 && i < tiling->rank; i++)
        fits = tile->offsets[i] <= tiling->shape[i] &&
               values->shape[i] <= tiling->shape[i] - tile->offsets[i];
    return fits || wf_fail(error,
                           "tensor %s has the shape [%s], and %s holds a slice of [%s] at [%s]; "
                           "is that from another run?",
                           WF_ESCAPED(first->name.stored), spell(tiling->shape, tiling->rank).text,
                           file_of(tile), spell(values->shape, values->rank).text,
                           spell(tile->offsets, values->rank).text);
}

static bool check_size(const struct wf_tiling *tiling, struct wf_error *error)
{
    uint64_t elements = 1;
    for (uint32_t i = 0; i < tiling->rank; i++)
        if (!wf_multiply(elements, wf_max(tiling->shape[i], 1), &elements) ||
            elements > WF_MAX_ELEMENTS)
            return wf_fail(error, "tensor %s has more elements than the limit of 2^58",
                           WF_ESCAPED(tiling->tiles[0].values->name.stored));
    return true;
}

bool wf_tiling_check(const struct wf_tiling *tiling, struct wf_error *error)
{
    if (!check_size(tiling, error))
        return false;
    for (size_t i = 0; i < tiling->count; i++)
        if (!check_tile(tiling, &tiling->tiles[i], error))
            return false;
    struct region region = {tiling, .seed = wf_scramble(wf_now()) ^ (uintptr_t)tiling};
    for (uint32_t i = 0; i < tiling->rank; i++)
        region.to[i] = tiling->shape[i];
    if (is_tiled(&region))
        return true;
    narrow(&region);
    return fail_at_element(&region, error);
}
