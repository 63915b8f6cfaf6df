#include "fs/terminal/progress.h"

#include "fs/terminal/log.h"

#include <stdio.h>
#include <unistd.h>

#define REDRAW_AFTER (100 * WF_MILLISECOND)
#define SHOW_AFTER (300 * WF_MILLISECOND)
#define ESTIMATE_AFTER WF_SECOND
#define BAR_WIDTH 24

/* A thread draws the line, so that it is updated while the command waits. */
static pthread_t thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static struct progress {
    struct wf_traffic *traffic;
    const char *verb; /* NULL unless the thread runs */
    bool at_once;
    uint64_t began;
    double share; /* how much is done; below 0 if that is unknown */
} progress;

static void draw(void)
{
    char status[WF_MESSAGE_BYTES];
    wf_traffic_get_status(progress.traffic, status);
    uint64_t elapsed = wf_now() - progress.began;
    bool is_remote = *status;
    if (!progress.at_once && (!is_remote || elapsed < SHOW_AFTER))
        return;

    char fetched[48] = "";
    if (is_remote)
        (void)snprintf(fetched, sizeof fetched, "  %.1f MB fetched",
                       (double)progress.traffic->bytes / 1e6);
    double share = progress.share;
    if (share < 0) {
        wf_log_status("%s:%s, %s", progress.verb, fetched + is_remote, status);
        return;
    }
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    char estimate[32] = "";
    if (share > 0 && elapsed >= ESTIMATE_AFTER)
        (void)snprintf(estimate, sizeof estimate, "  %.0f s left",
                       (double)elapsed / WF_SECOND * (1 - share) / share);
    wf_log_status("%s [%-*s] %3d%%%s%s", progress.verb, BAR_WIDTH, bar, (int)(100 * share), fetched,
                  estimate);
}

static void *keep_drawing(void *argument)
{
    pthread_mutex_lock(&lock);
    while (progress.verb) {
        wf_wait_until(&ended, &lock, wf_now() + REDRAW_AFTER);
        if (progress.verb)
            draw();
    }
    pthread_mutex_unlock(&lock);
    return argument;
}

void wf_progress_begin(struct wf_traffic *traffic, const char *verb, bool at_once)
{
    if (!isatty(STDERR_FILENO))
        return;
    progress = (struct progress){traffic, verb, at_once, wf_now(), at_once ? 0 : -1};
    draw();
    struct wf_error ignored;
    if (!wf_thread_start(&thread, keep_drawing, NULL, &ignored))
        progress.verb = NULL;
}

void wf_progress_set(double share)
{
    pthread_mutex_lock(&lock);
    progress.share = share < 1 ? share : 1;
    pthread_mutex_unlock(&lock);
}

void wf_progress_end(void)
{
    pthread_mutex_lock(&lock);
    bool was_running = progress.verb;
    progress.verb = NULL;
    pthread_cond_signal(&ended);
    pthread_mutex_unlock(&lock);
    if (was_running)
        pthread_join(thread, NULL);
    wf_log_erase_status();
}
