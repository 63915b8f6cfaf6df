/* weightfs_diff */
#include "core/compare/diff.h"

#include "core/compare/json.h"
#include "fs/library/handles.h"

struct comparing {
    struct wf_diff_request request;
    const char *const *options;
    struct wf_buffer json;
};

static bool compare(void *argument, const struct wf_cancel *cancel, struct wf_error *error)
{
    struct comparing *comparing = argument;
    struct wf_options options = wf_options_default();
    struct wf_diff_request request = comparing->request;
    struct wf_diff diff = {0};
    request.options = &options.open;
    request.cancel = cancel;
    struct wf_context *context = wf_options_apply_each(&options, comparing->options, error)
                                     ? wf_context_new(&options.context, error)
                                     : NULL;
    bool ok = context && wf_diff_open(&diff, context, &request, error) &&
              wf_diff_run(&diff, error) && wf_diff_write_json(&comparing->json, &diff, NULL);
    wf_diff_free(&diff);
    wf_context_free(context);
    wf_options_free(&options);
    return ok;
}

char *weightfs_diff(const char *a, const char *const *b, const char *const *options,
                    double tolerance)
{
    struct comparing comparing = {{.a = a, .b = b}, .options = options};
    while (b && b[comparing.request.b_count])
        comparing.request.b_count++;
    if (tolerance >= 0) {
        comparing.request.tolerance = tolerance;
        comparing.request.strictness = WF_COUNT_SETTINGS;
    }
    return wf_give_text(&comparing.json, wf_call_alone(compare, &comparing));
}
