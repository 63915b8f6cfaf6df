#include "core/analysis/comparison.h"

#include "core/base/cursor.h"
#include "core/dtypes/sums.h"

#include <xxhash.h>

struct comparison {
    struct wf_pass pass;

    bool headers_differ; /* in dtype, byte order or size, so no data needs to be read */
    size_t count;
    const struct wf_tensor *importance;
    const struct wf_tensor *others[WF_MAX_COMPARED + 1]; /* and then the importance */
    struct wf_distance lanes[];                          /* `count` for each lane */
};

/* Eight bytes for each of these many numbers fill a scratch area. */
#define WIDE_PIECE_ELEMENTS (WF_PIECE_BYTES / sizeof(uint64_t))

void wf_distance_add(struct wf_distance *total, const struct wf_distance *part)
{
    total->pairs += part->pairs;
    total->max_abs = part->max_abs > total->max_abs ? part->max_abs : total->max_abs;
    total->error_squares += part->error_squares;
    total->a_squares += part->a_squares;
    total->b_squares += part->b_squares;
    total->products += part->products;
    total->weighted_errors += part->weighted_errors;
    total->weighted_squares += part->weighted_squares;
    total->is_weighted |= part->is_weighted;
    total->skipped += part->skipped;
    total->nonfinite += part->nonfinite;
    total->bytes_differ |= part->bytes_differ;
}

static void skip_pair(struct wf_distance *distance, bool are_equal)
{
    distance->skipped++;
    distance->nonfinite += !are_equal;
}

/* Moves the pairs of finite values to the front, and counts the others. `weights` may be NULL. */
static void keep_finite(float *a, float *b, float *weights, struct wf_distance *distance)
{
    size_t kept = 0;
    for (size_t i = 0; i < distance->pairs; i++) {
        if (isfinite(a[i]) && isfinite(b[i])) {
            if (weights)
                weights[kept] = weights[i];
            a[kept] = a[i];
            b[kept++] = b[i];
        } else {
            skip_pair(distance, a[i] == b[i] || (isnan(a[i]) && isnan(b[i])));
        }
    }
    distance->pairs = kept;
}

/* If the result has skipped pairs, the values have been moved. */
static struct wf_distance measure(const struct wf_piece *piece, float *a, float *b, float *weights)
{
    enum wf_simd simd = piece->decoder->simd;
    struct wf_distance part = {.pairs = piece->count, .is_weighted = weights != NULL};
    struct wf_pair_sums sums = wf_sum_pairs(simd, a, b, piece->count);
    if (!isfinite(sums.error_squares)) {
        keep_finite(a, b, weights, &part);
        sums = wf_sum_pairs(simd, a, b, (size_t)part.pairs);
    }
    part.max_abs = sums.max_abs;
    part.error_squares = sums.error_squares;
    part.a_squares = sums.a_squares;
    part.b_squares = sums.b_squares;
    part.products = sums.products;
    if (weights) {
        struct wf_weighted_sums weighted = wf_sum_weighted(simd, a, b, weights, (size_t)part.pairs);
        part.weighted_errors = weighted.error_squares;
        part.weighted_squares = weighted.a_squares;
    }
    return part;
}

static bool visit_floats(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct comparison *comparison = (struct comparison *)pass;
    const struct wf_tensor *importance = comparison->importance;
    float *a = NULL;
    float *weights = NULL;
    for (size_t i = 0; i < comparison->count; i++) {
        if (!a && (!(a = wf_piece_read_f32(piece, pass->plan.tensor, 0, error)) ||
                   (importance && !(weights = wf_piece_read_f32(piece, importance, 2, error)))))
            return false;
        float *b = wf_piece_read_f32(piece, comparison->others[i], 1, error);
        if (!b)
            return false;
        struct wf_distance part = measure(piece, a, b, weights);
        wf_distance_add(&comparison->lanes[piece->lane * comparison->count + i], &part);
        if (part.skipped > 0)
            a = NULL;
    }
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
        !read_numbers(piece, pass->plan.others[0], 1, &b, error))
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
    const struct wf_tensor *sides[] = {pass->plan.tensor, pass->plan.others[0]};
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

bool wf_comparison_is_plain(const struct wf_tensor *a, const struct wf_tensor *b)
{
    return wf_comparison_is_numeric(a, b) && !is_wide(a) && !is_wide(b) &&
           a->elements == b->elements;
}

