/* The names to ask for on a server that lists no folders. */
#ifndef WF_USUAL_NAMES_H
#define WF_USUAL_NAMES_H

#include "core/base/arena.h"

#define WF_MAX_USUAL_NAMES 32

/*
 * Fills `paths` with those in `folder`, and returns their count, or 0 if memory runs out. Beside a
 * file that the user named, only the indexes that could name it are of interest; else that is NULL.
 */
size_t wf_usual_paths(struct wf_arena *arena, const char *folder, const char *named_file,
                      const char *paths[WF_MAX_USUAL_NAMES]);

#endif
