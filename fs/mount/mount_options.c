#include "fs/mount/mount_options.h"

#include <fnmatch.h>
#include <fuse_lowlevel.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* These options are for mount(8), systemd or guard.c, or have no meaning on a read-only tree. */
static const char *const dropped_patterns[] = {
    "defaults", "auto",    "noauto",    "user",    "user=*",     "users",        "nouser",
    "owner",    "noowner", "group",     "nogroup", "nofail",     "_netdev",      "comment=*",
    "[xX]-*",   "*atime",  "*lazytime", "rw",      "suid",       "dev",          "*iversion",
    "mand",     "nomand",  "silent",    "loud",    "*symfollow", "auto_unmount",
};

static bool is_dropped(const char *option)
{
    for (size_t i = 0; i < WF_COUNT(dropped_patterns); i++)
        if (fnmatch(dropped_patterns[i], option, 0) == 0)
            return true;
    return false;
}

/* libfuse would split an SELinux context at the commas within its quotes. */
static bool add_option(char **list, const char *option)
{
    return (strchr(option, '"') ? fuse_opt_add_opt_escaped : fuse_opt_add_opt)(list, option) == 0;
}

static void ignore_message(enum fuse_log_level level, const char *format, va_list arguments)
{
    (void)level, (void)format, (void)arguments;
}

/* The options vary with libfuse's version, so we try this one on a session that never mounts. */
static bool libfuse_knows(const char *option)
{
    static const struct fuse_lowlevel_ops no_operations;
    char *words[] = {"weightfs", "-o", NULL};
    if (!add_option(&words[2], option))
        return true; /* Lack of memory is no reason to drop an option. */
    struct fuse_args arguments = FUSE_ARGS_INIT(WF_COUNT(words), words);

    fuse_set_log_func(ignore_message);
    struct fuse_session *session =
        fuse_session_new(&arguments, &no_operations, sizeof no_operations, NULL);
    fuse_set_log_func(NULL);
    fuse_opt_free_args(&arguments);
    free(words[2]);
    if (session)
        fuse_session_destroy(session);
    return session != NULL;
}

static const char *next_option(const struct wf_options *options, const char *previous)
{
    const struct wf_buffer *list = &options->fuse_options;
    size_t offset = previous ? (size_t)(previous - list->data) + strlen(previous) + 1 : 0;
    return offset < list->bytes ? list->data + offset : NULL;
}

bool wf_mount_options_check(const struct wf_options *options, struct wf_error *error)
{
    for (const char *option = NULL; (option = next_option(options, option));) {
        /* Ignoring this option would stack a second mount on the first. */
        if (strcmp(option, "remount") == 0)
            return wf_fail(error, "-o remount: a mount cannot change; unmount, and mount again");
        if (!options->sloppy && !is_dropped(option) && !libfuse_knows(option))
            return options->has_split_secret
                       ? wf_fail(error, "unknown option in -o; write a comma in a URL as %%2C")
                       : wf_fail(error, "unknown option -o %s", option);
    }
    return true;
}

const char *wf_mount_options_find(const struct wf_options *options, const char *pattern)
{
    const char *found = NULL;
    for (const char *option = NULL; (option = next_option(options, option));)
        if (fnmatch(pattern, option, 0) == 0)
            found = option;
    return found;
}

/* mount and df show this absolute path. A link keeps its name, because its target may be a hash. */
static bool add_source_name(char **list, const char *path)
{
    char folder[PATH_MAX], real[PATH_MAX], option[2 * PATH_MAX];
    struct stat status;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);

    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(folder, real))
        (void)snprintf(option, sizeof option, "fsname=%s/%s", real[1] ? real : "", name);
    else
        (void)snprintf(option, sizeof option, "fsname=%s", realpath(path, real) ? real : path);
    return fuse_opt_add_opt_escaped(list, option) == 0;
}

/* libfuse drops the backslashes within an option, so one that has any could be allow_other. */
static bool may_admit_others(const char *option)
{
    return strcmp(option, "allow_other") == 0 || strcmp(option, "allow_root") == 0 ||
           strchr(option, '\\');
}

bool wf_mount_options_build(const struct wf_options *options, const char *model_path,
                            struct fuse_args *arguments, struct wf_error *error)
{
    char *list = NULL;
    bool ok =
        add_source_name(&list, model_path) && fuse_opt_add_opt(&list, "subtype=weightfs") == 0;
    for (const char *option = NULL; ok && (option = next_option(options, option));) {
        if (is_dropped(option) || !libfuse_knows(option))
            continue;
        ok = add_option(&list, option);
        /* Without this, nothing would enforce the modes that we derive from the model's files. */
        if (ok && may_admit_others(option))
            ok = fuse_opt_add_opt(&list, "default_permissions") == 0;
    }
    /* These come last, so that they override the user's options. */
    ok = ok && fuse_opt_add_opt(&list, "ro,nosuid,nodev") == 0 &&
         fuse_opt_add_arg(arguments, "weightfs") == 0 && fuse_opt_add_arg(arguments, "-o") == 0 &&
         fuse_opt_add_arg(arguments, list) == 0;
    free(list);
    return ok || wf_fail_memory(error);
}
