/*
 * All parsing of JSON. cJSON builds the trees, and these calls make up for what it loses or lets
 * through. Walk a tree with cJSON_ArrayForEach and cJSON_Is*, but read it with the calls below:
 * cJSON's own lookup finds the first of two equal names, its strings end at \u0000, its numbers
 * are doubles, and `valueint` is put to another use here.
 *
 * The syntax is RFC 8259's, and also a byte order mark, Python's bare NaN, Infinity and -Infinity,
 * and invalid UTF-8 in strings. Where a call fails, the error's code is ENOMEM if memory ran out.
 */
#ifndef WF_JSON_H
#define WF_JSON_H

#include "core/model/model.h"

#include <cJSON.h>

/* Fails, naming the limit, for a text that is too long to parse. */
bool wf_json_check_size(uint64_t bytes, struct wf_error *error);

/* The tree lies in `arena` and does not borrow `text`. Never pass it to cJSON_Delete. */
const cJSON *wf_json_parse(struct wf_str text, struct wf_arena *arena, struct wf_error *error);

/* `member` lasts until the call returns. */
typedef bool wf_json_visitor(const cJSON *member, void *context, struct wf_error *error);

/* Visits the members of one large object in order, without ever holding all of its tree. */
bool wf_json_parse_members(struct wf_str text, wf_json_visitor *visit, void *context,
                           struct wf_error *error);

/* Parses a file that holds an object, and narrows `access` by it. An error names the path. */
const cJSON *wf_json_parse_file(const char *path, struct wf_access *access, struct wf_arena *arena,
                                struct wf_error *error);

/*
 * After a failed wf_json_parse_file: whether the file is unusable for good, as opposed to a failure
 * of memory or the disk. Only such a file may be ignored, or a passing fault would change a model.
 */
bool wf_json_is_unusable(const struct wf_error *error);

/*
 * Loads the optional file `name` from `folder`, which may be NULL. `*config` is NULL if it is
 * absent or, after a warning, unusable. Fails only where memory or the disk does.
 */
bool wf_json_load_config(struct wf_model *model, const char *folder, const char *name,
                         struct wf_arena *arena, const cJSON **config, struct wf_error *error);

/* All of these take NULL and items of any type, so that lookups can be chained. */

/* The last member of that name, as in Python, or NULL. It walks the whole object. */
const cJSON *wf_json_get(const cJSON *object, const char *name);

/* A member's name and a string's value; empty for other items. A NUL follows both. */
struct wf_str wf_json_name(const cJSON *member);
struct wf_str wf_json_string(const cJSON *item);

/* A number as it was written; empty for other items. */
struct wf_str wf_json_spelling(const cJSON *item);

/* True for a number without fraction or exponent that fits, which is then exact. */
bool wf_json_natural(const cJSON *item, uint64_t *natural);
bool wf_json_integer(const cJSON *item, int64_t *integer);

/* `text` without a byte order mark and white space at its start. */
struct wf_str wf_json_skip_lead(struct wf_str text);

#endif
