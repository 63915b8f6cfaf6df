/* Opening and reading files. */
#ifndef WF_READS_H
#define WF_READS_H

#include "fs/mount/daemon.h"

void wf_reads_open(fuse_req_t handle, struct wf_node node, const struct fuse_file_info *file);

void wf_reads_read(fuse_req_t handle, struct wf_node node, uint64_t offset, size_t bytes,
                   const struct fuse_file_info *file);

#endif
