#include "fs/commands/diff_keys.h"

#include "core/base/utf8.h"
#include "core/model/print.h"
#include "fs/commands/command.h"
#include "fs/terminal/output.h"

#include <inttypes.h>
#include <stdlib.h>

#define VALUE_WIDTH 60
#define LEAD_BYTES 20 /* of a long text, shown before its first difference */
#define MAX_LISTED 30

static bool is_text(const struct wf_value *value)
{
    return value->type == WF_STRING || value->type == WF_JSON;
}

/* The usual case for a vocabulary, and much quicker to tell than the general one. */
static bool are_stored_alike(const struct wf_array *a, const struct wf_array *b)
{
    return a->length_bytes == b->length_bytes && a->elements.big_endian == b->elements.big_endian &&
           wf_str_equal((struct wf_str){(const char *)a->elements.next, a->elements.left},
                        (struct wf_str){(const char *)b->elements.next, b->elements.left});
}

/* Neither a GGUF's version nor its byte order counts. Floats are compared by their bits. */
static bool are_equal(const struct wf_value *a, const struct wf_value *b)
{
    if (a->type != b->type)
        return false;
    if (is_text(a))
        return wf_str_equal(a->string, b->string);
    if (a->type == WF_F32)
        return wf_load_u32(&a->f32) == wf_load_u32(&b->f32);
    if (a->type != WF_ARRAY)
        return a->natural == b->natural;

    struct wf_array rest[] = {a->array, b->array};
    if (rest[0].type != rest[1].type || rest[0].count != rest[1].count)
        return false;
    if (are_stored_alike(&rest[0], &rest[1]))
        return true;
    for (struct wf_value x, y; wf_array_take(&rest[0], &x) && wf_array_take(&rest[1], &y);)
        if (!are_equal(&x, &y))
            return false;
    return true;
}

bool wf_key_changes_find(struct wf_key_changes *changes, const struct wf_model *a,
                         const struct wf_model *b, struct wf_error *error)
{
    *changes = (struct wf_key_changes){
        .models = {a, b},
        .pairs = calloc(1 + (size_t)a->key_count + b->key_count, sizeof *changes->pairs),
    };
    if (!changes->pairs)
        return wf_fail_memory(error);
    for (uint32_t i = 0, j = 0; i < a->key_count || j < b->key_count;) {
        int order = i < a->key_count ? -1 : 1;
        if (i < a->key_count && j < b->key_count)
            order = wf_name_compare(a->keys[i]->name.shown, b->keys[j]->name.shown);
        struct wf_key_pair pair = {
            {order <= 0 ? a->keys[i++] : NULL, order >= 0 ? b->keys[j++] : NULL}};
        if (order != 0 || !are_equal(&pair.sides[0]->value, &pair.sides[1]->value))
            changes->pairs[changes->count++] = pair;
    }
    return true;
}

/* Where two texts or two arrays first differ. */
struct parting {
    uint64_t at;        /* in bytes or elements */
    uint64_t differing; /* elements, counting those that only one side has */
    struct wf_value elements[2];
};

static struct parting find_parting(const struct wf_value *a, const struct wf_value *b)
{
    struct parting parting = {0};
    if (is_text(a) && is_text(b)) {
        while (parting.at < wf_min(a->string.bytes, b->string.bytes) &&
               a->string.data[parting.at] == b->string.data[parting.at])
            parting.at++;
    } else if (a->type == WF_ARRAY && b->type == WF_ARRAY && a->array.type == b->array.type) {
        struct wf_array rest[] = {a->array, b->array};
        for (uint64_t i = 0; i < wf_max(a->array.count, b->array.count); i++) {
            struct wf_value x = {0}, y = {0};
            bool has_x = wf_array_take(&rest[0], &x);
            bool has_y = wf_array_take(&rest[1], &y);
            if (!(has_x && has_y && are_equal(&x, &y)) && parting.differing++ == 0)
                parting = (struct parting){i, 1, {x, y}};
        }
    }
    return parting;
}

static bool is_long_text(const struct wf_value *value)
{
    return is_text(value) && value->string.bytes > VALUE_WIDTH / 2;
}

static void print_text_around(struct wf_buffer *out, struct wf_str text, uint64_t at)
{
    struct wf_str rest = text;
    while (text.bytes - rest.bytes + LEAD_BYTES < at)
        wf_utf8_take(&rest);
    wf_buffer_add_text(out, rest.bytes < text.bytes ? "..." : "");
    while (rest.bytes > 0 && text.bytes - rest.bytes + LEAD_BYTES < at + VALUE_WIDTH)
        wf_escape_line(out, wf_utf8_take(&rest).encoded);
    wf_buffer_add_text(out, rest.bytes > 0 ? "..." : "");
}

/* The part of a value of side `s` in which the other side's first differs from it. */
static void print_at_parting(struct wf_buffer *out, const struct wf_value values[2], unsigned s)
{
    const struct wf_value *value = &values[s];
    struct parting parting = find_parting(&values[0], &values[1]);
    if (parting.differing > 0 && parting.at > 0) {
        bool has_element = parting.at < value->array.count;
        const char *quote = has_element && value->array.type == WF_STRING ? "\"" : "";
        wf_buffer_printf(out, "[...%s%s", has_element ? ", " : "", quote);
        if (has_element)
            print_at_parting(out, parting.elements, s);
        wf_buffer_printf(out, "%s%s] (%" PRIu64 " elements)", quote,
                         parting.at + 1 < value->array.count ? ", ..." : "", value->array.count);
    } else if (is_long_text(value)) {
        print_text_around(out, value->string, parting.at);
    } else {
        wf_print_brief(out, value, VALUE_WIDTH);
    }
}

