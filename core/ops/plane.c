#include "core/ops/plane.h"

#include "core/ops/strided.h"

#include <inttypes.h>

#define WORD_BYTES 4

struct wf_extents wf_extents_of(const struct wf_tensor *tensor)
{
    uint64_t rows = tensor->rank >= 2 ? tensor->shape[tensor->rank - 2] : 1;
    uint64_t columns = tensor->rank >= 1 ? tensor->shape[tensor->rank - 1] : 1;
    uint64_t matrices = tensor->elements ? tensor->elements / rows / columns : 0;
    return (struct wf_extents){matrices, rows, columns};
}

/* How many elements of `element_bytes` it takes to hold the first `count` codes of a run. */
static uint64_t run_length(const struct wf_code_format *format, uint64_t count,
                           uint64_t element_bytes)
{
    uint64_t end = wf_code_bit(format, count - 1) + format->bits;
    if (format->order == WF_ORDER_AWQ)
        end = wf_divide_up(count, 8) * 32;
    else if (format->order == WF_ORDER_SPAN_8)
        end = wf_divide_up(count, 16) * 64;
    return wf_divide_up(end, 8 * element_bytes);
}

/* The extents of the plane's tensor, as if it were not transposed. */
static struct wf_extents packed_extents(const struct wf_plane *plane, struct wf_extents extents)
{
    if (plane->storage == WF_PLANE_ROWS)
        extents.columns =
            run_length(&plane->format, extents.columns, plane->tensor->dtype->block_bytes);
    else if (plane->storage == WF_PLANE_COLUMNS)
        extents.rows = run_length(&plane->format, extents.rows, WORD_BYTES);
    return extents;
}

static struct wf_extents stored_extents(const struct wf_plane *plane, struct wf_extents extents)
{
    struct wf_extents packed = packed_extents(plane, extents);
    return plane->transposed ? (struct wf_extents){packed.matrices, packed.columns, packed.rows}
                             : packed;
}

static uint32_t field_word_bytes(const struct wf_plane *plane)
{
    return 8 % plane->format.bits == 0 ? 1 : WORD_BYTES;
}

static uint32_t fields_in_word(const struct wf_plane *plane)
{
    return 8 * field_word_bytes(plane) / plane->format.bits;
}

bool wf_plane_fits(const struct wf_plane *plane, struct wf_extents extents)
{
    if (!plane->tensor)
        return true;
    if (plane->storage == WF_PLANE_FIELDS)
        return plane->tensor->raw_bytes / field_word_bytes(plane) >=
               wf_divide_up(extents.matrices * extents.rows * extents.columns,
                            fields_in_word(plane));
    if (plane->storage == WF_PLANE_COLUMNS && plane->tensor->dtype->block_bytes != WORD_BYTES)
        return false;
    struct wf_extents wanted = stored_extents(plane, extents);
    struct wf_extents found = wf_extents_of(plane->tensor);
    uint64_t elements = wanted.matrices * wanted.rows * wanted.columns;
    if (plane->tensor->elements != elements)
        return false;
    if (plane->tensor->rank < 2)
        return elements == wf_max(wanted.matrices, wf_max(wanted.rows, wanted.columns));
    /* A single run of codes may be stored as a column. */
    if (plane->storage == WF_PLANE_ROWS && elements == wanted.columns && elements == found.rows)
        return true;
    /* One tall matrix may be stored as a stack. */
    return found.columns == wanted.columns && (found.rows == wanted.rows || wanted.matrices == 1);
}

static bool undo_transposition(struct wf_plane *plane, struct wf_model *model,
                               struct wf_error *error)
{
    struct wf_extents stored = stored_extents(plane, plane->extents);
    const uint64_t shape[] = {stored.matrices, stored.rows, stored.columns};
    const struct wf_tensor *matrices = wf_model_new_view(model, plane->tensor, shape, 3, error);
    plane->tensor = matrices ? wf_transpose(model, matrices, error) : NULL;
    return plane->tensor != NULL;
}

bool wf_plane_fit(struct wf_plane *plane, struct wf_extents extents, struct wf_model *model,
                  struct wf_error *error)
{
    if (!wf_plane_fits(plane, extents)) {
        struct wf_extents wanted = stored_extents(plane, extents);
        struct wf_extents found = wf_extents_of(plane->tensor);
        return wf_fail(error,
                       "%s does not fit: expected %" PRIu64 " x %" PRIu64 ", found %" PRIu64
                       " x %" PRIu64 " of %s",
                       WF_ESCAPED(plane->tensor->name.stored), wanted.matrices * wanted.rows,
                       wanted.columns, found.matrices * found.rows, found.columns,
                       plane->tensor->dtype_name);
    }
    plane->extents = extents;
    return !plane->transposed || undo_transposition(plane, model, error);
}

