/* Seeded matrices for the encoders: ordinary weights, and the kinds on which searches degenerate.
 */
#ifndef WF_TESTS_WEIGHTS_H
#define WF_TESTS_WEIGHTS_H

#include "tests/support/floats.h"

/* Roughly normal, with a deviation of 1. */
static inline float random_normal(void)
{
    int sum = 0;
    for (int i = 0; i < 4; i++) {
        sum += random_byte() << 8;
        sum += random_byte();
    }
    return (float)(sum - 2 * 65535) / 37837;
}

static inline void fill_with_normals(float *values, size_t count, float deviation)
{
    for (size_t i = 0; i < count; i++)
        values[i] = deviation * random_normal();
}

static inline float odd_value(unsigned kind, float size, float constant)
{
    switch (kind) {
    case 0:
        return random_byte() & 1 ? 0.0F : -0.0F;
    case 1:
        return constant;
    case 2: /* almost constant */
        return constant * (1 + 0x1p-20F * random_normal());
    case 3: /* outliers */
        return size * random_normal() * (random_byte() < 4 ? 1000.0F : 1.0F);
    case 4: /* sparse */
        return random_byte() < 16 ? size * random_normal() : 0;
    case 5: /* of one sign */
        return constant * fabsf(random_normal());
    case 6: /* on a grid, so that roundings tie */
        return size * (float)(random_byte() % 33 - 16);
    case 7: /* far from zero */
        return constant + size * random_normal() / 64;
    default:
        return size * random_normal();
    }
}

/* The kind and size change after every 16, 32 or 256 values. Sizes go down to subnormals. */
static inline void fill_with_odd_weights(float *values, size_t count)
{
    for (size_t done = 0; done < count; done += 256) {
        size_t run = (size_t[]){16, 32, 256, 256}[random_byte() % 4];
        int exponent = random_byte() & 1 ? 2 - random_byte() % 24 : -(random_byte() % 150);
        for (size_t first = done; first < wf_min(done + 256, count); first += run) {
            unsigned kind = random_byte() % 10;
            float size = ldexpf(1, exponent - (random_byte() < 64 ? random_byte() % 24 : 0));
            float constant = size * random_normal();
            for (size_t i = first; i < wf_min(first + run, count); i++)
                values[i] = odd_value(kind, size, constant);
        }
    }
}

/* Importances are squares. If they are odd, some are 0 and some are huge. */
static inline void fill_with_importances(float *values, size_t count, bool are_odd)
{
    for (size_t i = 0; i < count; i++) {
        float root = random_normal() * (are_odd && random_byte() < 8 ? 300.0F : 1.0F);
        values[i] = are_odd && (random_byte() < 16 || i / 32 % 11 == 10) ? 0 : root * root;
    }
}

#endif
