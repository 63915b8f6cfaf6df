/* Byte strings, checked arithmetic and unaligned loads: what every layer needs. */
#ifndef WF_BASE_H
#define WF_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "weightfs serves little-endian floats from native ones, so it needs a little-endian host"
#endif

#define WF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WF_PRINTF(format_index, first_argument)                                                    \
    __attribute__((format(printf, format_index, first_argument)))

#define WF_KIB ((size_t)1 << 10)
#define WF_MIB ((size_t)1 << 20)

/* Borrowed bytes. They may hold NUL or invalid UTF-8, and no terminator follows them. */
struct wf_str {
    const char *data;
    size_t bytes;
};

static inline struct wf_str wf_str_of(const char *text)
{
    return (struct wf_str){text, strlen(text)};
}

/* Returns `str` without its first `skipped` bytes. It has at least that many. */
static inline struct wf_str wf_str_from(struct wf_str str, size_t skipped)
{
    return (struct wf_str){str.data + skipped, str.bytes - skipped};
}

static inline bool wf_str_equal(struct wf_str a, struct wf_str b)
{
    return a.bytes == b.bytes && (a.bytes == 0 || memcmp(a.data, b.data, a.bytes) == 0);
}

static inline bool wf_str_is(struct wf_str str, const char *text)
{
    return wf_str_equal(str, wf_str_of(text));
}

static inline bool wf_str_starts_with(struct wf_str str, const char *prefix)
{
    size_t bytes = strlen(prefix);
    return str.bytes >= bytes && wf_str_is((struct wf_str){str.data, bytes}, prefix);
}

/* If `str` ends with `suffix`, shortens it by that and returns true. */
static inline bool wf_str_strip_suffix(struct wf_str *str, const char *suffix)
{
    size_t bytes = strlen(suffix);
    if (str->bytes < bytes || (bytes && memcmp(str->data + str->bytes - bytes, suffix, bytes) != 0))
        return false;
    str->bytes -= bytes;
    return true;
}

static inline bool wf_str_ends_with(struct wf_str str, const char *suffix)
{
    return wf_str_strip_suffix(&str, suffix);
}

static inline bool wf_str_strip_prefix(struct wf_str *str, const char *prefix)
{
    if (!wf_str_starts_with(*str, prefix))
        return false;
    *str = wf_str_from(*str, strlen(prefix));
    return true;
}

static inline bool wf_str_contains(struct wf_str str, const char *part)
{
    return str.bytes > 0 && memmem(str.data, str.bytes, part, strlen(part));
}

/* Splits off and returns the text before the first `end`, or all of it. The `end` is dropped. */
static inline struct wf_str wf_str_take_until(struct wf_str *str, char end)
{
    const char *found = str->bytes > 0 ? memchr(str->data, end, str->bytes) : NULL;
    struct wf_str taken = {str->data, found ? (size_t)(found - str->data) : str->bytes};
    if (str->bytes > 0)
        *str = wf_str_from(*str, taken.bytes + (found != NULL));
    return taken;
}

static inline uint64_t wf_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t wf_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t wf_divide_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

/* This does not check for overflow. */
static inline uint64_t wf_round_up(uint64_t value, uint64_t multiple)
{
    return wf_divide_up(value, multiple) * multiple;
}

/* Fibonacci hashing: the high bits of the result depend on all of `value`. */
static inline uint64_t wf_scramble(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

/* These two return false on overflow. */
static inline bool wf_add(uint64_t a, uint64_t b, uint64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool wf_multiply(uint64_t a, uint64_t b, uint64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

#define WF_DEFINE_LOAD(name, type)                                                                 \
    static inline type name(const void *bytes)                                                     \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, bytes, sizeof value);                                                       \
        return value;                                                                              \
    }

/* Little-endian values at any address. */
WF_DEFINE_LOAD(wf_load_u16, uint16_t)
WF_DEFINE_LOAD(wf_load_u32, uint32_t)
WF_DEFINE_LOAD(wf_load_u64, uint64_t)
WF_DEFINE_LOAD(wf_load_f32, float)
WF_DEFINE_LOAD(wf_load_f64, double)

#endif
