#include "core/base/text.h"

#include <fnmatch.h>
#include <langinfo.h>
#include <stdio.h>
#include <stdlib.h>

locale_t wf_c_locale(void)
{
    /* glibc and musl return a static object for this locale, so it cannot fail or leak. */
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

int wf_vsnprintf(char *out, size_t bytes, const char *format, va_list arguments)
{
    /* Only the decimal point matters, and looking at it is cheaper than switching the locale. */
    if (*nl_langinfo(RADIXCHAR) == '.')
        return vsnprintf(out, bytes, format, arguments);
    locale_t previous = uselocale(wf_c_locale());
    int length = vsnprintf(out, bytes, format, arguments);
    uselocale(previous);
    return length;
}

int wf_snprintf(char *out, size_t bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = wf_vsnprintf(out, bytes, format, arguments);
    va_end(arguments);
    return length;
}

double wf_strtod(const char *text, char **end)
{
    return strtod_l(text, end, wf_c_locale());
}

bool wf_glob_matches(const char *pattern, const char *name, int flags)
{
    locale_t previous = uselocale(wf_c_locale());
    bool matches = fnmatch(pattern, name, flags) == 0;
    uselocale(previous);
    return matches;
}

bool wf_str_starts_with_any_case(struct wf_str str, const char *prefix)
{
    for (size_t i = 0; prefix[i]; i++)
        if (i == str.bytes || wf_to_lower(str.data[i]) != wf_to_lower(prefix[i]))
            return false;
    return true;
}

bool wf_str_is_any_case(struct wf_str str, const char *text)
{
    return str.bytes == strlen(text) && wf_str_starts_with_any_case(str, text);
}

static bool is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

struct wf_str wf_str_trim(struct wf_str str)
{
    while (str.bytes > 0 && is_space(str.data[0]))
        str = wf_str_from(str, 1);
    while (str.bytes > 0 && is_space(str.data[str.bytes - 1]))
        str.bytes--;
    return str;
}

bool wf_str_take_natural(struct wf_str *str, uint64_t *natural)
{
    uint64_t value = 0;
    size_t digits = 0;
    for (; digits < str->bytes && wf_is_digit(str->data[digits]); digits++)
        if (!wf_multiply(value, 10, &value) ||
            !wf_add(value, (uint64_t)(str->data[digits] - '0'), &value))
            return false;
    if (digits == 0)
        return false;
    *str = wf_str_from(*str, digits);
    *natural = value;
    return true;
}

bool wf_str_to_natural(struct wf_str str, uint64_t *natural)
{
    uint64_t value;
    if (!wf_str_take_natural(&str, &value) || str.bytes > 0)
        return false;
    *natural = value;
    return true;
}

bool wf_is_among(struct wf_str word, const char *words)
{
    for (struct wf_str rest = wf_str_of(words); rest.bytes > 0;)
        if (wf_str_equal(wf_str_take_until(&rest, ' '), word))
            return true;
    return false;
}