/* One call of wf_plane_read. */
struct reading {
    const struct wf_decoder *decoder;
    const struct wf_plane *plane;
    struct wf_window window;
    struct wf_buffer *stage;
    struct wf_error *error;
};

/* Reads `count` numbers of a plane that is one run, from number `first` on. */
typedef bool run_reader(const struct reading *reading, uint64_t first, size_t count, float *out);

static bool read_runs(const struct reading *reading, run_reader *read, float *out)
{
    struct wf_window window = reading->window;
    struct wf_extents extents = reading->plane->extents;
    uint64_t first = (window.matrix * extents.rows + window.row) * extents.columns + window.column;
    size_t rows_at_once = window.columns == extents.columns ? window.rows : 1;
    for (size_t row = 0; row < window.rows; row += rows_at_once)
        if (!read(reading, first + row * extents.columns, rows_at_once * window.columns,
                  out + row * window.columns))
            return false;
    return true;
}

static bool read_plain(const struct reading *reading, uint64_t first, size_t count, float *out)
{
    return wf_input_read_f32(reading->decoder, reading->plane->tensor, first, count, out,
                             reading->error);
}

/* Stages a window of the packed tensor, whose columns are bytes. Returns NULL on failure. */
static const uint8_t *stage_bytes(const struct reading *reading, struct wf_window bytes)
{
    const struct wf_plane *plane = reading->plane;
    struct wf_extents packed = packed_extents(plane, plane->extents);
    uint64_t row_bytes = packed.columns * plane->tensor->dtype->block_bytes;
    uint64_t offset = (bytes.matrix * packed.rows + bytes.row) * row_bytes + bytes.column;

    reading->stage->bytes = 0;
    size_t total = bytes.rows * bytes.columns;
    uint8_t *staged = wf_buffer_extend(reading->stage, total + WF_CODE_SLACK_BYTES);
    if (!staged) {
        wf_error_set_memory(reading->error);
        return NULL;
    }
    memset(staged + total, 0, WF_CODE_SLACK_BYTES);

    size_t rows_at_once = bytes.columns == row_bytes ? bytes.rows : 1;
    for (size_t row = 0; row < bytes.rows; row += rows_at_once)
        if (!wf_input_read_raw(reading->decoder, plane->tensor, offset + row * row_bytes,
                               rows_at_once * bytes.columns, staged + row * bytes.columns,
                               reading->error))
            return NULL;
    return staged;
}

static bool read_rows(const struct reading *reading, float *out)
{
    const struct wf_plane *plane = reading->plane;
    struct wf_code_format format = plane->format;
    float levels[1 << 8];
    if (plane->level_tensor) {
        format.levels = levels;
        if (!wf_input_read_f32(reading->decoder, plane->level_tensor, 0, 1U << format.bits, levels,
                               reading->error))
            return false;
    }

    struct wf_window window = reading->window;
    struct wf_window bytes = window;
    uint32_t element_bytes = plane->tensor->dtype->block_bytes;
    size_t skip = (size_t)(window.column % wf_code_period(&format));
    uint64_t end = run_length(&format, window.column + window.columns, element_bytes);
    bytes.column = wf_code_bit(&format, window.column - skip) / 8;
    bytes.columns = (size_t)(end * element_bytes - bytes.column);
    const uint8_t *run = stage_bytes(reading, bytes);
    if (!run)
        return false;

    enum wf_simd simd = reading->decoder->simd;
    for (size_t row = 0; row < window.rows; row++, run += bytes.columns, out += window.columns) {
        if (plane->byte_type)
            wf_dtype_kernel(plane->byte_type, simd)(run + skip, out, window.columns);
        else
            wf_code_kernels(simd)->unpack_run(&format, run, skip, window.columns, out);
    }
    return true;
}

/*
 * GPTQ v1 stores each zero point less 1. If the width divides 32, its writer subtracts from a whole
 * word at once, so a code of 0 borrows from the next. Adding to the whole word undoes that too.
 */
static uint64_t ones_to_add(uint32_t bits, uint32_t shift)
{
    return 32 % bits == 0 ? UINT32_MAX / ((1U << bits) - 1) : (uint64_t)1 << shift;
}

