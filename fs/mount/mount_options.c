#include "fs/mount/mount_options.h"

#include <fnmatch.h>
#include <fuse_lowlevel.h>
#include <stdio.h>
#include <stdlib.h>

/* What fstab lines carry for mount(8) and systemd, and what means nothing on a read-only tree. */
static const char *const dropped_patterns[] = {
    "defaults", "auto",    "noauto",    "user",    "user=*", "users",   "nouser",
    "owner",    "noowner", "group",     "nogroup", "nofail", "_netdev", "comment=*",
    "[xX]-*",   "*atime",  "*lazytime", "rw",      "suid",   "dev",
};

static bool is_dropped(const char *option)
{
    for (size_t i = 0; i < WF_COUNT(dropped_patterns); i++)
        if (fnmatch(dropped_patterns[i], option, 0) == 0)
            return true;
    return false;
}

static void ignore_message(enum fuse_log_level level, const char *format, va_list arguments)
{
    (void)level, (void)format, (void)arguments;
}

/* Each version of libfuse has its own list, so ask it, with a session that is never mounted. */
static bool libfuse_knows(const char *option)
{
    static const struct fuse_lowlevel_ops no_operations;
    char *words[] = {"weightfs", "-o", (char *)option};
    struct fuse_args arguments = FUSE_ARGS_INIT(WF_COUNT(words), words);

    fuse_set_log_func(ignore_message);
    struct fuse_session *session =
        fuse_session_new(&arguments, &no_operations, sizeof no_operations, NULL);
    fuse_set_log_func(NULL);
    fuse_opt_free_args(&arguments);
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
    for (const char *option = NULL; (option = next_option(options, option));)
        if (!options->sloppy && !is_dropped(option) && !libfuse_knows(option))
            return wf_fail(error, "unknown option -o %s", option);
    return true;
}

static bool add_source_name(char **list, const char *model_path)
{
    char *option;
    if (asprintf(&option, "fsname=%s", model_path) < 0)
        return false;
    bool ok = fuse_opt_add_opt_escaped(list, option) == 0;
    free(option);
    return ok;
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
        ok = fuse_opt_add_opt(&list, option) == 0;
        /* Without this, nothing would enforce the modes that we derive from the model's files. */
        if (ok && strcmp(option, "allow_other") == 0)
            ok = fuse_opt_add_opt(&list, "default_permissions") == 0;
    }
    /* Last, because the last one wins. */
    ok = ok && fuse_opt_add_opt(&list, "ro,nosuid,nodev") == 0 &&
         fuse_opt_add_arg(arguments, "weightfs") == 0 && fuse_opt_add_arg(arguments, "-o") == 0 &&
         fuse_opt_add_arg(arguments, list) == 0;
    free(list);
    return ok || wf_fail_memory(error);
}
