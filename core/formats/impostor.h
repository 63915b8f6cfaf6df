/* Files that people take for models: failed downloads, archives, and formats that are not read. */
#ifndef WF_IMPOSTOR_H
#define WF_IMPOSTOR_H

#include "core/base/error.h"

bool wf_impostor_is_known(struct wf_str head);

/* Sets an error that says what a file which starts with `head` is, and what to do about it. */
void wf_impostor_describe(struct wf_str head, struct wf_error *error);

#endif
