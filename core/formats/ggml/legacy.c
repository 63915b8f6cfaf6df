/*
 * GGML, GGMF, GGJT and GGLA. The layout of the header depends on the model's family, which these
 * files do not name. So each family is tried, and the file is read as the one that fits best. A
 * trial reads no tensor data, and a wrong one soon meets an impossible value.
 */
#include "core/formats/format.h"

#include "core/base/limits.h"
#include "core/dtypes/dtype.h"
#include "core/formats/ggml/legacy_walk.h"

#include <inttypes.h>
#include <math.h>

#define MAGIC_BYTES 4

#define PROBED_BLOCKS ((size_t)16)
#define MAX_Q4_BLOCK_BYTES 24

static bool recognizes(struct wf_str head)
{
    const struct wf_legacy_container *container;
    for (size_t i = 0; (container = wf_legacy_container_at(i)); i++)
        if (wf_str_starts_with(head, container->magic))
            return true;
    return false;
}

static bool fail_as_cut(const struct wf_source *source, const char *format, struct wf_error *error)
{
    return wf_fail(error,
                   "truncated: the file ends at byte %" PRIu64 ", inside its %s header (or that "
                   "is of no known model family). Is the download complete?",
                   source->bytes, format);
}

static bool find_container(struct wf_legacy_walk *walk, struct wf_error *error)
{
    char head[MAGIC_BYTES + sizeof(uint32_t)];
    size_t head_bytes = (size_t)wf_min(walk->source->bytes, sizeof head);
    if (!wf_source_read(walk->source, 0, head_bytes, head, NULL, error))
        return false;
    struct wf_cursor cursor = wf_cursor_over(head, head_bytes);
    struct wf_str magic = wf_cursor_take(&cursor, MAGIC_BYTES);
    uint32_t version = wf_cursor_u32(&cursor);

    const char *format = "ggml";
    for (size_t i = 0; (walk->container = wf_legacy_container_at(i)); i++) {
        if (!wf_str_is(magic, walk->container->magic))
            continue;
        if (walk->container->version == 0 || walk->container->version == version)
            return true;
        format = walk->container->name;
    }
    if (cursor.overrun)
        return fail_as_cut(walk->source, format, error);
    return wf_fail(error, "%s version %u is not one that is known", format, version);
}

static bool walk_file(struct wf_legacy_walk *walk, struct wf_error *error)
{
    walk->quantization_version = walk->container->quantization_version;
    walk->fit = (struct wf_legacy_fit){.end = WF_LEGACY_WHOLE};
    wf_stream_seek(walk->stream, MAGIC_BYTES + (walk->container->version ? 4 : 0));
    return wf_legacy_walk_fields(walk, error) && wf_legacy_walk_records(walk, error) &&
           wf_stream_check(walk->stream, error);
}

/* A few integers fit any family, so a plausible fit also needs tokens or tensor records. */
static bool is_plausible_fit(const struct wf_legacy_fit *fit)
{
    if (fit->records > 0)
        return fit->has_readable_name || fit->end == WF_LEGACY_WHOLE;
    if (fit->end == WF_LEGACY_UNSIZED)
        return fit->has_typical_name || fit->tokens > 0;
    return fit->end >= WF_LEGACY_CUT && fit->tokens > 0 && !fit->has_odd_heads;
}

/* Returns 0 for an implausible fit. Each criterion outweighs all those below it. */
static uint64_t score(const struct wf_legacy_fit *fit)
{
    uint64_t points = fit->has_readable_name;
    points = points << 4 | fit->end;
    points = points << 32 | fit->records;
    points = points << 1 | fit->has_typical_name;
    points = points << 8 | fit->agreements;
    return is_plausible_fit(fit) ? points : 0;
}

/* Explains an implausible fit. A header with almost nothing after it counts as truncated. */
static enum wf_legacy_end likely_cause(const struct wf_legacy_fit *fit)
{
    if (fit->end <= WF_LEGACY_HEADER_CUT)
        return fit->end;
    return fit->end >= WF_LEGACY_CUT ? WF_LEGACY_HEADER_CUT : WF_LEGACY_MISFIT;
}

