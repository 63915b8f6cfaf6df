/* From the command line to a command. */
#include "fs/command.h"
#include "fs/log.h"
#include "fs/mount/mount_options.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct command {
    const char *name;
    const char *usage;
    const char *help;
    unsigned flags;
    int least_operands;
    int most_operands;
    int (*run)(const struct wf_options *options);
} commands[] = {
    {"mount", "[mount] [-f] MODEL [MOUNTPOINT]", "mount the model as a directory tree",
     WF_FLAG_FOREGROUND | WF_FLAG_MINUS, 1, 2, wf_command_mount},
    {"info", "info MODEL", "show its summary, keys and tensors", WF_FLAG_MINUS, 1, 1,
     wf_command_info},
    {"ls", "ls [-l] MODEL [PATH]", "list a directory, with no mount", WF_FLAG_LONG | WF_FLAG_MINUS,
     1, 2, wf_command_ls},
    {"cat", "cat MODEL PATH...", "print files, with no mount", WF_FLAG_MINUS, 2, INT_MAX,
     wf_command_cat},
    {"diff", "diff [--all] [--tsv] [--tolerance REL] A B", "show what changed, and how much",
     WF_FLAG_ALL | WF_FLAG_TSV | WF_FLAG_TOLERANCE, 2, 2, wf_command_diff},
};

static int print_about(const struct wf_options *options)
{
    struct wf_buffer out = {0};
    if (options->flags & WF_FLAG_HELP) {
        wf_buffer_add_text(&out, "Usage:\n");
        for (size_t i = 0; i < WF_COUNT(commands); i++)
            wf_buffer_printf(&out, "  weightfs %-44s%s\n", commands[i].usage, commands[i].help);
        wf_buffer_add_text(
            &out, "\nMODEL is a GGUF, ggml, safetensors or PyTorch file, any part of a split\n"
                  "model, an index, a folder or an Ollama manifest.\n"
                  "Unmount with: fusermount3 -u MOUNTPOINT\n\n");
        wf_options_describe(&out);
    } else {
        wf_buffer_add_text(&out, "weightfs " WF_VERSION "\n");
    }
    bool ok = wf_output(&out);
    wf_buffer_free(&out);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}

/* Takes the command's name off the operands. All lower-case words are reserved for commands. */
static const struct command *choose_command(struct wf_options *options, struct wf_error *error)
{
    const char *word = options->operand_count > 0 ? options->operands[0] : "";
    if (*word == '\0' || word[strspn(word, "abcdefghijklmnopqrstuvwxyz")] != '\0')
        return &commands[0];

    options->operands++;
    options->operand_count--;
    for (size_t i = 0; i < WF_COUNT(commands); i++)
        if (strcmp(word, commands[i].name) == 0)
            return &commands[i];
    wf_error_set(error, "unknown command %s (for a model of that name, write ./%s)", word, word);
    return NULL;
}

static bool check_usage(const struct command *command, const struct wf_options *options,
                        struct wf_error *error)
{
    unsigned foreign = options->flags & ~command->flags;
    if (foreign)
        return wf_fail(error, "%s does not take %s", command->name,
                       wf_flag_name((enum wf_flag)(foreign & -foreign)));
    if (options->operand_count < command->least_operands ||
        options->operand_count > command->most_operands)
        return wf_fail(error, "usage: weightfs %s", command->usage);
    return wf_mount_options_check(options, error);
}

static int run(struct wf_options *options, int argc, char **argv)
{
    struct wf_error error;
    if (wf_options_parse(options, argc, argv, &error)) {
        if (options->flags & (WF_FLAG_HELP | WF_FLAG_VERSION))
            return print_about(options);
        const struct command *command = choose_command(options, &error);
        if (command && check_usage(command, options, &error))
            return command->run(options);
    }
    wf_log("%s; see weightfs --help", error.text);
    return WF_EXIT_USAGE;
}

static void prepare_descriptors(void)
{
    /* A model's file must not become a standard stream: daemonizing would replace it. */
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);

    /* Every part of a model stays open. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/*
 * Left alone, glibc raises these as it sees large blocks freed, and then each thread's heap keeps
 * evicted chunks of the cache. Smaller blocks come and go with every read, and are better kept.
 */
static void prepare_allocator(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 2 * WF_MIB);
    mallopt(M_TRIM_THRESHOLD, 2 * WF_MIB);
#endif
}

int main(int argc, char **argv)
{
    prepare_allocator();
    prepare_descriptors();
    struct wf_options options;
    int status = run(&options, argc, argv);
    wf_options_free(&options);
    return status;
}
