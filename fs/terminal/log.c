#include "fs/terminal/log.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <syslog.h>
#include <unistd.h>

#define USUAL_COLUMNS 80

static bool uses_syslog;

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;
static int status_width; /* the width of the status line on the screen, or 0 */

void wf_log(const char *format, ...)
{
    char text[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(text, format, arguments);
    va_end(arguments);

    wf_log_erase_status();
    if (uses_syslog)
        syslog(LOG_ERR, "%s", text);
    else
        (void)fprintf(stderr, "weightfs: %s\n", text);
}

bool wf_log_error(const struct wf_error *error)
{
    wf_log("%s", error->text);
    return false;
}

void wf_log_status(const char *format, ...)
{
    char text[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(text, format, arguments);
    va_end(arguments);

    /* A line that wraps could not be erased. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int width =
        (int)wf_min(strlen(text), window.ws_col > 0 ? window.ws_col - 1U : USUAL_COLUMNS - 1);
    pthread_mutex_lock(&status_lock);
    (void)fprintf(stderr, "\r%-*.*s", status_width, width, text);
    status_width = width;
    pthread_mutex_unlock(&status_lock);
}

void wf_log_erase_status(void)
{
    pthread_mutex_lock(&status_lock);
    if (status_width > 0)
        (void)fprintf(stderr, "\r%*s\r", status_width, "");
    status_width = 0;
    pthread_mutex_unlock(&status_lock);
}

void wf_log_to_syslog(void)
{
    openlog("weightfs", LOG_PID, LOG_DAEMON);
    uses_syslog = true;
}
