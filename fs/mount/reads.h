/* Answering reads of files that need no long computation. */
#ifndef WF_READS_H
#define WF_READS_H

#include "fs/mount/daemon.h"

/* Replies with all of the range that lies within the file, or with an error. */
void wf_reads_answer(fuse_req_t request, struct wf_node file, uint64_t offset, size_t bytes);

/* Frees what the calling thread kept between reads. */
void wf_reads_end_thread(void);

#endif
