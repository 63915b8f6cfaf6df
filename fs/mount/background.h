/* Becoming a daemon, in two steps, so that the command's status 0 means that the tree answers. */
#ifndef WF_BACKGROUND_H
#define WF_BACKGROUND_H

#include "core/base/error.h"

/* Forks, and returns in the child. The parent exits with 0 after the call below, and else with 1.
 */
bool wf_background_begin(struct wf_error *error);

/* Lets go of the terminal and of the parent. From here on messages go to syslog. */
bool wf_background_finish(struct wf_error *error);

#endif
