/* The bytes of one file, wherever it lies. Once its model is open, threads may share it. */
#ifndef WF_SOURCE_H
#define WF_SOURCE_H

#include "core/base/thread.h"
#include "core/io/access.h"

#include <stdatomic.h>

struct wf_source;

/* How far a look for changes goes. */
enum wf_check {
    WF_CHECK_KNOWN, /* by what this machine knows already: it never waits for a disk or a server */
    WF_CHECK_FULLY,
};

/* Their errors do not name the path. */
struct wf_source_ops {
    /* All of the range or an error. It may take any time, so no caller holds a lock. */
    bool (*read)(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                 const struct wf_cancel *cancel, struct wf_error *error);
    /* All of the range will be read soon, after those that were named before it. May be NULL. */
    void (*expect)(const struct wf_source *source, uint64_t offset, uint64_t bytes);
    /* NULL where a read never gives other bytes than the original ones. */
    bool (*find_change)(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error);
    /* From now on, bytes that are appended are no change. May be NULL. */
    bool (*allow_growth)(struct wf_source *source, struct wf_error *error);
    /* Takes more care to notice changes, for a source that stays open for long. May be NULL. */
    void (*watch)(struct wf_source *source);
    /* How many bytes of a range were never written. Not for several threads. May be NULL. */
    bool (*count_holes)(struct wf_source *source, uint64_t offset, uint64_t bytes,
                        uint64_t *hole_bytes, struct wf_error *error);
    void (*close)(struct wf_source *source);
};

/* It begins the struct of each kind of source. */
struct wf_source {
    const struct wf_source_ops *ops;
    struct wf_store *store;
    const char *path; /* in full, with the links in its last part unresolved */
    uint64_t bytes;   /* when it was opened */
    struct wf_access access;
    bool may_grow;

    /* Members (see member.h) have no store or access, and their offsets are not the file's. */
    struct wf_source *file; /* that a member is unpacked from, and closed with; else NULL */
    struct wf_source *next; /* a file's first member, or a member's next */
};

static inline struct wf_source *wf_source_file(struct wf_source *source)
{
    return source->file ? source->file : source;
}

/* Takes NULL. */
void wf_source_close(struct wf_source *source);

/* Check for changes after reading. */
bool wf_source_read(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                    const struct wf_cancel *cancel, struct wf_error *error);

static inline void wf_source_expect(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    if (source->ops->expect)
        source->ops->expect(source, offset, bytes);
}

/* For a parser that finds the file cut short: a download may still be appending to it. */
bool wf_source_allow_growth(struct wf_source *source, struct wf_error *error);

/*
 * Fails with ESTALE, from then on and for every source of the store, if the file was modified since
 * it was opened. Bytes that were read before a full check that passes are the original ones.
 */
bool wf_source_check(struct wf_source *source, enum wf_check check, struct wf_error *error);

#endif
