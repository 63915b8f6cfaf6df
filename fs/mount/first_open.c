#include "fs/mount/first_open.h"

#include <limits.h>
#include <stdlib.h>

#define MOST_BYTES (32 * WF_KIB)

/*
 * Storing a page waits, beyond any signal, for a read of it that is under way. There is none until
 * an open of the file has been answered, and the lock keeps a second open from overtaking the
 * first.
 */
static struct {
    pthread_mutex_t lock;
    struct fuse_session *session;
    const struct wf_tree *tree;
    atomic_uchar *was_opened; /* a bit for each inode */
} opens = {.lock = PTHREAD_MUTEX_INITIALIZER};

void wf_first_open_start(struct fuse_session *session, const struct wf_tree *tree)
{
    opens.session = session;
    opens.tree = tree;
    opens.was_opened = calloc(wf_tree_last_inode(tree) / CHAR_BIT + 1, 1);
}

void wf_first_open_stop(void)
{
    free(opens.was_opened);
}

static unsigned char bit_of(uint64_t inode)
{
    return (unsigned char)(1U << inode % CHAR_BIT);
}

bool wf_first_open_wants(struct wf_node node, uint64_t bytes)
{
    uint64_t inode = wf_tree_inode(opens.tree, node);
    return bytes > 0 && bytes <= MOST_BYTES && opens.was_opened &&
           !(opens.was_opened[inode / CHAR_BIT] & bit_of(inode));
}

void wf_first_open_reply(fuse_req_t request, struct wf_node node, const struct fuse_file_info *file,
                         const struct iovec *content)
{
    uint64_t inode = wf_tree_inode(opens.tree, node);
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(content->iov_len);
    data.buf[0].mem = content->iov_base;

    pthread_mutex_lock(&opens.lock);
    if (wf_first_open_wants(node, content->iov_len))
        (void)fuse_lowlevel_notify_store(opens.session, inode, 0, &data, 0);
    if (opens.was_opened)
        opens.was_opened[inode / CHAR_BIT] |= bit_of(inode);
    pthread_mutex_unlock(&opens.lock);
    fuse_reply_open(request, file);
}
