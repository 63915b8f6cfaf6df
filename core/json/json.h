/*
 * All parsing of JSON. Numbers stay exact, strings may hold NUL, and of two members with one name
 * the last counts, as in Python.
 *
 * The syntax is RFC 8259's, and also a byte order mark, Python's bare NaN, Infinity and -Infinity,
 * and invalid UTF-8 in strings. Where a call fails, the error's code is ENOMEM if memory ran out.
 */
#ifndef WF_JSON_H
#define WF_JSON_H

#include "core/base/arena.h"
#include "core/base/error.h"

/* Any value in a parsed text. */
struct wf_json;

/* Fails, naming the limit, for a text that is too long to parse. */
bool wf_json_check_size(uint64_t bytes, struct wf_error *error);

/* `arena` owns the tree, which does not point into `text`. */
const struct wf_json *wf_json_parse(struct wf_str text, struct wf_arena *arena,
                                    struct wf_error *error);

/* `member` is valid only until the visitor returns. */
typedef bool wf_json_visitor(const struct wf_json *member, void *context, struct wf_error *error);

/* Visits the members of one large object in order, without ever holding all of its tree. */
bool wf_json_parse_members(struct wf_str text, wf_json_visitor *visit, void *context,
                           struct wf_error *error);

/* All of these take NULL and items of any type, so that lookups can be chained. */

bool wf_json_is_null(const struct wf_json *item);
bool wf_json_is_true(const struct wf_json *item);
bool wf_json_is_false(const struct wf_json *item);
bool wf_json_is_bool(const struct wf_json *item);
bool wf_json_is_number(const struct wf_json *item);
bool wf_json_is_string(const struct wf_json *item);
bool wf_json_is_array(const struct wf_json *item);
bool wf_json_is_object(const struct wf_json *item);

/* These iterate over an array's elements or an object's members, and give NULL past the last. */
const struct wf_json *wf_json_first(const struct wf_json *container);
const struct wf_json *wf_json_next(const struct wf_json *item);

#define WF_JSON_EACH(item, container)                                                              \
    for (const struct wf_json *(item) = wf_json_first(container); (item);                          \
         (item) = wf_json_next(item))

/* These two take linear time. */
const struct wf_json *wf_json_at(const struct wf_json *container, size_t index);
size_t wf_json_count(const struct wf_json *container);

/* Returns the last member of that name, as in Python, or NULL. It walks the whole object. */
const struct wf_json *wf_json_get(const struct wf_json *object, const char *name);

/* These return a member's name and a string's value, with a NUL after them; else "". */
struct wf_str wf_json_name(const struct wf_json *member);
struct wf_str wf_json_string(const struct wf_json *item);

/* Returns a number as it was written; for other items, "". */
struct wf_str wf_json_spelling(const struct wf_json *item);

/* Returns the nearest double; for other items, NaN. */
double wf_json_number(const struct wf_json *item);

/* These succeed for a number that has no fraction or exponent and fits the type. It is exact. */
bool wf_json_natural(const struct wf_json *item, uint64_t *natural);
bool wf_json_integer(const struct wf_json *item, int64_t *integer);

/* Returns `text` without a leading byte order mark and white space. */
struct wf_str wf_json_skip_lead(struct wf_str text);

#endif
