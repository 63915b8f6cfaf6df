/* The files of a folder, to any depth, and the subfolders that they imply. */
#ifndef WF_TREE_PATHS_H
#define WF_TREE_PATHS_H

#include "core/base/arena.h"
#include "core/base/error.h"

struct wf_path {
    const char *whole; /* from the folder itself, for which it is empty */
    const char *name;  /* the last step of that */
    uint32_t parent;
    bool is_folder;
};

/* Zeroed at first. */
struct wf_paths {
    struct wf_path
        *entries; /* in the natural order of their names, so the folder itself is first */
    uint32_t count;
    struct wf_arena arena;
};

/* Copies the relative paths of `files`. One that an earlier one is in the way of is left out. */
bool wf_paths_fill(struct wf_paths *paths, const char *const *files, size_t count,
                   struct wf_error *error);

void wf_paths_free(struct wf_paths *paths);

#endif