static bool fail_for_fit(const struct wf_legacy_walk *walk, enum wf_legacy_end end,
                         struct wf_error *error)
{
    const struct wf_legacy_container *container = walk->container;
    if (end == WF_LEGACY_HEADER_CUT)
        return fail_as_cut(walk->source, container->name, error);
    if (end == WF_LEGACY_OVER_LIMIT)
        return wf_fail(error,
                       "its %s header is of no known model family, or passes the limit of %u "
                       "tokens or 1 GiB",
                       container->name, WF_MAX_KEYS);
    return wf_fail(error, "it has the magic of %s (\"%s\"), but a header of no known model family",
                   container->name, container->magic);
}

static bool find_family(struct wf_legacy_walk *walk, struct wf_error *error)
{
    struct wf_legacy_walk trial = *walk;
    enum wf_legacy_end best_cause = WF_LEGACY_MISFIT;
    for (size_t i = 0; (trial.family = wf_legacy_family_at(i)); i++) {
        if (!(trial.family->group & walk->container->groups))
            continue;
        if (!walk_file(&trial, error))
            return false;
        if (score(&trial.fit) > score(&walk->fit))
            *walk = trial;
        if (likely_cause(&trial.fit) > best_cause)
            best_cause = likely_cause(&trial.fit);
    }
    return walk->family || fail_for_fit(walk, best_cause, error);
}

static bool is_oldest_q4(const struct wf_tensor *tensor)
{
    return strcmp(tensor->dtype_name, "Q4_0_V0") == 0 || strcmp(tensor->dtype_name, "Q4_1_V0") == 0;
}

/* A trained scale or minimum is 0, or lies far inside these bounds. Four bytes of codes seldom do.
 */
static bool are_scales(const uint8_t *first, size_t step_bytes)
{
    for (size_t i = 0; i < PROBED_BLOCKS; i++) {
        float size = fabsf(wf_load_f32(first + i * step_bytes));
        if (size != 0 && !(size > 1e-12F && size < 1e3F))
            return false;
    }
    return true;
}

/*
 * In its first week, llama.cpp stored all the scales of a Q4 row before all its codes. The header
 * does not say so, but the start of the first such row shows it.
 */
static bool withhold_planar_rows(struct wf_model *model, struct wf_error *error)
{
    const struct wf_tensor *probed = NULL;
    for (uint32_t i = 0; i < model->tensor_count && !probed; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (is_oldest_q4(tensor) && !tensor->unreadable && tensor->elements > 0 &&
            tensor->shape[tensor->rank - 1] >= PROBED_BLOCKS * tensor->dtype->block_elements)
            probed = tensor;
    }
    if (!probed)
        return true;
    uint8_t row[PROBED_BLOCKS * MAX_Q4_BLOCK_BYTES];
    size_t block_bytes = probed->dtype->block_bytes;
    if (!wf_source_read(probed->source, probed->offset, PROBED_BLOCKS * block_bytes, row, NULL,
                        error))
        return false;
    if (!are_scales(row, sizeof(float)) || are_scales(row, block_bytes))
        return true;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        model->tensors[i]->has_f32 &= !is_oldest_q4(model->tensors[i]);
    wf_model_warn(model, probed->source->path,
                  "its Q4 tensors have no f32: their rows have all scales first, as in llama.cpp's "
                  "first week, and that layout is not supported");
    return true;
}

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_stream stream;
    wf_stream_over_file(&stream, source, source->bytes);
    struct wf_legacy_walk walk = {.source = source, .stream = &stream};
    if (!find_container(&walk, error) || !find_family(&walk, error))
        return false;

    model->format = walk.container->name;
    model->version = walk.container->version;
    model->architecture = wf_str_of(walk.family->architecture);

    enum wf_legacy_end expected_end = walk.fit.end;
    walk.model = model;
    if (!walk_file(&walk, error))
        return false;
    if (walk.fit.end != expected_end)
        return wf_fail(error, "the file changed while it was being read");
    return wf_model_mark_cut(model, error) &&
           (walk.container->version > 0 || withhold_planar_rows(model, error));
}

const struct wf_format wf_format_legacy = {.title = "ggml", .recognizes = recognizes, .load = load};
