#include "core/compare/json.h"

#include "core/base/decimal.h"
#include "core/model/derived.h"
#include "core/model/print.h"

#include <inttypes.h>

struct writer {
    struct wf_buffer *out;
    bool (*drain)(struct wf_buffer *out);
    bool failed;
};

/* NULL is null. */
static void add_text(struct wf_buffer *out, const char *name, const char *text)
{
    wf_buffer_printf(out, ", \"%s\": ", name);
    if (text)
        wf_escape_json(out, wf_str_of(text));
    else
        wf_buffer_add_text(out, "null");
}

static void add_number(struct wf_buffer *out, const char *name, double number)
{
    wf_buffer_printf(out, ", \"%s\": ", name);
    if (isfinite(number))
        wf_print_float(out, number, false);
    else
        wf_buffer_add_text(out, isnan(number) ? "null" : number > 0 ? "\"inf\"" : "\"-inf\"");
}

static void add_lines(struct wf_buffer *out, const char *name, const struct wf_buffer *first,
                      const struct wf_buffer *second)
{
    const struct wf_buffer *parts[] = {first, second};
    const char *comma = "";
    wf_buffer_printf(out, ",\n  \"%s\": [", name);
    for (size_t i = 0; i < WF_COUNT(parts); i++)
        for (struct wf_str rest = {parts[i]->data, parts[i]->bytes}; rest.bytes > 0; comma = ", ") {
            wf_buffer_add_text(out, comma);
            wf_escape_json(out, wf_str_take_until(&rest, '\n'));
        }
    wf_buffer_add_char(out, ']');
}

static void add_size(struct wf_buffer *out, struct wf_totals totals)
{
    wf_buffer_printf(out, ", \"bytes\": %" PRIu64, totals.bytes);
    add_number(out, "bits_per_weight", wf_bits_per_weight(totals));
}

/* With no distance, no figure exists. */
static void add_figures(struct wf_buffer *out, struct wf_figures figures,
                        const struct wf_distance *distance)
{
    add_number(out, "max_abs", figures.max_abs);
    add_number(out, "rmse", figures.rmse);
    add_number(out, "rel_l2", figures.rel_l2);
    add_number(out, "cosine", figures.cosine);
    if (distance)
        wf_buffer_printf(out, ", \"nonfinite\": %" PRIu64, distance->nonfinite);
    else
        add_text(out, "nonfinite", NULL);
    add_number(out, "weighted_l2", figures.weighted_l2);
}

static void begin_row(struct writer *writer, bool is_first, struct wf_str name)
{
    writer->failed = writer->failed || (writer->drain && !writer->drain(writer->out));
    wf_buffer_add_text(writer->out, is_first ? "\n   {\"name\": " : ",\n   {\"name\": ");
    wf_escape_json(writer->out, name);
}

static void add_changes(struct writer *writer, const char *name, const struct wf_changes *changes,
                        bool counted)
{
    struct wf_buffer *out = writer->out;
    size_t rows = 0;
    wf_buffer_printf(out, ",\n  \"%s\": [", name);
    WF_EACH_CHANGE(change, changes) {
        if (change->counts != counted || writer->failed)
            continue;
        begin_row(writer, rows++ == 0, wf_name_for_json(wf_change_name(change)));
        for (unsigned s = 0; s < 2; s++) {
            wf_buffer_printf(out, ", \"%c\": ", "ab"[s]);
            if (change->sides[s])
                wf_print_json(out, &change->sides[s]->value);
            else
                wf_buffer_add_text(out, "null");
        }
        if (change->remark)
            add_text(out, "remark", change->remark);
        wf_buffer_add_char(out, '}');
    }
    wf_buffer_add_char(out, ']');
}

static void add_finding(struct wf_buffer *out, const struct wf_finding *finding)
{
    struct wf_pair pair = finding->pair;
    bool has_figures = finding->has_figures && finding->status != WF_OTHER_SHAPE;
    add_text(out, "status", wf_status_name(finding->status));
    add_text(out, "dtype_a", pair.a ? pair.a->dtype_name : NULL);
    add_text(out, "dtype_b", pair.b ? pair.b->dtype_name : NULL);
    add_figures(out, has_figures ? finding->figures : WF_NO_FIGURES,
                has_figures ? &finding->distance : NULL);
    add_text(out, "stored_a", pair.a ? wf_tensor_as_stored(pair.a)->name.shown : NULL);
    add_text(out, "stored_b", pair.b ? wf_tensor_as_stored(pair.b)->name.shown : NULL);
    wf_buffer_add_text(out, pair.is_exempt ? ", \"exempt\": true}" : "}");
}

static void add_comparison(struct writer *writer, const struct wf_comparison *comparison)
{
    struct wf_buffer *out = writer->out;
    const struct wf_distance *overall = &comparison->overall;
    wf_buffer_add_text(out, "\n {\"b\": ");
    wf_escape_json(out, wf_str_of(comparison->b.name));
    add_text(out, "verdict", wf_verdict_name(comparison->verdict));
    add_size(out, comparison->b.totals);
    wf_buffer_printf(out, ",\n  \"overall\": {\"values\": %" PRIu64,
                     overall->pairs + overall->skipped);
    add_figures(out, wf_overall_figures(comparison), overall);
    wf_buffer_add_char(out, '}');

    add_lines(out, "notes", &comparison->pairing.notes, &comparison->caveats);
    add_lines(out, "unread", &comparison->failures, &comparison->doubts);
    add_changes(writer, "settings", &comparison->settings, true);
    add_changes(writer, "not_held", &comparison->settings, false);
    add_changes(writer, "keys", &comparison->keys, true);
    wf_buffer_add_text(out, ",\n  \"tensors\": [");
    for (size_t i = 0; i < comparison->count && !writer->failed; i++) {
        begin_row(writer, i == 0, wf_str_of(wf_finding_name(&comparison->findings[i])));
        add_finding(out, &comparison->findings[i]);
    }
    wf_buffer_add_text(out, "]}");
}

bool wf_diff_write_json(struct wf_buffer *out, const struct wf_diff *diff,
                        bool (*drain)(struct wf_buffer *out))
{
    struct writer writer = {.out = out, .drain = drain};
    wf_buffer_add_text(out, "{\"a\": ");
    wf_escape_json(out, wf_str_of(diff->a.name));
    add_size(out, diff->a.totals);
    wf_buffer_add_text(out, ", \"comparisons\": [");
    for (size_t i = 0; i < diff->count && !writer.failed; i++) {
        wf_buffer_add_text(out, i > 0 ? "," : "");
        add_comparison(&writer, &diff->comparisons[i]);
    }
    wf_buffer_add_text(out, "]}\n");
    return !writer.failed;
}
