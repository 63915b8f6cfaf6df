#include "fs/commands/diff_progress.h"

#include <stdio.h>

#include <unistd.h>

#define REDRAW_SECONDS 0.1
#define ESTIMATE_AFTER_SECONDS 1
#define BAR_WIDTH 24
#define LINE_WIDTH 64

static double now(void)
{
    return (double)wf_now() / 1e9;
}

struct wf_progress wf_progress_begin(void)
{
    return (struct wf_progress){.enabled = isatty(STDERR_FILENO), .began = now()};
}

/* Stands in for a cancel, which is asked often enough. It never cancels. */
static bool redraw(void *context)
{
    struct wf_progress *progress = context;
    double time = now();
    if (progress->total_elements == 0 || time - progress->drawn < REDRAW_SECONDS)
        return false;
    progress->drawn = time;

    const struct wf_pass *pass = progress->current;
    double current = wf_pass_progress(pass) * (double)pass->plan.tensor->elements;
    double share = ((double)progress->done_elements + current) / (double)progress->total_elements;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    char estimate[32] = "";
    if (share > 0 && time - progress->began >= ESTIMATE_AFTER_SECONDS)
        snprintf(estimate, sizeof estimate, "%.0f s left",
                 (time - progress->began) * (1 - share) / share);
    fprintf(stderr, "\rcomparing [%-*s] %3d%%  %-20s", BAR_WIDTH, bar, (int)(100 * share),
            estimate);
    return false;
}

bool wf_progress_follow(struct wf_progress *progress, struct wf_pass *pass, struct wf_error *error)
{
    if (!progress->enabled)
        return wf_pass_wait(pass, NULL, error);
    progress->current = pass;
    redraw(progress);
    bool ok = wf_pass_wait(pass, &(struct wf_cancel){redraw, progress}, error);
    progress->done_elements += pass->plan.tensor->elements;
    return ok;
}

void wf_progress_erase(struct wf_progress *progress)
{
    if (progress->drawn > 0)
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    progress->drawn = 0;
}
