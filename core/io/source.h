/* A source is one file, local or remote. Threads may share it once its model is open. */
#ifndef WF_SOURCE_H
#define WF_SOURCE_H

#include "core/base/thread.h"
#include "core/io/access.h"

#include <stdatomic.h>

struct wf_source;

/* How thoroughly to check whether a file has changed. */
enum wf_check {
    WF_CHECK_KNOWN, /* It uses only cached metadata, and never waits for a disk or a server. */
    WF_CHECK_FULLY,
};

/* The errors of these operations do not name the path. */
struct wf_source_ops {
    /* Reads all of the range, or fails. It may block for long, so the caller holds no lock. */
    bool (*read)(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                 const struct wf_cancel *cancel, struct wf_error *error);
    /* A prefetch hint: this range will be read soon, after those of earlier hints. May be NULL. */
    void (*expect)(const struct wf_source *source, uint64_t offset, uint64_t bytes);
    /* Tells whether the file has changed. It is NULL if a read can only give the original bytes. */
    bool (*find_change)(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error);
    /* Fails if an earlier read found that a member is damaged. It never waits. May be NULL. */
    bool (*check_intact)(const struct wf_source *source, struct wf_error *error);
    /* From now on, appended bytes do not count as a change. May be NULL. */
    bool (*allow_growth)(struct wf_source *source, struct wf_error *error);
    /* Starts to watch for writes that restore the mtime. May be NULL. */
    void (*watch)(struct wf_source *source);
    /* Counts the bytes of a range that were never written. It is not thread safe. May be NULL. */
    bool (*count_holes)(struct wf_source *source, uint64_t offset, uint64_t bytes,
                        uint64_t *hole_bytes, struct wf_error *error);
    void (*close)(struct wf_source *source);
};

/* Each kind of source has a struct that begins with this one. */
struct wf_source {
    const struct wf_source_ops *ops;
    struct wf_store *store;
    const char *path; /* an absolute path or a URL; links are not resolved */
    uint64_t bytes;   /* its size when it was opened */
    struct wf_access access;
    bool may_grow;
    uint64_t identity[2]; /* the device and inode of a local file; zeros for any other */

    /* A member (see member.h) has no store or access, and its offsets are not those of its file. */
    struct wf_source *file; /* the file that a member is unpacked from; NULL for a file */
    uint64_t seek_bytes;    /* how much a read may have to inflate before its offset; else 0 */
    struct wf_source *next; /* a file's first member, or a member's next */
};

static inline struct wf_source *wf_source_file(struct wf_source *source)
{
    return source->file ? source->file : source;
}

/* Takes NULL. */
void wf_source_close(struct wf_source *source);

/* This does not notice a changed file, so call wf_source_check afterwards. */
bool wf_source_read(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                    const struct wf_cancel *cancel, struct wf_error *error);

static inline void wf_source_expect(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    if (source->ops->expect)
        source->ops->expect(source, offset, bytes);
}

/* A parser calls this if the file is truncated, since a download may still be appending to it. */
bool wf_source_allow_growth(struct wf_source *source, struct wf_error *error);

/*
 * Fails with ESTALE if the file was modified since it was opened. From then on, it fails for every
 * source of the store. If a full check passes, all bytes that were read before it are the
 * originals. It also fails for a member that is known to be damaged.
 */
bool wf_source_check(struct wf_source *source, enum wf_check check, struct wf_error *error);

/* Fails if any member of the file is known to be damaged. */
bool wf_source_check_members(const struct wf_source *file, struct wf_error *error);

#endif
