#include "fs/mount/first_open.h"

#include <limits.h>
#include <stdlib.h>

#define MAX_STORED_BYTES (32 * WF_KIB)

void wf_first_open_init(struct wf_first_opens *opens, struct fuse_session *session,
                        uint64_t last_inode)
{
    *opens = (struct wf_first_opens){session, calloc(last_inode / CHAR_BIT + 1, 1),
                                     PTHREAD_MUTEX_INITIALIZER};
}

static unsigned char bit_of(uint64_t inode)
{
    return (unsigned char)(1U << inode % CHAR_BIT);
}

bool wf_first_open_wants(const struct wf_first_opens *opens, uint64_t inode, uint64_t bytes)
{
    return bytes > 0 && bytes <= MAX_STORED_BYTES && opens->was_opened &&
           !(opens->was_opened[inode / CHAR_BIT] & bit_of(inode));
}

/*
 * Storing a page waits for any read of that page, and no signal interrupts the wait. No such read
 * exists before an open has been answered, so the lock keeps a second open from answering first.
 */
void wf_first_open_note(struct wf_first_opens *opens, uint64_t inode, const struct iovec *content)
{
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(content->iov_len);
    data.buf[0].mem = content->iov_base;

    pthread_mutex_lock(&opens->lock);
    if (wf_first_open_wants(opens, inode, content->iov_len))
        (void)fuse_lowlevel_notify_store(opens->session, inode, 0, &data, 0);
    if (opens->was_opened)
        opens->was_opened[inode / CHAR_BIT] |= bit_of(inode);
    pthread_mutex_unlock(&opens->lock);
}
