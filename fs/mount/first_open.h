/*
 * A small file's content is stored in the page cache when the file is first opened. That saves the
 * read request, which is a third of the requests of `grep -r` or `diff -r`.
 */
#ifndef WF_FIRST_OPEN_H
#define WF_FIRST_OPEN_H

#include "core/base/thread.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

struct wf_first_opens {
    struct fuse_session *session;
    atomic_uchar *was_opened; /* a bit for each inode; NULL turns the storing off */
    pthread_mutex_t lock;
};

void wf_first_open_init(struct wf_first_opens *opens, struct fuse_session *session,
                        uint64_t last_inode);

/* This is only a hint, because another open may come first. */
bool wf_is_first_open(const struct wf_first_opens *opens, uint64_t inode);

/* Call it before every reply to an open. `content` is the whole file, or else empty. */
void wf_first_open_note(struct wf_first_opens *opens, uint64_t inode, const struct iovec *content);

#endif
