/*
 * Tells whether open files have been written to, through one inotify descriptor for a whole
 * context. A user may have only 128 such descriptors by default. Any thread may call.
 */
#ifndef WF_WATCHER_H
#define WF_WATCHER_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#define WF_WATCH_BUCKETS 256

/* One for each open file. A zeroed watch is not active. */
struct wf_watch {
    int number; /* inotify's watch descriptor, which watches of the same inode share */
    bool was_written;
    LIST_ENTRY(wf_watch) in_bucket;
};

struct wf_watcher {
    pthread_mutex_t lock;
    int fd; /* -1 until the first watch, since closing it takes milliseconds */
    LIST_HEAD(, wf_watch) buckets[WF_WATCH_BUCKETS];
};

void wf_watcher_init(struct wf_watcher *watcher);
void wf_watcher_destroy(struct wf_watcher *watcher);

/* Starts to watch `fd`, unless the watch is active. If the kernel refuses, it stays inactive. */
void wf_watcher_add(struct wf_watcher *watcher, struct wf_watch *watch, int fd);

/* These two also take an inactive watch. */
void wf_watcher_remove(struct wf_watcher *watcher, struct wf_watch *watch);
bool wf_watcher_was_written(struct wf_watcher *watcher, const struct wf_watch *watch);

#endif
