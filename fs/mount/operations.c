#include "fs/mount/operations.h"

#include "fs/mount/direct_mmap.h"
#include "fs/mount/reads.h"
#include "fs/mount/request.h"

#include <fcntl.h>
#include <stdlib.h>

/* The tree never changes, so the kernel may keep names and attributes for this many seconds. */
#define FOREVER 1e9

#define PAGE_BYTES 4096

/* "." and ".." come before the tree's own entries. */
#define DOT_ENTRIES 2

static struct wf_daemon *daemon_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

/* If there is no such inode, this fails the request and returns false. */
static bool resolve(fuse_req_t request, fuse_ino_t inode, struct wf_node *node)
{
    if (wf_tree_node(daemon_of(request)->tree, inode, node))
        return true;
    fuse_reply_err(request, ENOENT);
    return false;
}

/* One link is the convention for a directory whose subdirectories have not been counted. */
static nlink_t links_of(const struct wf_tree *tree, struct wf_node node)
{
    return wf_node_is_directory(node) && !wf_tree_awaited(tree, node)
               ? (nlink_t)(2 + wf_tree_count_subdirectories(tree, node))
               : 1;
}

/* The size is left out, because it is the only attribute that can be costly. */
static struct stat attributes_of(const struct wf_daemon *daemon, struct wf_node node)
{
    const struct wf_access *access = &daemon->model->access;
    bool is_directory = wf_node_is_directory(node);
    return (struct stat){
        .st_ino = wf_tree_inode(daemon->tree, node),
        /* cp gives a copy the same mode, so without the write bit no one could remove that. */
        .st_mode = access->read_bits | S_IWUSR |
                   (is_directory ? S_IFDIR | access->read_bits >> 2 : S_IFREG),
        .st_nlink = links_of(daemon->tree, node),
        .st_uid = access->owner,
        .st_gid = access->group,
        .st_blksize = wf_node_cost(node) == WF_COST_BULK ? WF_MIB : PAGE_BYTES,
        .st_atim = access->modified,
        .st_mtim = access->modified,
        .st_ctim = access->modified,
    };
}

static void add_size(struct fuse_entry_param *entry, uint64_t bytes)
{
    entry->ino = entry->attr.st_ino;
    entry->attr_timeout = entry->entry_timeout = FOREVER;
    entry->attr.st_size = (off_t)bytes;
    /* With fewer blocks, `tar --sparse` would take the file for a hole. */
    entry->attr.st_blocks = (blkcnt_t)wf_divide_up(bytes, 512);
}

static bool describe(const struct wf_daemon *daemon, struct wf_node node,
                     struct fuse_entry_param *entry, struct wf_error *error)
{
    uint64_t bytes;
    if (!wf_tree_size(daemon->tree, node, &bytes, error))
        return false;
    *entry = (struct fuse_entry_param){.attr = attributes_of(daemon, node)};
    add_size(entry, bytes);
    return true;
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    struct wf_daemon *daemon = context;
    if (!wf_direct_mmap_request(connection))
        daemon->page_cache = true;
    daemon->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;

    /* Each page that a reader waits for takes a slot. With none left, reads of keys would wait. */
    connection->max_background = UINT16_MAX;

    /* libfuse derives the size of reads from this too. */
    connection->max_write = wf_reply_max_bytes();

    /* libfuse requires this to equal the mount option. */
    connection->max_read = daemon->max_read;
#ifdef FUSE_CAP_OVER_IO_URING
    /* Its threads would start here, and be lost when the daemon forks. */
    fuse_unset_feature_flag(connection, FUSE_CAP_OVER_IO_URING);
#endif

    /* Attributes come with every listing, and are never stale. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA);
}

/* Prepares the directory of a lookup or a listing. If this succeeds, a reply has been begun. */
static bool enter(struct wf_request *request)
{
    struct wf_error error;
    if (wf_tree_enter_for(request->daemon->tree, request->node, request->name, &error))
        return wf_job_begin_reply(&request->job);
    wf_request_fail(request, &error);
    return false;
}

static void look_up(fuse_req_t request, struct wf_node node, const char *name)
{
    struct wf_daemon *daemon = daemon_of(request);

    /* An entry with inode 0 means ENOENT, and lets the kernel cache that the name is absent. */
    struct fuse_entry_param entry = {.entry_timeout = FOREVER};
    struct wf_error error;
    bool is_found = wf_tree_lookup(daemon->tree, node, name, &node);
    if (is_found && wf_tree_size_waits(daemon->tree, node)) {
        /* A lookup may hold its directory's lock, so it leaves the size to a later getattr. */
        entry.attr = attributes_of(daemon, node);
        entry.ino = entry.attr.st_ino;
    } else if (is_found && !describe(daemon, node, &entry, &error)) {
        wf_reply_error(request, &error);
        return;
    }
    fuse_reply_entry(request, &entry);
}

static void run_lookup(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    if (!enter(request))
        return;
    look_up(request->handle, request->node, request->name);
    wf_job_end_reply(job);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct wf_node node;
    if (!resolve(request, parent, &node))
        return;
    /* A job outlives libfuse's copy of the name. */
    const char *awaited = wf_tree_awaited(daemon_of(request)->tree, node);
    bool waits = awaited && strcmp(name, awaited) == 0;
    wf_request_serve(
        &(struct wf_request){
            {.run = run_lookup}, request, .node = node, .name = waits ? awaited : name},
        waits);
}

static void run_getattr(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    struct fuse_entry_param entry;
    struct wf_error error;
    if (describe(request->daemon, request->node, &entry, &error))
        wf_request_reply_attributes(request, &entry);
    else
        wf_request_fail(request, &error);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)file;
    struct wf_node node;
    if (resolve(request, inode, &node))
        wf_request_serve(&(struct wf_request){{.run = run_getattr}, request, .node = node},
                         wf_tree_size_waits(daemon_of(request)->tree, node));
}

