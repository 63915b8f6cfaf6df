/*
 * Measures the limit of FUSE itself: one direct_io file of constant bytes, on libfuse's own loop.
 *
 *     constant_fs IGNORED MOUNTPOINT
 */
#include "core/base/base.h"

#include <fuse_lowlevel.h>

#define FILE_INODE 2
#define FILE_BYTES ((off_t)64 << 20)
#define TIMEOUT_SECONDS 1e9

static _Alignas(4096) char constant[WF_MIB];

static struct stat attributes(fuse_ino_t inode)
{
    if (inode == FILE_INODE)
        return (struct stat){.st_ino = inode, .st_mode = S_IFREG | 0444, .st_size = FILE_BYTES};
    return (struct stat){.st_ino = inode, .st_mode = S_IFDIR | 0555};
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)parent, (void)name;
    fuse_reply_entry(request, &(struct fuse_entry_param){.ino = FILE_INODE,
                                                         .attr = attributes(FILE_INODE),
                                                         .attr_timeout = TIMEOUT_SECONDS,
                                                         .entry_timeout = TIMEOUT_SECONDS});
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)file;
    struct stat status = attributes(inode);
    fuse_reply_attr(request, &status, TIMEOUT_SECONDS);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)inode;
    file->direct_io = true;
    fuse_reply_open(request, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
                    struct fuse_file_info *file)
{
    (void)inode, (void)file;
    uint64_t left = FILE_BYTES - wf_min((uint64_t)offset, FILE_BYTES);
    fuse_reply_buf(request, constant, (size_t)wf_min(wf_min(bytes, left), sizeof constant));
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .lookup = on_lookup, .getattr = on_getattr, .open = on_open, .read = on_read};
    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, NULL);
    if (argc != 3 || !session || fuse_set_signal_handlers(session) != 0 ||
        fuse_session_mount(session, argv[2]) != 0)
        return 1;

    memset(constant, 0x3c, sizeof constant); /* untouched pages would all be the one zero page */
    int result = fuse_session_loop_mt(session, &(struct fuse_loop_config){.max_idle_threads = 10});
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    return result < 0;
}
