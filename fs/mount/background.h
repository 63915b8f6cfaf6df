/* Becomes a daemon in two steps, so that the command exits with 0 only once the mount works. */
#ifndef WF_BACKGROUND_H
#define WF_BACKGROUND_H

#include "core/base/error.h"

/* Forks, and returns only in the child. The parent exits with 1 if the child ends too early. */
bool wf_background_begin(struct wf_error *error);

/* Detaches from the terminal, sends later messages to syslog, and lets the parent exit with 0. */
bool wf_background_finish(struct wf_error *error);

#endif
