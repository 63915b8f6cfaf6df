/* `weightfs cp`: a file or folder of the tree, onto the disk. */
#include "fs/commands/command.h"
#include "fs/commands/destination.h"
#include "fs/terminal/log.h"
#include "fs/terminal/progress.h"
#include "fs/tree/copy.h"
#include "fs/tree/path.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct copy {
    const struct wf_opened *opened;
    struct wf_decoder decoder;
    struct wf_destination destination;
    char path[PATH_MAX]; /* of the current entry, within the stage */
    int fd;
    uint64_t entries;
    uint64_t total_bytes;
    uint64_t done_bytes;
    struct wf_error error;
};

static atomic_int caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

static bool is_signalled(void *context)
{
    (void)context;
    return caught_signal != 0;
}

/* The first signal lets us clean up, and a second one ends the process at once. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = catch_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    struct sigaction before;
    for (size_t i = 0; i < WF_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* nohup */
            sigaction(numbers[i], &action, NULL);
    (void)signal(SIGXFSZ, SIG_IGN);
}

typedef bool visitor(struct copy *copy, struct wf_node node);

/* Visits the node, and then all beneath it. */
static bool walk(struct copy *copy, struct wf_node node, visitor *visit)
{
    const struct wf_tree *tree = copy->opened->tree;
    if (!wf_cancel_check(copy->decoder.cancel, &copy->error) || !visit(copy, node))
        return false;
    if (!wf_node_is_directory(node))
        return true;
    size_t end = strlen(copy->path);
    if (end + NAME_MAX + 2 > PATH_MAX)
        return wf_fail_errno(&copy->error, ENAMETOOLONG, "%s", copy->destination.path);
    bool ok = wf_tree_enter(tree, node, &copy->error);
    struct wf_entry entry;
    for (uint64_t position = 0; ok && wf_tree_list(tree, node, &position, &entry);) {
        stpcpy(stpcpy(copy->path + end, "/"), entry.name);
        ok = walk(copy, entry.node, visit);
    }
    copy->path[end] = '\0';
    return ok;
}

static bool measure(struct copy *copy, struct wf_node node)
{
    uint64_t bytes;
    if (!wf_tree_size(copy->opened->tree, node, &bytes, &copy->error))
        return false;
    copy->entries++;
    if (!wf_add(copy->total_bytes, bytes, &copy->total_bytes))
        copy->total_bytes = UINT64_MAX;
    return true;
}

static bool write_piece(void *context, struct wf_read piece, uint64_t total, struct wf_error *error)
{
    struct copy *copy = context;
    /* Reserving the space makes the writes faster. Where it fails, they will tell why. */
    if (piece.offset == 0 && total > piece.bytes)
        (void)fallocate(copy->fd, 0, 0, (off_t)total);
    for (size_t done = 0; done < piece.bytes;) {
        ssize_t written = write(copy->fd, piece.out + done, piece.bytes - done);
        if (written < 0)
            return wf_fail_errno(error, errno, "cannot write %s", copy->destination.path);
        done += (size_t)written;
    }
    copy->done_bytes += piece.bytes;
    wf_progress_set((double)copy->done_bytes / (double)copy->total_bytes);
    return wf_cancel_check(copy->decoder.cancel, error);
}

/* Only those who may read the model may read the copy, as in a mount. */
static bool copy_node(struct copy *copy, struct wf_node node)
{
    struct wf_destination *destination = &copy->destination;
    const struct wf_access *access = &copy->opened->model->access;
    mode_t read_bits = access->read_bits | S_IRUSR;
    if (access->group != getegid() && !(read_bits & S_IROTH))
        read_bits = S_IRUSR; /* The copy will belong to another group than the model. */
    if (wf_node_is_directory(node))
        return wf_destination_add_folder(destination, copy->path,
                                         read_bits | read_bits >> 2 | S_IWUSR, &copy->error);
    copy->fd =
        wf_destination_begin_file(destination, copy->path, read_bits | S_IWUSR, &copy->error);
    if (copy->fd < 0)
        return false;
    if (wf_tree_copy(copy->opened->tree, node, &copy->decoder, write_piece, copy, &copy->error))
        return wf_destination_end_file(destination, copy->path, copy->fd, &copy->error);
    close(copy->fd);
    return false;
}

static bool copy_path(const struct wf_opened *opened, const char *path, const char *to, bool force)
{
    static const struct wf_cancel cancel = {.is_requested = is_signalled};
    struct copy copy = {opened, opened->context->decoder, .path = WF_STAGED};
    struct wf_entry source;
    copy.decoder.cancel = &cancel;
    if (!wf_tree_resolve(opened->tree, path, &source, &copy.error))
        return wf_log_error(&copy.error);
    catch_signals();
    wf_progress_begin(&opened->context->remote.traffic, "copying", true);
    bool ok = wf_destination_open(&copy.destination, to, wf_node_is_directory(source.node), force,
                                  &copy.error) &&
              walk(&copy, source.node, measure) &&
              wf_destination_check_space(&copy.destination, copy.entries, copy.total_bytes,
                                         &copy.error) &&
              walk(&copy, source.node, copy_node) &&
              wf_destination_commit(&copy.destination, &copy.error);
    wf_destination_close(&copy.destination);
    wf_progress_end();
    if (caught_signal)
        (void)raise(caught_signal);
    return ok || wf_log_error(&copy.error);
}

int wf_command_cp(const struct wf_options *options)
{
    struct wf_options protecting = *options;
    protecting.context.on_local_file = wf_destination_protect;
    struct wf_opened opened;
    bool ok = wf_opened_load(&opened, options->operands[0], &protecting) &&
              copy_path(&opened, options->operands[1], options->operands[2],
                        options->flags & WF_FLAG_FORCE);
    wf_opened_close(&opened);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}
