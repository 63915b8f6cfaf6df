/*
 * A row-major range of an array is a few rectangular boxes. Each box is halved until the runs of
 * the file that hold it fit a staging buffer. They are read into that, and their items are then
 * copied to their places.
 */
#include "core/ops/gather.h"

#include "core/base/limits.h"
#include "core/dtypes/transpose.h"

/* Reading past this many unwanted bytes costs about as much as another system call. */
#define MAX_GAP_BYTES (4 * WF_KIB)

/* A stage holds this many runs or more, so that a transposition writes whole cache lines. */
#define MIN_STAGED_RUNS 32

#define CACHE_LINE_BYTES 64

struct side {
    size_t extent;
    uint64_t file_step;
    size_t stage_step;
    size_t out_step;
};

/* Its sides are in the order of their steps in the file, the smallest first. */
struct box {
    const struct wf_decoder *decoder;
    const struct wf_strided *array;
    struct side sides[WF_MAX_RANK];
    uint32_t rank;
    char *stage;
};

/* What one pread fetches: the first `rank` sides of a box, with the gaps between their items. */
struct run {
    uint32_t rank;
    uint64_t bytes;
};

static void add_side(struct box *box, struct side side)
{
    if (side.extent == 1)
        return;
    uint32_t i = box->rank++;
    for (; i > 0 && box->sides[i - 1].file_step > side.file_step; i--)
        box->sides[i] = box->sides[i - 1];
    box->sides[i] = side;
}

static uint64_t reach(const struct side *side)
{
    return (side->extent - 1) * side->file_step;
}

static struct run find_run(const struct box *box)
{
    struct run run = {0, box->array->item_bytes};
    for (; run.rank < box->rank; run.rank++) {
        const struct side *side = &box->sides[run.rank];
        if (side->extent > 1 && side->file_step > run.bytes + MAX_GAP_BYTES)
            break;
        run.bytes += reach(side);
    }
    return run;
}

/* Gives each side its step in the stage. False if the box does not fit there. */
static bool lay_out_stage(struct box *box, struct run run)
{
    if (run.bytes > WF_GATHER_STAGE_BYTES)
        return false;
    /* Runs that are a power of two apart would compete for the same lines of the CPU's cache. */
    uint64_t bytes =
        run.bytes % (4 * (size_t)CACHE_LINE_BYTES) ? run.bytes : run.bytes + CACHE_LINE_BYTES;
    for (uint32_t i = 0; i < box->rank; i++) {
        struct side *side = &box->sides[i];
        side->stage_step = (size_t)(i < run.rank ? side->file_step : bytes);
        if (i >= run.rank && !wf_multiply(bytes, side->extent, &bytes))
            return false;
    }
    return bytes <= WF_GATHER_STAGE_BYTES;
}

/* If the runs are long, halving shortens them. Otherwise it splits the output's slowest axis. */
static struct side *side_to_halve(struct box *box, struct run run)
{
    struct side *best = NULL;
    if (wf_strided_seek_bytes(box->array) > 0) { /* Deflated data is read in its own order. */
        for (best = &box->sides[box->rank - 1]; best->extent == 1;)
            best--;
        return best;
    }
    if (run.bytes <= WF_GATHER_STAGE_BYTES / MIN_STAGED_RUNS)
        for (struct side *side = box->sides + run.rank; side < box->sides + box->rank; side++)
            if (side->extent > 1 && (!best || side->out_step > best->out_step))
                best = side;
    if (best)
        return best;
    best = box->sides;
    for (struct side *side = box->sides; side < box->sides + run.rank; side++)
        if (reach(side) > reach(best))
            best = side;
    return best;
}

static bool stage_runs(const struct box *box, struct run run, uint32_t rank, uint64_t offset,
                       char *stage, struct wf_error *error)
{
    if (rank == run.rank)
        return wf_input_read_raw(box->decoder, box->array->input, offset, (size_t)run.bytes, stage,
                                 error);
    const struct side *side = &box->sides[rank - 1];
    for (size_t i = 0; i < side->extent; i++)
        if (!stage_runs(box, run, rank - 1, offset + i * side->file_step,
                        stage + i * side->stage_step, error))
            return false;
    return true;
}

static inline void copy_items(struct side side, size_t item_bytes, const char *stage, char *out)
{
    for (size_t i = 0; i < side.extent; i++)
        memcpy(out + i * side.out_step, stage + i * side.stage_step, item_bytes);
}

/* A constant size turns each memcpy into one load and one store. */
static void copy_line(struct side side, size_t item_bytes, const char *stage, char *out)
{
    if (side.stage_step == item_bytes && side.out_step == item_bytes)
        memcpy(out, stage, side.extent * item_bytes);
    else if (item_bytes == 1)
        copy_items(side, 1, stage, out);
    else if (item_bytes == 2)
        copy_items(side, 2, stage, out);
    else if (item_bytes == 4)
        copy_items(side, 4, stage, out);
    else if (item_bytes == 8)
        copy_items(side, 8, stage, out);
    else
        copy_items(side, item_bytes, stage, out);
}