struct wf_pass *wf_comparison_pass(const struct wf_tensor *a, const struct wf_tensor *const *others,
                                   size_t count, const struct wf_tensor *importance)
{
    const struct wf_tensor *b = others[0];
    struct wf_pass_plan plan = {
        .tensor = a,
        .visit = visit_floats,
        .units = wf_min(a->elements, b->elements),
        .piece_units = WF_PIECE_ELEMENTS,
        .state_bytes = sizeof(struct comparison),
        .lane_bytes = count * sizeof(struct wf_distance),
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
        plan.piece_units = WIDE_PIECE_ELEMENTS;
    }
    struct comparison *comparison = wf_pass_new(&plan);
    if (!comparison)
        return NULL;

    comparison->headers_differ = headers_differ;
    comparison->count = count;
    comparison->importance = wf_comparison_is_plain(a, b) ? importance : NULL;
    memcpy(comparison->others, others, count * sizeof *others);
    comparison->others[count] = comparison->importance;
    comparison->pass.plan.others = comparison->others;
    comparison->pass.plan.other_count = count + (comparison->importance != NULL);
    return &comparison->pass;
}

struct wf_distance wf_comparison_result(const struct wf_pass *pass, size_t index)
{
    const struct comparison *comparison = (const struct comparison *)pass;
    struct wf_distance total = {.bytes_differ = comparison->headers_differ};
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        wf_distance_add(&total, &comparison->lanes[lane * comparison->count + index]);
    return total;
}

struct digest {
    struct wf_pass pass;
    const struct wf_tensor *tensor;
    uint64_t lanes[];
};

/* All NaNs become one, and so do both zeros. */
static float canonical(float value)
{
    return isnan(value) ? NAN : value + 0.0F;
}

/* The values are hashed as f32. What that would round off a wide number is added apart. */
static bool visit_digest(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct digest *digest = (struct digest *)pass;
    struct numbers numbers;
    if (!read_numbers(piece, digest->tensor, 0, &numbers, error))
        return false;
    float *values = piece->scratch[numbers.wide != NULL];
    for (size_t i = 0; numbers.wide && i < piece->count; i++) {
        long double number = take_number(&numbers);
        values[i] = (float)number;
        double rest = (double)(isfinite(values[i]) ? number - values[i] : number);
        if (isfinite(rest) && rest != 0)
            digest->lanes[piece->lane] +=
                XXH3_64bits_withSeed(&rest, sizeof rest, piece->first + i);
    }
    for (size_t i = 0; i < piece->count; i++)
        values[i] = canonical(values[i]);
    digest->lanes[piece->lane] +=
        XXH3_64bits_withSeed(values, piece->count * sizeof *values, piece->first);
    return true;
}

struct wf_pass *wf_digest_pass(const struct wf_tensor *tensor, uint64_t count)
{
    struct digest *digest = wf_pass_new(&(struct wf_pass_plan){
        .tensor = count >= tensor->elements ? tensor : NULL,
        .visit = visit_digest,
        .units = wf_min(count, tensor->elements),
        .piece_units = WIDE_PIECE_ELEMENTS,
        .state_bytes = sizeof *digest,
        .lane_bytes = sizeof(uint64_t),
    });
    if (digest)
        digest->tensor = tensor;
    return (struct wf_pass *)digest;
}

uint64_t wf_digest_result(const struct wf_pass *pass)
{
    uint64_t sum = 0;
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        sum += ((const struct digest *)pass)->lanes[lane];
    return sum;
}

static double weighted_l2_of(const struct wf_distance *distance)
{
    if (!distance->is_weighted)
        return NAN;
    return distance->weighted_errors == 0
               ? 0
               : sqrt(distance->weighted_errors / distance->weighted_squares);
}

struct wf_figures wf_distance_figures(const struct wf_distance *distance)
{
    if (distance->pairs == 0 && distance->skipped > 0)
        return WF_NO_FIGURES;
    if (distance->max_abs == 0)
        return (struct wf_figures){.cosine = 1, .weighted_l2 = weighted_l2_of(distance)};
    long double error = sqrtl(distance->error_squares);
    long double a = sqrtl(distance->a_squares);
    long double b = sqrtl(distance->b_squares);
    return (struct wf_figures){
        .max_abs = (double)distance->max_abs,
        .rmse = (double)(error / sqrtl((long double)distance->pairs)),
        .rel_l2 = a > 0 ? (double)(error / a) : INFINITY,
        .cosine = a > 0 && b > 0 ? (double)(distance->products / (a * b)) : NAN,
        .weighted_l2 = weighted_l2_of(distance),
    };
}
