/*
 * The digits come from one multiplication in long double. In the few cases where its rounding error
 * could change the result, libc is used instead, which is exact but thirty times as slow.
 */
#include "core/base/decimal.h"

#include "core/base/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* significand x 10^exponent */
struct decimal {
    uint64_t significand;
    int exponent;
};

#define MAX_POWER 345 /* 10^345 scales the smallest double to 17 digits. */

static long double powers[2 * MAX_POWER + 1];

static void fill_powers(void)
{
    for (int i = -MAX_POWER; i <= MAX_POWER; i++) {
        char text[16];
        wf_snprintf(text, sizeof text, "1e%d", i);
        powers[MAX_POWER + i] = strtold_l(text, NULL, wf_c_locale());
    }
}

static long double power_of_ten(int exponent)
{
    return powers[MAX_POWER + exponent];
}

/* A finite value above zero. */
struct number {
    double value;
    bool is_f32;
    int binary_exponent; /* as frexp returns it */
    bool is_power_of_two;
    int magnitude; /* the power of ten of its first digit */
};

static struct number number_of(double value, bool is_f32)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_powers);
    struct number number = {.value = value, .is_f32 = is_f32};
    number.is_power_of_two = frexp(value, &number.binary_exponent) == 0.5;
    number.magnitude =
        (number.binary_exponent - 1) * 78913 >> 18; /* times log10(2), rounded down */
    number.magnitude += value >= power_of_ten(number.magnitude + 1);
    return number;
}

static bool is_too_close(long double gap, long double scaled)
{
    return !(fabsl(gap) > 4 * LDBL_EPSILON * scaled);
}

static struct decimal round_by_libc(double value, int digits)
{
    char text[32];
    wf_snprintf(text, sizeof text, "%.*e", digits - 1, value);

    struct decimal decimal = {0};
    const char *character = text;
    for (; *character != 'e'; character++)
        if (*character != '.')
            decimal.significand = decimal.significand * 10 + (uint64_t)(*character - '0');
    decimal.exponent = (int)strtol(character + 1, NULL, 10) - (digits - 1);
    return decimal;
}

/* Rounds to the nearest, as printf does. Rounding up may give one digit more. */
static struct decimal round_to_digits(const struct number *number, int digits)
{
    int power = digits - 1 - number->magnitude;
    long double scaled = number->value * power_of_ten(power);
    long long nearest = llrintl(scaled);
    /* Ties are common among low-bit weights. A 24-bit significand times 5^12 is still exact. */
    bool is_exact = number->is_f32 && power >= 0 && power <= 12;
    if (!is_exact && is_too_close(fabsl(scaled - (long double)nearest) - 0.5L, scaled))
        return round_by_libc(number->value, digits);
    return (struct decimal){(uint64_t)nearest, -power};
}

static bool reads_back(struct decimal decimal, const struct number *number)
{
    int least_exponent = number->is_f32 ? FLT_MIN_EXP : DBL_MIN_EXP;
    bool is_spaced_evenly = number->binary_exponent <= least_exponent;
    int spacing = (is_spaced_evenly ? least_exponent : number->binary_exponent) -
                  (number->is_f32 ? FLT_MANT_DIG : DBL_MANT_DIG);
    long double scaled = number->value * power_of_ten(-decimal.exponent);
    long double error = (long double)decimal.significand - scaled;
    long double reach = ldexp(1, spacing) * power_of_ten(-decimal.exponent) / 2;
    if (error < 0 && number->is_power_of_two && !is_spaced_evenly)
        reach /= 2;
    if (!is_too_close(fabsl(error) - reach, scaled))
        return fabsl(error) < reach;

    char text[40];
    wf_snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.significand, decimal.exponent);
    return (number->is_f32 ? strtof_l(text, NULL, wf_c_locale()) : wf_strtod(text, NULL)) ==
           number->value;
}