/* A transposition is copied in squares with vector instructions, and its edges item by item. */
static void copy_plane(struct side line, struct side lines, size_t item_bytes, const char *stage,
                       char *out)
{
    struct wf_transposition job = {item_bytes, line.extent, lines.extent, line.stage_step,
                                   lines.out_step};
    bool is_transposed = lines.stage_step == item_bytes && line.out_step == item_bytes;
    size_t square = is_transposed ? wf_transpose_squares(&job, stage, out) : 0;
    size_t begun_lines = square ? lines.extent - lines.extent % square : 0;
    size_t done = square ? line.extent - line.extent % square : 0;

    struct side rest = line;
    rest.extent -= done;
    for (size_t i = 0; rest.extent > 0 && i < begun_lines; i++)
        copy_line(rest, item_bytes, stage + i * lines.stage_step + done * line.stage_step,
                  out + i * lines.out_step + done * line.out_step);
    for (size_t i = begun_lines; i < lines.extent; i++)
        copy_line(line, item_bytes, stage + i * lines.stage_step, out + i * lines.out_step);
}

static void copy_sides(const struct side *sides, uint32_t rank, size_t item_bytes,
                       const char *stage, char *out)
{
    if (rank <= 2) {
        copy_plane(sides[0], sides[1], item_bytes, stage, out);
        return;
    }
    const struct side *side = &sides[rank - 1];
    for (size_t i = 0; i < side->extent; i++)
        copy_sides(sides, rank - 1, item_bytes, stage + i * side->stage_step,
                   out + i * side->out_step);
}

/* Copies in the order of the output, since scattered writes cost more than scattered reads. */
static void unstage(const struct box *box, char *out)
{
    struct side sides[WF_MAX_RANK] = {{.extent = 1}, {.extent = 1}};
    uint32_t rank = 0;
    for (const struct side *side = box->sides; side < box->sides + box->rank; side++) {
        if (side->extent == 1)
            continue;
        uint32_t i = rank++;
        for (; i > 0 && sides[i - 1].out_step > side->out_step; i--)
            sides[i] = sides[i - 1];
        sides[i] = *side;
    }
    copy_sides(sides, rank, box->array->item_bytes, box->stage, out);
}

static bool gather_box(struct box *box, uint64_t offset, char *out, struct wf_error *error)
{
    struct run run = find_run(box);
    if (lay_out_stage(box, run)) {
        if (!stage_runs(box, run, box->rank, offset, box->stage, error))
            return false;
        unstage(box, out);
        return true;
    }

    struct side *side = side_to_halve(box, run);
    size_t extent = side->extent;
    size_t half = extent / 2;
    side->extent = half;
    bool ok = gather_box(box, offset, out, error);
    side->extent = extent - half;
    ok = ok && gather_box(box, offset + half * side->file_step, out + half * side->out_step, error);
    side->extent = extent;
    return ok;
}

static uint64_t offset_of_item(const struct wf_strided *array, uint64_t item)
{
    uint64_t offset = 0;
    for (uint32_t i = array->rank; i-- > 0; item /= array->axes[i].extent)
        offset += item % array->axes[i].extent * array->axes[i].step_bytes;
    return offset;
}

/* Shapes the largest box that starts at item `first` and stays within `count`. Returns its size. */
static size_t shape_box(struct box *box, uint64_t first, size_t count)
{
    const struct wf_strided *array = box->array;
    size_t items = 1;
    box->rank = 0;
    for (uint32_t i = array->rank; i-- > 0; first /= array->axes[i].extent) {
        const struct wf_axis *axis = &array->axes[i];
        size_t extent = (size_t)wf_min(axis->extent - first % axis->extent, count / items);
        add_side(box, (struct side){.extent = extent,
                                    .file_step = axis->step_bytes,
                                    .out_step = items * array->item_bytes});
        items *= extent;
        if (extent < axis->extent)
            break;
    }
    return items;
}

/* Runs that lie less than this apart come in the same requests anyway. */
#define MAX_REMOTE_GAP_BYTES (128 * WF_KIB)

static void expect_box(const struct box *box, uint32_t rank, uint64_t offset)
{
    const struct side *last = rank > 0 ? &box->sides[rank - 1] : NULL;
    uint64_t bytes = box->array->item_bytes;
    for (uint32_t i = 0; i < rank; i++)
        bytes += reach(&box->sides[i]);
    if (!last || last->file_step <= bytes - reach(last) + MAX_REMOTE_GAP_BYTES)
        wf_input_expect(box->array->input, offset, bytes);
    else
        for (size_t i = 0; i < last->extent; i++)
            expect_box(box, rank - 1, offset + i * last->file_step);
}

bool wf_gather(const struct wf_decoder *decoder, const struct wf_strided *array, uint64_t first,
               size_t count, void *out, struct wf_error *error)
{
    /* The input is read all over, whatever part of the output is wanted. */
    struct wf_decoder scattered = *decoder;
    scattered.scan = NULL;
    struct box box = {.decoder = &scattered,
                      .array = array,
                      .stage = wf_cache_lend(decoder->cache, WF_GATHER_STAGE_BYTES)};
    bool ok = box.stage || wf_fail_memory(error);
    for (size_t done = 0; ok && done < count;) {
        size_t items = shape_box(&box, first + done, count - done);
        uint64_t offset = offset_of_item(array, first + done);
        expect_box(&box, box.rank, offset);
        ok = gather_box(&box, offset, (char *)out + done * array->item_bytes, error);
        done += items;
    }
    if (box.stage)
        wf_cache_put_spent(decoder->cache, box.stage);
    return ok;
}
