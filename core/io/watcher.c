#include "core/io/watcher.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

void wf_watcher_init(struct wf_watcher *watcher)
{
    *watcher = (struct wf_watcher){.fd = -1};
    pthread_mutex_init(&watcher->lock, NULL);
}

void wf_watcher_destroy(struct wf_watcher *watcher)
{
    if (watcher->fd >= 0)
        close(watcher->fd);
    pthread_mutex_destroy(&watcher->lock);
}

/* Returns the first watch with that number, from `watch` on in its bucket; else NULL. */
static struct wf_watch *find_from(struct wf_watch *watch, int number)
{
    while (watch && watch->number != number)
        watch = LIST_NEXT(watch, in_bucket);
    return watch;
}

static struct wf_watch *find(struct wf_watcher *watcher, int number)
{
    return find_from(LIST_FIRST(&watcher->buckets[number % WF_WATCH_BUCKETS]), number);
}

static void take_events(struct wf_watcher *watcher)
{
    /* An event of a watched file has no name after it. */
    for (struct inotify_event event; read(watcher->fd, &event, sizeof event) == sizeof event;) {
        struct wf_watch *watch = event.mask & IN_MODIFY ? find(watcher, event.wd) : NULL;
        for (; watch; watch = find_from(LIST_NEXT(watch, in_bucket), event.wd))
            watch->was_written = true;
        /* If events were lost, any file may have been written. */
        for (int i = 0; event.mask & IN_Q_OVERFLOW && i < WF_WATCH_BUCKETS; i++)
            for (watch = LIST_FIRST(&watcher->buckets[i]); watch;
                 watch = LIST_NEXT(watch, in_bucket))
                watch->was_written = true;
    }
}

void wf_watcher_add(struct wf_watcher *watcher, struct wf_watch *watch, int fd)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    pthread_mutex_lock(&watcher->lock);
    if (watcher->fd < 0)
        watcher->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    /* The first write ends the kernel's watch, so a file that is opened later gets a new number. */
    int number = watch->number ? 0 : inotify_add_watch(watcher->fd, path, IN_MODIFY | IN_ONESHOT);
    if (number > 0) {
        watch->number = number;
        LIST_INSERT_HEAD(&watcher->buckets[number % WF_WATCH_BUCKETS], watch, in_bucket);
    }
    pthread_mutex_unlock(&watcher->lock);
}

void wf_watcher_remove(struct wf_watcher *watcher, struct wf_watch *watch)
{
    if (watch->number == 0)
        return;
    pthread_mutex_lock(&watcher->lock);
    LIST_REMOVE(watch, in_bucket);
    if (!find(watcher, watch->number))
        inotify_rm_watch(watcher->fd, watch->number);
    take_events(watcher); /* Each removal queues an event, and the queue has a limit. */
    pthread_mutex_unlock(&watcher->lock);
}

bool wf_watcher_was_written(struct wf_watcher *watcher, const struct wf_watch *watch)
{
    pthread_mutex_lock(&watcher->lock);
    if (watch->number > 0)
        take_events(watcher);
    bool was_written = watch->was_written;
    pthread_mutex_unlock(&watcher->lock);
    return was_written;
}