/* Returns the shortest decimal that reads back as `value` > 0. It may have trailing zeros. */
static struct decimal shortest(double value, bool is_f32)
{
    /* Token scores are mostly small whole numbers, and come by the hundred thousand. */
    if (value < 1e6 && value == trunc(value))
        return (struct decimal){(uint64_t)value, 0};

    /* For a normal number, a shorter answer would show as trailing zeros in this first try. */
    int digits = is_f32 ? FLT_DIG : DBL_DIG;
    if (value < (is_f32 ? FLT_MIN : DBL_MIN))
        digits = 1;

    struct number number = number_of(value, is_f32);
    for (;; digits++) {
        struct decimal nearest = round_to_digits(&number, digits);
        if (digits == DBL_DECIMAL_DIG || reads_back(nearest, &number))
            return nearest;
        /* Floats are twice as far apart above a power of two, so the next decimal may fit. */
        nearest.significand++;
        if (number.is_power_of_two && reads_back(nearest, &number))
            return nearest;
    }
}

/* These two write backwards from `end`, and return where the text starts. */
static char *put_digits(char *end, uint64_t number, int least)
{
    for (; number > 0 || least > 0; number /= 10, least--)
        *--end = (char)('0' + number % 10);
    return end;
}

/* `decimals` is how many digits of the significand follow the point. */
static char *put_scientific(char *end, struct decimal decimal, int decimals)
{
    int exponent = decimal.exponent + decimals;
    char *start = put_digits(end, (uint64_t)abs(exponent), 2);
    *--start = exponent < 0 ? '-' : '+';
    *--start = 'e';
    start = put_digits(start, decimal.significand, decimals + 1);
    if (decimals > 0) {
        start[-1] = start[0];
        *start-- = '.';
    }
    return start;
}

static void print_decimal(struct wf_buffer *out, struct decimal decimal)
{
    for (; decimal.significand % 10 == 0; decimal.significand /= 10)
        decimal.exponent++;
    char text[32];
    char *end = text + sizeof text;
    int count = (int)(end - put_digits(end, decimal.significand, 1));
    int whole = count + decimal.exponent; /* digits before the point */

    char *start;
    if (whole < -3 || whole > 16) {
        start = put_scientific(end, decimal, count - 1);
    } else if (decimal.exponent >= 0) {
        start = put_digits(put_digits(end, 0, decimal.exponent), decimal.significand, 1);
    } else {
        start = put_digits(end, decimal.significand, 1 - decimal.exponent) - 1;
        char *point = end + decimal.exponent - 1;
        memmove(start, start + 1, (size_t)(point - start));
        *point = '.';
    }
    wf_buffer_add(out, start, (size_t)(end - start));
}

void wf_format_figure(char out[WF_FIGURE_BYTES], double value)
{
    const int decimals = 8;
    char *start = out + WF_FIGURE_BYTES;
    if (isfinite(value)) {
        struct decimal decimal = {0, -decimals};
        if (value != 0) {
            struct number number = number_of(fabs(value), (float)value == value);
            decimal = round_to_digits(&number, decimals + 1);
        }
        if (decimal.significand == 1000000000)
            decimal = (struct decimal){decimal.significand / 10, decimal.exponent + 1};
        start = put_scientific(start, decimal, decimals);
    } else {
        start = memcpy(start - 3, isnan(value) ? "nan" : "inf", 3);
    }
    memset(out, ' ', (size_t)(start - out));
    if (signbit(value) && !isnan(value))
        start[-1] = '-';
}

void wf_print_float(struct wf_buffer *out, double value, bool is_f32)
{
    if (isnan(value)) {
        wf_buffer_add_text(out, "nan");
        return;
    }
    if (signbit(value))
        wf_buffer_add_char(out, '-');
    if (isinf(value))
        wf_buffer_add_text(out, "inf");
    else if (value == 0)
        wf_buffer_add_char(out, '0');
    else
        print_decimal(out, shortest(fabs(value), is_f32));
}
