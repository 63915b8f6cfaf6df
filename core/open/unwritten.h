/* A preallocated download has its full size at once, and reads as zeros where data is missing. */
#ifndef WF_UNWRITTEN_H
#define WF_UNWRITTEN_H

#include "core/model/model.h"

/* Warns, in one line, if tensor data lies in holes of its files. */
bool wf_warn_of_unwritten(struct wf_model *model, struct wf_error *error);

#endif
