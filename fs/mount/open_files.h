/*
 * The state of each open file, which descriptors made by dup or fork share. Its purpose is that a
 * failed read also fails `close`: numpy.fromfile ignores the error of a read, and would otherwise
 * return an array with zeros in it.
 *
 * To fail `close`, the daemon must be asked about it, which costs a request. A small file is spared
 * that. It holds its content while it is open, so none of its reads can fail.
 */
#ifndef WF_OPEN_FILES_H
#define WF_OPEN_FILES_H

#include "core/base/buffer.h"
#include "core/base/cache.h"

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/uio.h>

#define WF_FAILED_SPAN_SLOTS 64

struct wf_open_file {
    uint64_t inode;
    struct iovec content; /* all of a small file, borrowed from the cache; else empty */
    bool keeps_content;   /* whether the cache should keep that for the next open */

    /* open_files.c owns the other fields, and its lock guards them. */
    bool has_failed;
    struct wf_buffer interruptions;
    LIST_ENTRY(wf_open_file) in_all;
};

struct wf_open_files {
    struct wf_cache *cache;
    uint64_t cache_owner; /* of the contents, whose index is their inode */
    atomic_size_t content_bytes;

    pthread_mutex_t lock; /* guards the fields below */
    LIST_HEAD(, wf_open_file) all;
    struct wf_failed_span {
        uint64_t start;
        uint64_t end;
    } failed_spans[WF_FAILED_SPAN_SLOTS]; /* around the failed fills of pages, by inode */
};

/* One read request. */
struct wf_file_read {
    uint64_t offset;
    size_t bytes;
    /* Identifies the reader's table of descriptors. It is 0 if the data is for the page cache. */
    uint64_t owner;
};

void wf_open_files_init(struct wf_open_files *files, struct wf_cache *cache);

/* Frees the files that were still open when the mount ended. Takes a zeroed struct. */
void wf_open_files_free(struct wf_open_files *files);

/* Whether a file of that size should hold its content. */
bool wf_open_files_may_hold(const struct wf_open_files *files, uint64_t bytes);

/* Returns a copy of `file`, whose first three fields are set. On failure it frees the content. */
struct wf_open_file *wf_open_file_new(struct wf_open_files *files, struct wf_open_file file,
                                      struct wf_error *error);
void wf_open_file_free(struct wf_open_files *files, struct wf_open_file *file);

/* Records how a read ends: `code` is 0 or an errno. Call it before the reply, which may free it. */
void wf_open_file_note_read(struct wf_open_files *files, struct wf_open_file *file,
                            struct wf_file_read read, int code);

/* Records that `owner` closes a descriptor. Returns false if that must fail. */
bool wf_open_file_note_close(struct wf_open_files *files, struct wf_open_file *file,
                             uint64_t owner);

#endif
