#include "core/analysis/comparison.h"

#include "core/base/cursor.h"
#include "core/dtypes/sums.h"

#include <math.h>

struct comparison {
    struct wf_pass pass;

    bool headers_differ; /* in dtype, byte order or size, so no data needs to be read */
    struct wf_distance lanes[];
};

void wf_distance_add(struct wf_distance *total, const struct wf_distance *part)
{
    total->pairs += part->pairs;
    total->max_abs = part->max_abs > total->max_abs ? part->max_abs : total->max_abs;
    total->error_squares += part->error_squares;
    total->a_squares += part->a_squares;
    total->b_squares += part->b_squares;
    total->products += part->products;
    total->skipped += part->skipped;
    total->nonfinite += part->nonfinite;
    total->bytes_differ |= part->bytes_differ;
}

static void skip_pair(struct wf_distance *distance, bool are_equal)
{
    distance->skipped++;
    distance->nonfinite += !are_equal;
}

/* Moves the pairs of finite values to the front, and counts the others. */
static void keep_finite(float *a, float *b, struct wf_distance *distance)
{
    size_t kept = 0;
    for (size_t i = 0; i < distance->pairs; i++) {
        if (isfinite(a[i]) && isfinite(b[i])) {
            a[kept] = a[i];
            b[kept++] = b[i];
        } else {
            skip_pair(distance, a[i] == b[i] || (isnan(a[i]) && isnan(b[i])));
        }
    }
    distance->pairs = kept;
}

static bool visit_floats(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct comparison *comparison = (struct comparison *)pass;
    float *a = wf_piece_read_f32(piece, pass->plan.tensor, 0, error);
    float *b = a ? wf_piece_read_f32(piece, pass->plan.other, 1, error) : NULL;
    if (!b)
        return false;

    struct wf_distance part = {.pairs = piece->count};
    struct wf_pair_sums sums = wf_sum_pairs(piece->decoder->simd, a, b, piece->count);
    if (!isfinite(sums.error_squares)) {
        keep_finite(a, b, &part);
        sums = wf_sum_pairs(piece->decoder->simd, a, b, (size_t)part.pairs);
    }
    part.max_abs = sums.max_abs;
    part.error_squares = sums.error_squares;
    part.a_squares = sums.a_squares;
    part.b_squares = sums.b_squares;
    part.products = sums.products;
    wf_distance_add(&comparison->lanes[piece->lane], &part);
    return true;
}

/* Returns whether the tensor stores plain numbers that a conversion to f32 would round. */
static bool is_wide(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = wf_tensor_plain_dtype(tensor);
    return dtype && dtype->block_bytes > (dtype->number == WF_NUMBER_FLOAT ? sizeof(float) : 2);
}

/* One tensor's piece. It holds stored numbers of the dtype `wide`, or floats if that is NULL. */
struct numbers {
    const struct wf_dtype *wide;
    struct wf_cursor cursor;
};

static bool read_numbers(const struct wf_piece *piece, const struct wf_tensor *tensor,
                         unsigned side, struct numbers *numbers, struct wf_error *error)
{
    *numbers = (struct numbers){.cursor = wf_cursor_over(piece->scratch[side], WF_PIECE_BYTES)};
    if (!is_wide(tensor))
        return wf_piece_read_f32(piece, tensor, side, error) != NULL;
    size_t width = tensor->dtype->block_bytes;
    numbers->wide = tensor->dtype;
    numbers->cursor.big_endian = tensor->big_endian;
    return wf_tensor_read_raw(piece->decoder, tensor, piece->first * width, piece->count * width,
                              piece->scratch[side], error);
}

/* A long double holds any 64-bit integer exactly, on x86-64 and on AArch64. */
static long double take_number(struct numbers *numbers)
{
    const struct wf_dtype *dtype = numbers->wide;
    if (dtype && dtype->number == WF_NUMBER_SIGNED)
        return (long double)wf_cursor_int(&numbers->cursor, dtype->block_bytes);
    uint64_t bits = wf_cursor_uint(&numbers->cursor, dtype ? dtype->block_bytes : sizeof(float));
    if (!dtype)
        return wf_load_f32(&bits);
    return dtype->number == WF_NUMBER_FLOAT ? wf_load_f64(&bits) : (long double)bits;
}

