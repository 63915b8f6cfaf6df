/* Opening, reading and closing files. */
#ifndef WF_READS_H
#define WF_READS_H

#include "fs/mount/daemon.h"

void wf_reads_open(fuse_req_t handle, struct wf_node node, const struct fuse_file_info *file);

void wf_reads_read(fuse_req_t handle, struct wf_node node, uint64_t offset, size_t bytes,
                   const struct fuse_file_info *file);

/* The kernel sends the first for each descriptor that is closed, and the second after the last. */
void wf_reads_flush(fuse_req_t handle, const struct fuse_file_info *file);
void wf_reads_release(fuse_req_t handle, struct wf_node node, const struct fuse_file_info *file);

#endif
