#include "fs/mount/first_open.h"

#include <limits.h>
#include <stdlib.h>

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

bool wf_is_first_open(const struct wf_first_opens *opens, uint64_t inode)
{
    return opens->was_opened && !(opens->was_opened[inode / CHAR_BIT] & bit_of(inode));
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
    if (content->iov_len > 0 && wf_is_first_open(opens, inode))
        (void)fuse_lowlevel_notify_store(opens->session, inode, 0, &data, 0);
    if (opens->was_opened)
        opens->was_opened[inode / CHAR_BIT] |= bit_of(inode);
    pthread_mutex_unlock(&opens->lock);
}
