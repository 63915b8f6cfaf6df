/*
 * A file that bypasses the page cache can be mapped shared, as numpy.memmap does, only if the
 * kernel agreed to FUSE_DIRECT_IO_ALLOW_MMAP (Linux 6.6) when the session began.
 */
#ifndef WF_DIRECT_MMAP_H
#define WF_DIRECT_MMAP_H

#include <fuse_lowlevel.h>
#include <stdbool.h>

/* Call it between mounting and the first request. A process can do this only once. */
void wf_direct_mmap_attach(struct fuse_session *session);

/* Call it in the init callback. Returns whether such mappings will work. */
bool wf_direct_mmap_request(struct fuse_conn_info *connection);

#endif
