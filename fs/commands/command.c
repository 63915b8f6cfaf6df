#include "fs/commands/command.h"

#include "core/open/steps.h"
#include "fs/terminal/log.h"
#include "fs/terminal/progress.h"

#define MAX_LOGGED_WARNINGS 20

void wf_log_warnings(struct wf_str lines)
{
    size_t count = 0;
    while (lines.bytes > 0) {
        struct wf_str line = wf_str_take_until(&lines, '\n');
        if (++count <= MAX_LOGGED_WARNINGS)
            wf_log("warning: %.*s", (int)line.bytes, line.data);
    }
    if (count > MAX_LOGGED_WARNINGS)
        wf_log("warning: %zu more are in warnings.txt", count - MAX_LOGGED_WARNINGS);
}

bool wf_opened_load(struct wf_opened *opened, const char *path, const struct wf_options *options)
{
    struct wf_error error;
    struct wf_context *context = wf_context_new(&options->context, &error);
    *opened = (struct wf_opened){.context = context};
    if (!context)
        return wf_log_error(&error);
    wf_progress_begin(&context->remote.traffic, "opening", false);
    struct wf_model *stored = wf_model_open(context, path, &options->open, &error);
    opened->model = wf_steps_apply(context, stored, &options->open, &error);
    wf_progress_end();
    if (opened->model)
        opened->tree = wf_tree_open(context, opened->model, &error);
    if (!opened->tree)
        return wf_log_error(&error);
    wf_log_warnings(wf_tree_warnings(opened->tree));
    return true;
}

void wf_opened_close(struct wf_opened *opened)
{
    wf_tree_close(opened->tree);
    wf_model_close(opened->model);
    wf_context_free(opened->context);
}