static void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)inode;
    /* The kernel then caches listings, and sends neither opendir nor releasedir again. */
    if (daemon_of(request)->skips_opendir) {
        fuse_reply_err(request, ENOSYS);
        return;
    }
    file->cache_readdir = true;
    file->keep_cache = true;
    fuse_reply_open(request, file);
}

static bool next_entry(const struct wf_tree *tree, struct wf_node directory, uint64_t *offset,
                       struct wf_entry *entry)
{
    if (*offset < DOT_ENTRIES) {
        *entry = *offset == 0 ? (struct wf_entry){directory, "."}
                              : (struct wf_entry){wf_tree_parent(tree, directory), ".."};
        ++*offset;
        return true;
    }
    uint64_t position = *offset - DOT_ENTRIES;
    bool found = wf_tree_list(tree, directory, &position, entry);
    *offset = position + DOT_ENTRIES;
    return found;
}

/* Returns the entry's size. If that exceeds `room`, the entry was not added. */
static size_t add_entry(fuse_req_t request, const struct wf_entry *entry, uint64_t next_offset,
                        bool with_attributes, char *out, size_t room)
{
    const struct wf_daemon *daemon = daemon_of(request);
    struct fuse_entry_param described = {.attr = attributes_of(daemon, entry->node)};
    if (!with_attributes)
        return fuse_add_direntry(request, out, room, entry->name, &described.attr,
                                 (off_t)next_offset);

    /* Without a size `ino` stays 0, so the kernel lists the name and looks it up when needed. */
    uint64_t bytes;
    if (wf_tree_size_if_cheap(daemon->tree, entry->node, &bytes))
        add_size(&described, bytes);
    return fuse_add_direntry_plus(request, out, room, entry->name, &described, (off_t)next_offset);
}

static void list_entries(fuse_req_t request, struct wf_node directory, size_t room, uint64_t offset,
                         bool with_attributes)
{
    char *reply = malloc(room);
    if (!reply) {
        fuse_reply_err(request, ENOMEM);
        return;
    }

    size_t used = 0;
    for (struct wf_entry entry; next_entry(daemon_of(request)->tree, directory, &offset, &entry);) {
        size_t bytes =
            add_entry(request, &entry, offset, with_attributes, reply + used, room - used);
        if (bytes > room - used)
            break;
        used += bytes;
    }
    fuse_reply_buf(request, reply, used);
    free(reply);
}

static void run_listing(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    if (!enter(request))
        return;
    list_entries(request->handle, request->node, request->read.bytes, request->read.offset,
                 request->with_attributes);
    wf_job_end_reply(job);
}

static void list(fuse_req_t request, fuse_ino_t inode, size_t room, uint64_t offset,
                 bool with_attributes)
{
    struct wf_node node;
    if (resolve(request, inode, &node))
        wf_request_serve(&(struct wf_request){{.run = run_listing},
                                              request,
                                              .node = node,
                                              .read = {.offset = offset, .bytes = room},
                                              .with_attributes = with_attributes},
                         wf_tree_awaited(daemon_of(request)->tree, node) != NULL);
}

static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
                       struct fuse_file_info *file)
{
    (void)file;
    list(request, inode, bytes, (uint64_t)offset, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
                           struct fuse_file_info *file)
{
    (void)file;
    list(request, inode, bytes, (uint64_t)offset, true);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    struct wf_node node;
    if ((file->flags & O_ACCMODE) != O_RDONLY)
        fuse_reply_err(request, EROFS);
    else if (resolve(request, inode, &node))
        wf_reads_open(request, node, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
                    struct fuse_file_info *file)
{
    struct wf_node node;
    if (resolve(request, inode, &node))
        wf_reads_read(request, node, (uint64_t)offset, bytes, file);
}

static void on_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)inode;
    wf_reads_flush(request, file);
}

static void on_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    struct wf_node node;
    if (resolve(request, inode, &node))
        wf_reads_release(request, node, file);
}

static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
    (void)inode;
    const struct wf_model *model = daemon_of(request)->model;
    struct statvfs totals = {
        .f_bsize = PAGE_BYTES,
        .f_frsize = PAGE_BYTES,
        .f_files = (fsfilcnt_t)model->key_count + model->tensor_count,
        .f_namemax = NAME_MAX,
    };
    for (uint32_t i = 0; i < model->source_count; i++)
        totals.f_blocks += wf_divide_up(model->sources[i]->bytes, PAGE_BYTES);
    fuse_reply_statfs(request, &totals);
}

const struct fuse_lowlevel_ops wf_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .open = on_open,
    .read = on_read,
    .flush = on_flush,
    .release = on_release,
    .statfs = on_statfs,
};
