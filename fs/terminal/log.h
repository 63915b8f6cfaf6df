/* Errors and warnings, one safe line each: to standard error, or to syslog in a daemon. */
#ifndef WF_LOG_H
#define WF_LOG_H

#include "core/base/error.h"

void wf_log(const char *format, ...) WF_PRINTF(1, 2);

/* Logs the error's message, and returns false. */
bool wf_log_error(const struct wf_error *error);

/* Shows a status line in place of the previous one. The next logged line erases it. */
void wf_log_status(const char *format, ...) WF_PRINTF(1, 2);
void wf_log_erase_status(void);

/* Call it while no other thread may log. */
void wf_log_to_syslog(void);

#endif
