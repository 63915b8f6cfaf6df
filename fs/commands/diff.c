/* `weightfs diff`. core/compare/ does the comparing, and the files beside this one print. */
#include "core/compare/diff.h"

#include "core/compare/json.h"
#include "fs/commands/command.h"
#include "fs/commands/diff_report.h"
#include "fs/terminal/log.h"
#include "fs/terminal/output.h"
#include "fs/terminal/progress.h"

/* These are the exit statuses of diff(1). */
enum {
    EXIT_SAME = 0,
    EXIT_DIFFERENT = 1,
    EXIT_TROUBLE = 2,
};

static struct wf_str text_of(const struct wf_buffer *buffer)
{
    return (struct wf_str){buffer->data, buffer->bytes};
}

static void show_progress(void *context, double share)
{
    (void)context;
    wf_progress_set(share);
}

static struct wf_diff_request request_of(const struct wf_options *options)
{
    unsigned flags = options->flags;
    return (struct wf_diff_request){
        .a = options->operands[0],
        .b = (const char *const *)options->operands + 1,
        .b_count = (size_t)options->operand_count - 1,
        .options = &options->open,
        .tolerance = options->tolerance,
        .strictness = flags & WF_FLAG_TSV         ? WF_COUNT_TENSORS
                      : flags & WF_FLAG_TOLERANCE ? WF_COUNT_SETTINGS
                                                  : WF_COUNT_ALL,
        .measures_common_rows = !(flags & (WF_FLAG_TSV | WF_FLAG_JSON)),
        .progress = show_progress,
    };
}

static bool check_usage(const struct wf_options *options, struct wf_error *error)
{
    if (!(options->flags & WF_FLAG_TSV))
        return true;
    if (options->flags & WF_FLAG_JSON)
        return wf_fail(error, "give either --tsv or --json");
    return options->operand_count <= 2 ||
           wf_fail(error, "--tsv takes only one B; --json takes several");
}

/* A B that is made from A begins with A's warnings, which are logged once. */
static void log_warnings(const struct wf_diff *diff)
{
    struct wf_str of_a = text_of(&diff->comparisons[0].pairing.sides[0].model->warnings.lines);
    wf_log_warnings(of_a);
    for (size_t i = 0; i < diff->count; i++) {
        struct wf_str of_b = text_of(&diff->comparisons[i].pairing.sides[1].model->warnings.lines);
        bool repeats = of_a.bytes > 0 && of_b.bytes >= of_a.bytes &&
                       memcmp(of_a.data, of_b.data, of_a.bytes) == 0;
        wf_log_warnings(repeats ? wf_str_from(of_b, of_a.bytes) : of_b);
    }
}

static void log_doubts(const struct wf_diff *diff, const struct wf_comparison *comparison)
{
    if (comparison->verdict != WF_VERDICT_UNKNOWN || comparison->failures.bytes > 0)
        return;
    for (struct wf_str rest = text_of(&comparison->doubts); rest.bytes > 0;) {
        struct wf_str line = wf_str_take_until(&rest, '\n');
        wf_log("%s%sno difference was found, but %.*s, so the models may differ",
               diff->count > 1 ? comparison->b.name : "", diff->count > 1 ? ": " : "",
               (int)line.bytes, line.data);
    }
}

static void log_failures(const struct wf_comparison *comparison)
{
    for (struct wf_str rest = text_of(&comparison->failures); rest.bytes > 0;) {
        struct wf_str line = wf_str_take_until(&rest, '\n');
        wf_log("%.*s", (int)line.bytes, line.data);
    }
}

static bool print_json(const struct wf_diff *diff)
{
    struct wf_buffer out = {0};
    bool ok = wf_diff_write_json(&out, diff, wf_output_if_full) && wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}

static bool print_table(const struct wf_comparison *comparison)
{
    if (wf_diff_has_no_match(comparison))
        wf_log("no tensor names match between the two models");
    return wf_diff_print_table(comparison);
}

static bool print(const struct wf_diff *diff, unsigned flags)
{
    if (flags & WF_FLAG_JSON)
        return print_json(diff);
    if (flags & WF_FLAG_TSV)
        return print_table(diff->comparisons);
    wf_output_escape_bidi();
    bool in_full = flags & WF_FLAG_ALL;
    for (size_t i = 0; i < diff->count && (in_full || diff->count == 1); i++)
        if (!wf_diff_print_report(diff, &diff->comparisons[i], in_full))
            return false;
    return diff->count == 1 || wf_diff_print_overview(diff);
}

static bool compare(struct wf_diff *diff, struct wf_context *context,
                    const struct wf_diff_request *request, struct wf_error *error)
{
    wf_progress_begin(&context->remote.traffic, "opening", false);
    bool ok = wf_diff_open(diff, context, request, error);
    wf_progress_end();
    if (!ok)
        return false;
    log_warnings(diff);
    wf_progress_begin(&context->remote.traffic, "comparing", true);
    ok = wf_diff_run(diff, error);
    wf_progress_end();
    for (size_t i = 0; ok && i < diff->count; i++)
        log_failures(&diff->comparisons[i]);
    return ok;
}

int wf_command_diff(const struct wf_options *options)
{
    static const int statuses[] = {[WF_VERDICT_SAME] = EXIT_SAME,
                                   [WF_VERDICT_DIFFERENT] = EXIT_DIFFERENT,
                                   [WF_VERDICT_UNKNOWN] = EXIT_TROUBLE};
    struct wf_error error;
    struct wf_diff diff = {0};
    struct wf_diff_request request = request_of(options);
    struct wf_context *context =
        check_usage(options, &error) ? wf_context_new(&options->context, &error) : NULL;
    bool ok = context && compare(&diff, context, &request, &error);
    if (!ok)
        wf_log_error(&error);
    ok = ok && print(&diff, options->flags);
    for (size_t i = 0; ok && i < diff.count; i++)
        log_doubts(&diff, &diff.comparisons[i]);
    int status = ok ? statuses[wf_diff_verdict(&diff)] : EXIT_TROUBLE;
    wf_diff_free(&diff);
    wf_context_free(context);
    return status;
}
