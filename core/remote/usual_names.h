/* The file names to try on a server that cannot list its folders. */
#ifndef WF_USUAL_NAMES_H
#define WF_USUAL_NAMES_H

#include "core/base/arena.h"

#define WF_MAX_USUAL_NAMES 40

/*
 * Fills `paths` with the usual paths in `folder`. Returns their count, or 0 if memory runs out. If
 * the user named a file there, pass it as `named_file` to get only the indexes that could list it.
 */
size_t wf_usual_paths(struct wf_arena *arena, const char *folder, const char *named_file,
                      const char *paths[WF_MAX_USUAL_NAMES]);

/* The same for the files that show a training checkpoint. They are tried if no other model is. */
size_t wf_training_paths(struct wf_arena *arena, const char *folder,
                         const char *paths[WF_MAX_USUAL_NAMES]);

#endif
