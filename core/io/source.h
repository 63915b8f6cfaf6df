/*
 * One open file of a model. It is read with pread and never mapped, so that a file that shrinks
 * gives an error and not SIGBUS. Once its model is open, threads may share it.
 */
#ifndef WF_SOURCE_H
#define WF_SOURCE_H

#include "core/base/error.h"

#include <stdatomic.h>
#include <sys/stat.h>

struct wf_source {
    const char *path; /* absolute, with the links in its last part unresolved */
    int fd;
    uint64_t bytes;     /* when it was opened */
    struct stat status; /* the same */

    /* For a file that may grow: a hash of its two ends, and the time when that last held. */
    bool may_grow;
    uint64_t ends_hash;
    _Atomic int64_t verified_mtime_ns;

    /* Shared by the sources of a model: the first of them that was found changed. */
    const struct wf_source *_Atomic *changed;
};

/* Opens `source->path` for reading. Refuses, by name, what is not a regular file. */
bool wf_source_open(struct wf_source *source, struct wf_error *error);

void wf_source_close(struct wf_source *source);

/* All of the range, or an error without the path. Check for changes after reading. */
bool wf_source_read(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                    struct wf_error *error);

/* For a parser that finds the file cut short: a download may still be appending to it. */
bool wf_source_allow_growth(struct wf_source *source, struct wf_error *error);

/*
 * Fails with ESTALE, from then on and for every source of the model, if the file was modified since
 * it was opened. A write moves the modification time before it changes data, so bytes that were
 * read before a successful check are the original ones.
 */
bool wf_source_check(struct wf_source *source, struct wf_error *error);

#endif
