/* Tensors whose data lies in holes of a file, which a download may not have written yet. */
#ifndef WF_UNWRITTEN_H
#define WF_UNWRITTEN_H

#include "core/open/search.h"

/*
 * Makes them unreadable if their file is marked as being downloaded. Otherwise it only warns,
 * since a sparse copy or a compressing file system stores true zeros as holes too.
 */
bool wf_check_unwritten(struct wf_search *search);

#endif
