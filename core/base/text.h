/*
 * Text functions that ignore the locale. A program that links us may set one in which 0.5 is
 * written "0,5", or in which "I" is not the capital of "i". `make lint-layers` refuses the libc
 * functions that these replace.
 */
#ifndef WF_BASE_TEXT_H
#define WF_BASE_TEXT_H

#include "core/base/base.h"

#include <locale.h>
#include <stdarg.h>

static inline bool wf_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline char wf_to_lower(char character)
{
    return (char)(character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
}

static inline bool wf_is_letter(char character)
{
    return wf_to_lower(character) >= 'a' && wf_to_lower(character) <= 'z';
}

static inline bool wf_is_letter_or_digit(char character)
{
    return wf_is_letter(character) || wf_is_digit(character);
}

/* The "C" locale, for the functions of libc whose names end in _l. */
locale_t wf_c_locale(void);

/* These three do what their namesakes in libc do. */
int wf_snprintf(char *out, size_t bytes, const char *format, ...) WF_PRINTF(3, 4);
int wf_vsnprintf(char *out, size_t bytes, const char *format, va_list arguments) WF_PRINTF(3, 0);
double wf_strtod(const char *text, char **end);

/* Whether `name` matches a shell pattern. The flags are those of fnmatch. */
bool wf_glob_matches(const char *pattern, const char *name, int flags);

/* These two take ASCII letters of either case as equal. */
bool wf_str_is_any_case(struct wf_str str, const char *text);
bool wf_str_starts_with_any_case(struct wf_str str, const char *prefix);

/* Whether `word` is among `words`, which have spaces between them. */
bool wf_is_among(struct wf_str word, const char *words);

/* Returns `str` without white space at either end. */
struct wf_str wf_str_trim(struct wf_str str);

/* Takes the decimal digits that `str` starts with. Fails if there are none, or on overflow. */
bool wf_str_take_natural(struct wf_str *str, uint64_t *natural);

/* Fails unless all of `str` is such a number, and then leaves `natural` as it is. */
bool wf_str_to_natural(struct wf_str str, uint64_t *natural);

#endif
