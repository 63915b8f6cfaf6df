/* A progress line on standard error. It is shown only if that is a terminal. */
#ifndef WF_PROGRESS_H
#define WF_PROGRESS_H

#include "core/remote/traffic.h"

/* If `at_once` is false, the line appears only once a remote model has kept the user waiting. */
void wf_progress_begin(struct wf_traffic *traffic, const char *verb, bool at_once);

/* Sets how much is done, from 0 to 1. Until then, the line says what is being waited for. */
void wf_progress_set(double share);

/* Erases the line and ends its thread. */
void wf_progress_end(void);

#endif
