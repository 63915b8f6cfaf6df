#include "fs/log.h"

#include <stdio.h>
#include <syslog.h>

static bool uses_syslog;

void wf_log(const char *format, ...)
{
    char text[WF_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    wf_message_format(text, format, arguments);
    va_end(arguments);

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

void wf_log_to_syslog(void)
{
    openlog("weightfs", LOG_PID, LOG_DAEMON);
    uses_syslog = true;
}
