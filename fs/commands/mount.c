/* `weightfs mount`: open the model, mount, leave the terminal, serve, and unmount. */
#include "core/remote/url.h"
#include "fs/commands/command.h"
#include "fs/mount/background.h"
#include "fs/mount/descriptors.h"
#include "fs/mount/direct_mmap.h"
#include "fs/mount/guard.h"
#include "fs/mount/mount_options.h"
#include "fs/mount/mountpoint.h"
#include "fs/mount/operations.h"
#include "fs/mount/unmount.h"
#include "fs/mount/workers.h"
#include "fs/terminal/log.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WITHOUT_FUSE "`weightfs ls` and `weightfs cat` work without it"

/* The session is never freed, because libfuse would unmount its path. This keeps it reachable. */
static struct fuse_session *session;

WF_PRINTF(2, 0)
static void log_for_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
    (void)level;
    char text[WF_MESSAGE_BYTES];
    if (vsnprintf(text, sizeof text, format, arguments) > 0)
        wf_log("%.*s", (int)strcspn(text, "\n"), text);
}

static bool check_device(struct wf_error *error)
{
    if (access("/dev/fuse", R_OK | W_OK) == 0)
        return true;
    if (errno == ENOENT)
        return wf_fail(error, "cannot mount: /dev/fuse is missing; " WITHOUT_FUSE);
    return wf_fail(error, "cannot mount: no permission to use /dev/fuse; " WITHOUT_FUSE);
}

/* Returns MODEL as other users may see it, which is without a URL's login and query. */
static const char *public_name(const struct wf_options *options)
{
    static char name[WF_URL_BYTES];
    struct wf_url_parts url = wf_url_split(options->operands[0]);
    (void)snprintf(name, sizeof name, "%.*s%.*s%.*s", (int)url.scheme.bytes, url.scheme.data,
                   (int)url.host.bytes, url.host.data, (int)url.path.bytes, url.path.data);
    return *name ? name : options->operands[0];
}

static bool prepare_mountpoint(const struct wf_options *options, struct wf_mountpoint *mountpoint,
                               struct wf_error *error)
{
    return options->operand_count > 1 ? wf_mountpoint_use(mountpoint, options->operands[1], error)
                                      : wf_mountpoint_make(mountpoint, public_name(options), error);
}

static bool new_session(const struct wf_options *options, struct wf_daemon *daemon,
                        struct wf_error *error)
{
    struct fuse_args arguments = FUSE_ARGS_INIT(0, NULL);
    if (wf_mount_options_build(options, public_name(options), &arguments, error)) {
        fuse_set_log_func(log_for_libfuse);
        session = fuse_session_new(&arguments, &wf_operations, sizeof wf_operations, daemon);
        daemon->session = session;
        if (!session)
            wf_error_set(error, "cannot start a FUSE session");
    }
    fuse_opt_free_args(&arguments);
    return session != NULL;
}

static bool announce(const struct wf_mountpoint *mountpoint, struct wf_error *error)
{
    if (mountpoint->made_name[0] && (puts(mountpoint->made_name) < 0 || fflush(stdout) != 0))
        return wf_fail_errno(error, errno, "cannot print the mount point's name");
    return true;
}

static bool serve(const struct wf_options *options, struct wf_workers *workers,
                  struct wf_mountpoint *mountpoint, struct wf_error *error)
{
    bool foreground = options->flags & WF_FLAG_FOREGROUND;
    wf_direct_mmap_attach(session);
    if (!wf_unmount_prepare(mountpoint, error))
        return false;
    wf_guard_send_device(mountpoint);
    if (!wf_workers_handshake(session, error) || !announce(mountpoint, error))
        return false;
    if (chdir("/") != 0)
        return wf_fail_errno(error, errno, "cannot leave the current folder");
    return (foreground || wf_background_begin(error)) &&
           wf_workers_start(workers, options->context.threads, error) &&
           (foreground || wf_background_finish(error)) && wf_workers_serve(workers, error);
}

static bool mount_session(const struct wf_options *options, const struct wf_mountpoint *mountpoint,
                          struct wf_error *error)
{
    if (!(options->flags & WF_FLAG_FOREGROUND))
        wf_descriptors_close_inherited();
    return (!wf_mount_options_find(options, "auto_unmount") || wf_guard_start(mountpoint, error)) &&
           (fuse_session_mount(session, mountpoint->path) == 0 ||
            wf_fail(error, "%s: cannot mount here", mountpoint->path));
}

static void unmount_session(struct wf_mountpoint *mountpoint)
{
    /* Once the kernel has ended the session, our device number may be another mount's. */
    struct pollfd device = {.fd = fuse_session_fd(session)};
    bool has_ended = poll(&device, 1, 0) == 1;
    enum wf_mount_state state = has_ended ? WF_MOUNT_GONE : wf_unmount_find(mountpoint);
    close(device.fd);
    if (state == WF_MOUNT_ON_TOP)
        wf_unmount(mountpoint);
    else if (state == WF_MOUNT_COVERED)
        wf_log("%s: another mount covers this one, so it is left behind; clear it afterwards with "
               "fusermount3 -u",
               mountpoint->path);
}

static void watch_files(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->source_count; i++)
        if (model->sources[i]->ops->watch)
            model->sources[i]->ops->watch(model->sources[i]);
}

static volatile sig_atomic_t exit_status;

static void exit_at_once(int signal_number)
{
    (void)signal_number;
    _exit(exit_status);
}

/* Cleaning up waits for every read of the model, which may be stalled, and is safe to cut short. */
static void exit_within_a_second(int status)
{
    exit_status = status;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = exit_at_once}, NULL);
    alarm(1);
}

int wf_command_mount(const struct wf_options *options)
{
    struct wf_opened opened;
    if (!wf_opened_load(&opened, options->operands[0], options)) {
        wf_opened_close(&opened);
        return WF_EXIT_FAILURE;
    }
    struct wf_daemon daemon = {opened.model, &opened.context->decoder, opened.tree,
                               .page_cache = options->page_cache};
    struct wf_workers workers = {.daemon = &daemon};
    struct wf_mountpoint mountpoint = {0};
    struct wf_error error;
    const char *max_read = wf_mount_options_find(options, "max_read=*");
    daemon.max_read = max_read ? (unsigned)strtoul(strchr(max_read, '=') + 1, NULL, 10) : 0;

    wf_context_stop_threads(opened.context);
    watch_files(opened.model);
    wf_workers_block_signals();
    bool is_mounted = check_device(&error) && prepare_mountpoint(options, &mountpoint, &error) &&
                      new_session(options, &daemon, &error) &&
                      mount_session(options, &mountpoint, &error);
    bool ok = (is_mounted && serve(options, &workers, &mountpoint, &error)) || wf_log_error(&error);
    if (is_mounted) {
        wf_workers_stop(&workers);
        unmount_session(&mountpoint);
    }
    wf_mountpoint_release(&mountpoint);

    int status = ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
    exit_within_a_second(status);
    wf_workers_free(&workers);
    wf_opened_close(&opened);
    alarm(0);
    return status;
}
