#include "fs/tree/decimal.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* significand x 10^exponent */
struct decimal {
    uint64_t significand;
    int exponent;
};

static struct decimal round_to_digits(double value, int digits)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.*e", digits - 1, value);

    struct decimal decimal = {0};
    const char *character = text;
    for (; *character != 'e'; character++)
        if (*character != '.')
            decimal.significand = decimal.significand * 10 + (uint64_t)(*character - '0');
    decimal.exponent = (int)strtol(character + 1, NULL, 10) - (digits - 1);
    return decimal;
}

static bool reads_back(struct decimal decimal, double value, bool is_f32)
{
    char text[40];
    (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.significand, decimal.exponent);
    return (is_f32 ? strtof(text, NULL) : strtod(text, NULL)) == value;
}

/* For a finite value above zero. The significand may end in zeros. */
static struct decimal shortest(double value, bool is_f32)
{
    /* Token scores are mostly small whole numbers, and come by the hundred thousand. */
    if (value < 1e6 && value == trunc(value))
        return (struct decimal){(uint64_t)value, 0};

    /* Among normal numbers, any shorter answer is the first one tried, less its final zeros. */
    int digits = is_f32 ? FLT_DIG : DBL_DIG;
    if (value < (is_f32 ? FLT_MIN : DBL_MIN))
        digits = 1;

    int binary_exponent;
    bool is_power_of_two = frexp(value, &binary_exponent) == 0.5;
    for (;; digits++) {
        struct decimal nearest = round_to_digits(value, digits);
        if (digits == DBL_DECIMAL_DIG || reads_back(nearest, value, is_f32))
            return nearest;
        /* Floats lie twice as far apart above a power of two, so the farther decimal may do. */
        nearest.significand++;
        if (is_power_of_two && reads_back(nearest, value, is_f32))
            return nearest;
    }
}

static void print_decimal(struct wf_buffer *out, struct decimal decimal)
{
    static const char zeros[] = "0000000000000000";
    for (; decimal.significand % 10 == 0; decimal.significand /= 10)
        decimal.exponent++;
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.significand);
    int whole = count + decimal.exponent; /* digits before the point */

    if (whole < -3 || whole > 16)
        wf_buffer_printf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1,
                         whole - 1);
    else if (whole <= 0)
        wf_buffer_printf(out, "0.%.*s%s", -whole, zeros, digits);
    else if (whole < count)
        wf_buffer_printf(out, "%.*s.%s", whole, digits, digits + whole);
    else
        wf_buffer_printf(out, "%s%.*s", digits, decimal.exponent, zeros);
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
