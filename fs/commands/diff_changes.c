/* The parts of the report that show settings and keys. Long values show where they first differ. */
#include "core/base/utf8.h"
#include "core/model/print.h"
#include "fs/commands/diff_report.h"
#include "fs/terminal/output.h"

#include <inttypes.h>

#define VALUE_WIDTH 60
#define LEAD_BYTES 20 /* of a long text, shown before its first difference */
#define MAX_LISTED 30

static bool is_text(const struct wf_value *value)
{
    return value->type == WF_STRING || value->type == WF_JSON;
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
            if (!(has_x && has_y && wf_values_equal(&x, &y)) && parting.differing++ == 0)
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

/* A setting is compared by meaning, so its type does not matter. */
static void print_change(struct wf_buffer *out, const struct wf_key_change *change,
                         bool shows_types)
{
    bool has_both = change->sides[0] && change->sides[1];
    struct wf_value values[2] = {{0}};
    for (unsigned s = 0; s < 2 && has_both; s++)
        values[s] = change->sides[s]->value;
    for (unsigned s = 0; s < 2; s++) {
        const struct wf_key *key = change->sides[s];
        if (!key)
            continue;
        wf_buffer_printf(out, "  %c %s", s == 0 ? '-' : '+', key->name.shown);
        if (shows_types) {
            wf_buffer_add_text(out, " (");
            wf_print_type(out, &key->value);
            wf_buffer_add_char(out, ')');
        }
        wf_buffer_add_text(out, ": ");
        if (has_both)
            print_at_parting(out, values, s);
        else
            wf_print_brief(out, &key->value, VALUE_WIDTH);
        wf_buffer_add_char(out, '\n');
    }
    if (change->remark)
        wf_buffer_printf(out, "    %s\n", change->remark);
    else if (has_both)
        print_where(out, values);
}

struct section {
    const char *title;
    bool (*includes)(const struct wf_key_change *change);
    bool shows_types;
};

static bool print_section(struct wf_buffer *out, const struct wf_changes *changes,
                          struct section section, bool in_full)
{
    size_t listed = 0;
    WF_EACH_CHANGE(change, changes) {
        if (section.includes && !section.includes(change))
            continue;
        if (listed++ == 0)
            wf_buffer_printf(out, "%s (- in A, + in B):\n", section.title);
        if (in_full || listed <= MAX_LISTED)
            print_change(out, change, section.shows_types);
        if (!wf_output_if_full(out))
            return false;
    }
    if (!in_full && listed > MAX_LISTED)
        wf_buffer_printf(out, "  and %zu more, which --all lists\n", listed - MAX_LISTED);
    return true;
}

static bool counts(const struct wf_key_change *change)
{
    return change->counts;
}

static bool is_not_held(const struct wf_key_change *change)
{
    return !change->counts;
}

bool wf_diff_print_settings(struct wf_buffer *out, const struct wf_changes *settings, bool in_full)
{
    struct section changed = {"Changed settings", counts, false};
    struct section not_held = {"Settings that only one side can hold", is_not_held, false};
    bool ok = print_section(out, settings, changed, in_full) &&
              print_section(out, settings, not_held, in_full);
    if (settings->list.bytes > 0)
        wf_buffer_add_char(out, '\n');
    return ok;
}

static bool is_comparable(const struct wf_key_change *change)
{
    return !change->source;
}

struct source {
    const char *name;
    size_t count;
};

/* Counts the keys of side `s` that the other side could not have, by where they come from. */
static size_t count_sources(const struct wf_changes *keys, unsigned s, struct source *sources)
{
    size_t count = 0;
    WF_EACH_CHANGE(change, keys) {
        if (!change->source || !change->sides[s])
            continue;
        size_t i = 0;
        while (i < count && sources[i].name != change->source)
            i++;
        if (i == count)
            sources[count++] = (struct source){change->source, 0};
        sources[i].count++;
    }
    return count;
}

static void print_sources(struct wf_buffer *out, const struct wf_changes *keys)
{
    bool has_begun = false;
    for (unsigned s = 0; s < 2; s++) {
        struct source sources[WF_MAX_SIDE_FILE_KINDS + 1];
        size_t count = count_sources(keys, s, sources);
        if (count > 0)
            wf_buffer_printf(out, "%s in %c:", has_begun ? ". Only" : "Keys only", "AB"[s]);
        for (size_t i = 0; i < count; i++)
            wf_buffer_printf(out, "%s %zu %s", i > 0 ? "," : "", sources[i].count, sources[i].name);
        has_begun |= count > 0;
    }
    if (has_begun)
        wf_buffer_add_text(out, ".\n");
}

bool wf_diff_print_keys(struct wf_buffer *out, const struct wf_changes *keys, bool in_full)
{
    struct section section = {"Changed keys", in_full ? NULL : is_comparable, true};
    if (!print_section(out, keys, section, in_full))
        return false;
    if (!in_full)
        print_sources(out, keys);
    if (keys->list.bytes > 0)
        wf_buffer_add_char(out, '\n');
    return true;
}
