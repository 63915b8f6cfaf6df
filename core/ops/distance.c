/* A pass cuts the pair into stripes by its size alone, and each thread takes whole stripes. */
#include "core/ops/distance.h"

#include <stdlib.h>

#define PIECE_ELEMENTS 16384
#define MIN_STRIPE_ELEMENTS (UINT64_C(1) << 19)
#define MAX_STRIPES 16

/* At -O2, gcc vectorizes only loops of a fixed length. */
#define LANES 16

#define INFINITY_BITS 0x7f800000

struct pass {
    const struct wf_decoder *decoder;
    struct wf_tensor_pair pair;

    /* Each stripe has `tally_bytes` of zeroed memory, to which `add` adds its pieces in order. */
    size_t tally_bytes;
    void (*add)(const struct pass *pass, void *tally, const float *a, const float *b, size_t count);

    uint64_t stripe_elements;
    size_t stripe_count;
    char *tallies;
    atomic_bool has_failed;
    struct wf_error *error;
};

static bool run_stripe(void *context, size_t stripe)
{
    struct pass *pass = context;
    struct wf_decoder decoder = *pass->decoder;
    decoder.scan = NULL; /* It describes the caller's reads, and belongs to the caller's thread. */
    struct wf_error error;
    _Alignas(64) float a[PIECE_ELEMENTS], b[PIECE_ELEMENTS];
    uint64_t first = stripe * pass->stripe_elements;
    uint64_t end = wf_min(first + pass->stripe_elements, pass->pair.count);
    for (; first < end && !pass->has_failed; first += PIECE_ELEMENTS) {
        size_t count = (size_t)wf_min(end - first, PIECE_ELEMENTS);
        if (wf_cancel_check(decoder.cancel, &error) &&
            wf_input_read_f32(&decoder, pass->pair.a, first, count, a, &error) &&
            wf_input_read_f32(&decoder, pass->pair.b, first, count, b, &error))
            pass->add(pass, pass->tallies + stripe * pass->tally_bytes, a, b, count);
        else if (!atomic_exchange(&pass->has_failed, true))
            *pass->error = error;
    }
    return !pass->has_failed;
}

/* The caller frees the tallies, also if this fails. */
static bool run_pass(struct pass *pass)
{
    uint64_t stripes = wf_max(wf_min(pass->pair.count / MIN_STRIPE_ELEMENTS, MAX_STRIPES), 1);
    pass->stripe_count = (size_t)stripes;
    pass->stripe_elements = wf_round_up(wf_divide_up(pass->pair.count, stripes), PIECE_ELEMENTS);
    pass->tallies = wf_alloc(pass->stripe_count * pass->tally_bytes, pass->error);
    return pass->tallies &&
           wf_parallel_for(pass->stripe_count, pass->decoder->threads, run_stripe, pass);
}

static void add_sums(struct wf_pair_sums *sums, struct wf_pair_sums more)
{
    sums->a_squares += more.a_squares;
    sums->b_squares += more.b_squares;
    sums->products += more.products;
}

static void add_products(const struct pass *pass, void *tally, const float *a, const float *b,
                         size_t count)
{
    add_sums(tally, wf_sum_pairs(pass->decoder->simd, a, b, count));
}

bool wf_pair_products(const struct wf_decoder *decoder, struct wf_tensor_pair pair,
                      struct wf_pair_sums *sums, struct wf_error *error)
{
    struct pass pass = {decoder, pair, sizeof *sums, add_products, .error = error};
    bool ok = run_pass(&pass);
    *sums = (struct wf_pair_sums){0};
    for (size_t i = 0; ok && i < pass.stripe_count; i++)
        add_sums(sums, ((const struct wf_pair_sums *)pass.tallies)[i]);
    free(pass.tallies);
    return ok;
}

/*
 * Magnitudes have the order of their bits. So radix selection finds the wanted one digit by digit,
 * from the highest: a pass counts the next digit of those that begin with the digits found so far.
 */
struct digit_pass {
    struct pass pass;
    uint32_t found; /* the higher digits, in their places */
    unsigned shift; /* the bits below this digit */
    uint32_t span;  /* of the magnitudes that begin with `found` */
};

/* How far the bits of |b - a| lie above `found`. Those below it wrap around. */
static inline uint32_t offset_of(float a, float b, uint32_t found)
{
    float difference = b - a;
    int32_t bits = (int32_t)(wf_load_u32(&difference) & INT32_MAX);
    return (uint32_t)(bits < INFINITY_BITS ? bits : INFINITY_BITS) - found;
}

static void count_digits(const struct pass *pass, void *tally, const float *a, const float *b,
                         size_t count)
{
    const struct digit_pass *digit = (const struct digit_pass *)pass;
    const uint32_t found = digit->found, span = digit->span, shift = digit->shift;
    uint64_t *counts = tally;
    for (size_t done = 0, taken; done < count; done += taken) {
        uint32_t offsets[LANES], has_any = 0;
        taken = count - done < LANES ? 1 : LANES;
        if (taken == 1)
            has_any = (offsets[0] = offset_of(a[done], b[done], found)) < span;
        else
            for (size_t i = 0; i < LANES; i++)
                has_any |= (offsets[i] = offset_of(a[done + i], b[done + i], found)) < span;
        for (size_t i = 0; has_any && i < taken; i++)
            if (offsets[i] < span)
                counts[offsets[i] >> shift]++;
    }
}

/* Returns the digit of the magnitude of that rank, and takes the larger digits off the rank. */
static uint32_t choose_digit(const struct pass *pass, uint64_t *rank)
{
    const uint64_t *counts = (const uint64_t *)pass->tallies;
    size_t digits = pass->tally_bytes / sizeof *counts;
    size_t digit = digits - 1;
    for (; digit > 0; digit--) {
        uint64_t count = 0;
        for (size_t stripe = 0; stripe < pass->stripe_count; stripe++)
            count += counts[stripe * digits + digit];
        if (count >= *rank)
            break;
        *rank -= count;
    }
    return (uint32_t)digit;
}

bool wf_pair_select(const struct wf_decoder *decoder, struct wf_tensor_pair pair, uint64_t rank,
                    float *magnitude, struct wf_error *error)
{
    /* For a small tensor, 65,536 counters would cost more than two further passes. */
    unsigned digit_bits = pair.count > PIECE_ELEMENTS ? 16 : 8;
    uint32_t found = 0;
    bool ok = true;
    for (unsigned left = 31, bits; ok && left > 0; left -= bits) {
        bits = (unsigned)wf_min(digit_bits, left);
        struct digit_pass digit = {
            {decoder, pair, sizeof(uint64_t) << bits, count_digits, .error = error},
            found,
            .shift = left - bits,
            .span = UINT32_C(1) << left,
        };
        ok = run_pass(&digit.pass);
        if (ok)
            found |= choose_digit(&digit.pass, &rank) << digit.shift;
        free(digit.pass.tallies);
    }
    *magnitude = wf_load_f32(&found);
    return ok;
}
