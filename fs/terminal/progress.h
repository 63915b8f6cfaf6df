/* A line on standard error that tells how a wait is going. Only a terminal gets it. */
#ifndef WF_PROGRESS_H
#define WF_PROGRESS_H

#include "core/remote/traffic.h"

/* With `at_once` false, it shows only once a remote model has kept the user waiting. */
void wf_progress_begin(struct wf_traffic *traffic, const char *verb, bool at_once);

/* How much is done, from 0 to 1. Until this is called, the line says what is awaited. */
void wf_progress_set(double share);

/* Erases the line and ends its thread. */
void wf_progress_end(void);

#endif