/* For zero points, which are few. A code may end in the next row of words, or be stored less 1. */
static void unpack_field_slowly(const struct wf_plane *plane, const uint8_t *words, uint32_t shift,
                                size_t count, float *out)
{
    uint32_t bits = plane->format.bits;
    uint64_t addend = plane->less_one ? ones_to_add(bits, shift) : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t pair = wf_load_u32(words + WORD_BYTES * i);
        if (shift + bits > 32)
            pair |= (uint64_t)wf_load_u32(words + WORD_BYTES * (count + i)) << 32;
        out[i] = wf_code_level(&plane->format, (uint32_t)((pair + addend) >> shift));
    }
}

static bool read_columns(const struct reading *reading, float *out)
{
    const struct wf_plane *plane = reading->plane;
    const struct wf_code_format *format = &plane->format;
    struct wf_window window = reading->window;
    struct wf_window bytes = {.matrix = window.matrix,
                              .row = wf_code_bit(format, window.row) / 32,
                              .column = window.column * WORD_BYTES,
                              .columns = window.columns * WORD_BYTES};
    bytes.rows = (size_t)(run_length(format, window.row + window.rows, WORD_BYTES) - bytes.row);
    const uint8_t *staged = stage_bytes(reading, bytes);
    if (!staged)
        return false;

    const struct wf_code_kernels *kernels = wf_code_kernels(reading->decoder->simd);
    for (size_t row = 0; row < window.rows; row++, out += window.columns) {
        uint64_t bit = wf_code_bit(format, window.row + row);
        const uint8_t *words = staged + (bit / 32 - bytes.row) * bytes.columns;
        uint32_t shift = (uint32_t)(bit % 32);
        if (plane->less_one || shift + format->bits > 32)
            unpack_field_slowly(plane, words, shift, window.columns, out);
        else
            kernels->unpack_field(format, words, shift, window.columns, out);
    }
    return true;
}

static void unpack_bytes(const uint8_t *restrict bytes, int shift, int mask, size_t count,
                         float *restrict out)
{
    size_t i = 0;
    for (; i + WF_LANES <= count; i += WF_LANES)
        for (size_t lane = 0; lane < WF_LANES; lane++)
            out[i + lane] = (float)(bytes[i + lane] >> shift & mask);
    for (; i < count; i++)
        out[i] = (float)(bytes[i] >> shift & mask);
}

static bool read_fields(const struct reading *reading, uint64_t first, size_t count, float *out)
{
    const struct wf_plane *plane = reading->plane;
    uint32_t bits = plane->format.bits, word_bytes = field_word_bytes(plane);
    uint64_t words = plane->tensor->raw_bytes / word_bytes;
    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        taken = (size_t)wf_min(count, words - first % words);
        reading->stage->bytes = 0;
        uint8_t *staged = wf_buffer_extend(reading->stage, taken * word_bytes);
        if (!staged)
            return wf_fail_memory(reading->error);
        if (!wf_input_read_raw(reading->decoder, plane->tensor, first % words * word_bytes,
                               taken * word_bytes, staged, reading->error))
            return false;
        uint32_t field = (uint32_t)(first / words);
        uint32_t shift = bits * (plane->high_first ? fields_in_word(plane) - 1 - field : field);
        if (word_bytes == 1)
            unpack_bytes(staged, (int)shift, (1 << bits) - 1, taken, out);
        else
            wf_code_kernels(reading->decoder->simd)
                ->unpack_field(&plane->format, staged, shift, taken, out);
    }
    return true;
}

/* Doubles the filled part each time, so that memcpy does the work. */
static void fill(float constant, size_t count, float *out)
{
    out[0] = constant;
    for (size_t done = 1; done < count; done *= 2)
        memcpy(out + done, out, (size_t)wf_min(done, count - done) * sizeof *out);
}

bool wf_plane_read(const struct wf_decoder *decoder, const struct wf_plane *plane,
                   struct wf_window window, struct wf_buffer *stage, float *out,
                   struct wf_error *error)
{
    struct reading reading = {decoder, plane, window, stage, error};
    switch (plane->storage) {
    case WF_PLANE_PLAIN:
        return read_runs(&reading, read_plain, out);
    case WF_PLANE_ROWS:
        return read_rows(&reading, out);
    case WF_PLANE_COLUMNS:
        return read_columns(&reading, out);
    case WF_PLANE_FIELDS:
        return read_runs(&reading, read_fields, out);
    default:
        fill(plane->constant, window.rows * window.columns, out);
        return true;
    }
}
