/* Errors and warnings, one safe line each: to standard error, or to syslog in a daemon. */
#ifndef WF_LOG_H
#define WF_LOG_H

#include "core/base/error.h"

void wf_log(const char *format, ...) WF_PRINTF(1, 2);

/* Logs the sentence and returns false. */
bool wf_log_error(const struct wf_error *error);

/* Writes over the last line of the terminal. The next line of the log erases it. */
void wf_log_status(const char *format, ...) WF_PRINTF(1, 2);
void wf_log_erase_status(void);

/* Call it while no other thread may log. */
void wf_log_to_syslog(void);

#endif