static void add_pair(struct wf_distance *distance, long double a, long double b)
{
    if (!isfinite(a) || !isfinite(b)) {
        skip_pair(distance, a == b || (isnan(a) && isnan(b)));
        return;
    }
    long double error = fabsl(b - a);
    wf_distance_add(distance, &(struct wf_distance){.pairs = 1,
                                                    .max_abs = error,
                                                    .error_squares = error * error,
                                                    .a_squares = a * a,
                                                    .b_squares = b * b,
                                                    .products = a * b});
}

static bool visit_wide(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct comparison *comparison = (struct comparison *)pass;
    struct numbers a;
    struct numbers b;
    if (!read_numbers(piece, pass->plan.tensor, 0, &a, error) ||
        !read_numbers(piece, pass->plan.other, 1, &b, error))
        return false;
    struct wf_distance part = {0};
    for (size_t i = 0; i < piece->count; i++)
        add_pair(&part, take_number(&a), take_number(&b));
    wf_distance_add(&comparison->lanes[piece->lane], &part);
    return true;
}

static bool visit_bytes(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct comparison *comparison = (struct comparison *)pass;
    const struct wf_tensor *sides[] = {pass->plan.tensor, pass->plan.other};
    for (unsigned side = 0; side < 2; side++)
        if (!wf_tensor_read_raw(piece->decoder, sides[side], piece->first, piece->count,
                                piece->scratch[side], error))
            return false;
    if (memcmp(piece->scratch[0], piece->scratch[1], piece->count) != 0)
        comparison->lanes[piece->lane].bytes_differ = true;
    return true;
}

bool wf_comparison_is_numeric(const struct wf_tensor *a, const struct wf_tensor *b)
{
    return a->has_f32 && b->has_f32;
}

struct wf_pass *wf_comparison_pass(const struct wf_tensor *a, const struct wf_tensor *b)
{
    struct wf_pass_plan plan = {
        .tensor = a,
        .other = b,
        .visit = visit_floats,
        .units = wf_min(a->elements, b->elements),
        .piece_units = WF_PIECE_ELEMENTS,
        .state_bytes = sizeof(struct comparison),
        .lane_bytes = sizeof(struct wf_distance),
    };
    bool headers_differ = false;
    if (!wf_comparison_is_numeric(a, b)) {
        headers_differ = a->raw_bytes != b->raw_bytes || a->big_endian != b->big_endian ||
                         a->has_f32 != b->has_f32 || strcmp(a->dtype_name, b->dtype_name) != 0;
        plan.visit = visit_bytes;
        plan.reads_raw = true;
        plan.units = headers_differ ? 0 : a->raw_bytes;
        plan.piece_units = WF_PIECE_BYTES;
    } else if (is_wide(a) || is_wide(b)) {
        plan.visit = visit_wide;
        plan.piece_units = WF_PIECE_BYTES / sizeof(uint64_t);
    }
    struct comparison *comparison = wf_pass_new(&plan);
    if (!comparison)
        return NULL;

    comparison->headers_differ = headers_differ;
    return &comparison->pass;
}

struct wf_distance wf_comparison_result(const struct wf_pass *pass)
{
    const struct comparison *comparison = (const struct comparison *)pass;
    struct wf_distance total = {.bytes_differ = comparison->headers_differ};
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        wf_distance_add(&total, &comparison->lanes[lane]);
    return total;
}

struct wf_figures wf_distance_figures(const struct wf_distance *distance)
{
    if (distance->pairs == 0 && distance->skipped > 0)
        return (struct wf_figures){NAN, NAN, NAN, NAN};
    if (distance->max_abs == 0)
        return (struct wf_figures){.cosine = 1};
    long double error = sqrtl(distance->error_squares);
    long double a = sqrtl(distance->a_squares);
    long double b = sqrtl(distance->b_squares);
    return (struct wf_figures){
        .max_abs = (double)distance->max_abs,
        .rmse = (double)(error / sqrtl((long double)distance->pairs)),
        .rel_l2 = a > 0 ? (double)(error / a) : INFINITY,
        .cosine = a > 0 && b > 0 ? (double)(distance->products / (a * b)) : NAN,
    };
}
