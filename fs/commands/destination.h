/*
 * The DEST of `weightfs cp`, which appears whole or not at all. The copy is built in the *stage*, a
 * hidden folder beside DEST, and then renamed. A file has no name until it is complete, so even
 * SIGKILL leaves no partial one; the next copy to that DEST removes what else it left.
 */
#ifndef WF_DESTINATION_H
#define WF_DESTINATION_H

#include "core/base/error.h"

#include <limits.h>
#include <sys/stat.h>

struct wf_destination {
    const char *path; /* as the user gave it */
    char parent[PATH_MAX];
    char target[PATH_MAX]; /* `path` without its trailing slashes */
    char stage[PATH_MAX];
    int stage_fd; /* It is locked while we use the stage, and -1 until then. */
    bool replaces;
};

/* The name of the copy within the stage. */
#define WF_STAGED "new"

/* Gets each file of the model, so that no copy replaces it. Any thread may call. */
void wf_destination_protect(const struct stat *status);

/* Fails unless the copy may go there. It creates nothing. Close it either way. */
bool wf_destination_open(struct wf_destination *destination, const char *path, bool is_folder,
                         bool force, struct wf_error *error);

/* Fails if the file system lacks the space for that many files of that many bytes in all. */
bool wf_destination_check_space(const struct wf_destination *destination, uint64_t files,
                                uint64_t bytes, struct wf_error *error);

/* These three take a path within the stage, which starts with WF_STAGED. */
bool wf_destination_add_folder(struct wf_destination *destination, const char *path, mode_t mode,
                               struct wf_error *error);

/* Returns a descriptor to write the file to, or -1. */
int wf_destination_begin_file(struct wf_destination *destination, const char *path, mode_t mode,
                              struct wf_error *error);

/* Gives the file its name, and closes the descriptor, also if this fails. */
bool wf_destination_end_file(struct wf_destination *destination, const char *path, int fd,
                             struct wf_error *error);

/* Renames the copy to DEST. */
bool wf_destination_commit(struct wf_destination *destination, struct wf_error *error);

/* Removes the stage, with an unfinished copy or with what DEST was. */
void wf_destination_close(struct wf_destination *destination);

#endif