static void print_where(struct wf_buffer *out, const struct wf_value values[2])
{
    struct parting parting = find_parting(&values[0], &values[1]);
    if (parting.differing > 0) {
        wf_buffer_printf(out,
                         "    %" PRIu64 " of %" PRIu64 " elements %s, first at index %" PRIu64 "\n",
                         parting.differing, wf_max(values[0].array.count, values[1].array.count),
                         parting.differing == 1 ? "differs" : "differ", parting.at);
    } else if (is_text(&values[0]) && is_text(&values[1]) &&
               (is_long_text(&values[0]) || is_long_text(&values[1]))) {
        size_t line = 1;
        for (uint64_t i = 0; i < parting.at; i++)
            line += values[0].string.data[i] == '\n';
        wf_buffer_printf(
            out, "    %zu and %zu bytes, which first differ at offset %" PRIu64 ", in line %zu\n",
            values[0].string.bytes, values[1].string.bytes, parting.at, line);
    }
}

static void print_pair(struct wf_buffer *out, struct wf_key_pair pair)
{
    bool has_both = pair.sides[0] && pair.sides[1];
    struct wf_value values[2] = {{0}};
    for (unsigned s = 0; s < 2 && has_both; s++)
        values[s] = pair.sides[s]->value;
    for (unsigned s = 0; s < 2; s++) {
        const struct wf_key *key = pair.sides[s];
        if (!key)
            continue;
        wf_buffer_printf(out, "  %c %s (", "-+"[s], key -> name.shown);
        wf_print_type(out, &key->value);
        wf_buffer_add_text(out, "): ");
        if (has_both)
            print_at_parting(out, values, s);
        else
            wf_print_brief(out, &key->value, VALUE_WIDTH);
        wf_buffer_add_char(out, '\n');
    }
    if (has_both)
        print_where(out, values);
}

/* A key comes from a kind of side file, by its index, or else from the model's own format. */
#define FORMAT WF_MAX_SIDE_FILE_KINDS

static size_t provenance_of(const struct wf_key *key)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (kind->key && kind->reading != WF_SIDE_TEXT &&
            wf_str_starts_with(key->name.stored, kind->key))
            return i;
    return FORMAT;
}

/* Keys that the other model could not have, as it lacks their file or has another format. */
struct foreign_keys {
    bool can_have[2][FORMAT + 1];
    size_t counts[2][FORMAT + 1];
    size_t total;
};

static struct foreign_keys survey(const struct wf_model *const models[2])
{
    struct foreign_keys foreign = {0};
    for (unsigned s = 0; s < 2; s++) {
        for (uint32_t i = 0; i < models[s]->key_count; i++)
            foreign.can_have[s][provenance_of(models[s]->keys[i])] = true;
        foreign.can_have[s][FORMAT] = strcmp(models[0]->format, models[1]->format) == 0;
    }
    return foreign;
}

static bool count_if_foreign(struct foreign_keys *foreign, struct wf_key_pair pair)
{
    unsigned s = pair.sides[1] != NULL;
    size_t provenance = provenance_of(pair.sides[s]);
    if (pair.sides[!s] || foreign->can_have[!s][provenance])
        return false;
    foreign->counts[s][provenance]++;
    foreign->total++;
    return true;
}

size_t wf_key_changes_count_foreign(const struct wf_key_changes *changes)
{
    struct foreign_keys foreign = survey(changes->models);
    for (size_t i = 0; i < changes->count; i++)
        count_if_foreign(&foreign, changes->pairs[i]);
    return foreign.total;
}

static void print_foreign(struct wf_buffer *out, const struct foreign_keys *foreign,
                          const struct wf_model *const models[2])
{
    const char *lead = "Keys only in";
    for (unsigned s = 0; s < 2; s++) {
        bool has_begun = false;
        for (size_t i = 0; i <= FORMAT; i++) {
            if (foreign->counts[s][i] == 0)
                continue;
            if (has_begun)
                wf_buffer_add_char(out, ',');
            else
                wf_buffer_printf(out, "%s %c:", lead, "AB"[s]);
            wf_buffer_printf(out, i < FORMAT ? " %zu %s*" : " %zu of %s", foreign->counts[s][i],
                             i < FORMAT ? wf_side_file_kind_at(i)->key : models[s]->format);
            has_begun = true;
            lead = ". Only in";
        }
    }
    wf_buffer_add_text(out, ".\n");
}

bool wf_key_changes_print(struct wf_buffer *out, const struct wf_key_changes *changes, bool in_full)
{
    struct foreign_keys foreign = survey(changes->models);
    size_t listed = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (!in_full && count_if_foreign(&foreign, changes->pairs[i]))
            continue;
        if (listed++ == 0)
            wf_buffer_add_text(out, "Changed keys (- in A, + in B):\n");
        if (in_full || listed <= MAX_LISTED)
            print_pair(out, changes->pairs[i]);
        if (!wf_output_if_full(out))
            return false;
    }
    if (!in_full && listed > MAX_LISTED)
        wf_buffer_printf(out, "  and %zu more, which --all lists\n", listed - MAX_LISTED);
    if (foreign.total > 0)
        print_foreign(out, &foreign, changes->models);
    if (changes->count > 0)
        wf_buffer_add_char(out, '\n');
    return true;
}
