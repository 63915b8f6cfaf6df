#include "fs/commands/usage.h"

#include "fs/commands/command.h"
#include "fs/commands/flags.h"
#include "fs/mount/mount_options.h"
#include "fs/terminal/log.h"
#include "fs/terminal/output.h"

#include <unistd.h>

static const char about_models[] =
    "MODEL is a GGUF, ggml, safetensors, PyTorch, ONNX or numpy file, a llamafile, any part of\n"
    "a split model, an index, a folder, a checkpoint of torch.distributed, FSDP or DeepSpeed,\n"
    "an Ollama manifest, or a mount point of weightfs.\n"
    "It may also be a URL: hf://ORG/NAME[@REV][/PATH or :QUANT], https://..., s3://BUCKET/KEY\n"
    "or ollama://NAME[:TAG].\n";

static const char about_mount[] =
    "Mounts the model, and returns once the mount is ready. With no MOUNTPOINT it makes a folder\n"
    "named after the model, and prints its name. Unmount with: fusermount3 -u MOUNTPOINT\n"
    "Besides the options below it takes allow_other, auto_unmount, and those of libfuse.\n\n"
    "  weightfs model.gguf m; cat m/summary.txt\n"
    "  weightfs --minus base tuned d; ls d/views/heatmap\n"
    "  weightfs --lora adapter base m; cp -r m/views/hf.bf16 merged\n";

static const char about_info[] =
    "Shows the summary, the keys with shortened values, and a table of the tensors. It reads\n"
    "headers alone. Its layout is for people; scripts should use `weightfs cat`.\n\n"
    "  weightfs info hf://HuggingFaceTB/SmolLM2-135M-Instruct\n";

static const char about_ls[] =
    "Lists one directory of the tree that a mount would show. It needs no /dev/fuse.\n\n"
    "  weightfs ls model.gguf tensors\n"
    "  weightfs ls -l model.gguf views\n";

static const char about_cat[] =
    "Prints files of the tree that a mount would show. It needs no /dev/fuse.\n\n"
    "  weightfs cat model.gguf tensors.tsv\n"
    "  weightfs cat model.gguf views/npy/token_embd.weight.npy > embeddings.npy\n";

static const char about_cp[] = "Copies a file or folder of the tree to DEST, on all cores. It "
                               "needs no /dev/fuse. DEST is the\n"
                               "name of the copy, and appears whole or not at all.\n\n"
                               "  weightfs cp model.gguf views/gguf/Q4_K_M.gguf small.gguf\n"
                               "  weightfs cp --lora adapter base views/hf.bf16 merged\n"
                               "  weightfs cp --merge step-900 step-1000 views/hf.bf16 soup\n";

static const char about_diff[] =
    "Reports which tensors, settings and keys differ between the model A and each B, and by how\n"
    "much. Tensors pair across formats, dtypes and names; configs and tokenizers compare by "
    "meaning.\n"
    "Flags such as --lora and --quantize change each B, which may then be left out. If B is a "
    "LoRA\n"
    "adapter, A is compared with A plus B. The exit status is 0 if they are the same, 1 if they\n"
    "differ, and 2 for trouble, or if something could not be compared.\n\n"
    "  weightfs diff --tolerance 1e-3 ./original model.onnx && echo fine\n"
    "  weightfs diff --imatrix imatrix.gguf ./original Q4_K_M.gguf IQ4_XS.gguf\n"
    "  weightfs diff --quantize Q4_K_M model.gguf\n"
    "  weightfs diff --tsv ./base ./tuned | sort -gk7 | tail\n";

/* The first command is the default. */
static const struct command {
    const char *name;
    const char *usage;
    const char *summary;
    const char *about;
    unsigned flags;
    int min_operands;
    int max_operands;
    int (*run)(const struct wf_options *options);
} commands[] = {
    {"mount", "[mount] [-f] MODEL [MOUNTPOINT]", "mount the model as a directory tree", about_mount,
     WF_FLAG_FOREGROUND, 1, 2, wf_command_mount},
    {"info", "info MODEL", "show its summary, keys and tensors", about_info, 0, 1, 1,
     wf_command_info},
    {"ls", "ls [-l] MODEL [PATH]", "list a directory, with no mount", about_ls, WF_FLAG_LONG, 1, 2,
     wf_command_ls},
    {"cat", "cat MODEL PATH...", "print files, with no mount", about_cat, 0, 2, INT_MAX,
     wf_command_cat},
    {"cp", "cp [--force] MODEL PATH DEST", "copy a file or folder, with no mount", about_cp,
     WF_FLAG_FORCE, 3, 3, wf_command_cp},
    {"diff", "diff [--all] [--tsv|--json] [--tolerance REL] A B...",
     "show what changed, and how much", about_diff,
     WF_FLAG_ALL | WF_FLAG_TSV | WF_FLAG_JSON | WF_FLAG_TOLERANCE, 1, INT_MAX, wf_command_diff},
};

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < WF_COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

static const char *first_operand(const struct wf_options *options)
{
    return options->operand_count > 0 ? options->operands[0] : "";
}

/* Appends one command's help, or the program's if `command` is NULL. */
static void add_help(struct wf_buffer *out, const struct command *command)
{
    if (command) {
        wf_buffer_printf(out, "Usage: weightfs %s\n\n%s", command->usage, command->about);
    } else {
        wf_buffer_add_text(out, "Usage:\n");
        for (size_t i = 0; i < WF_COUNT(commands); i++)
            wf_buffer_printf(out, "  weightfs %-54s%s\n", commands[i].usage, commands[i].summary);
        wf_buffer_add_text(out, "\nUnmount with: fusermount3 -u MOUNTPOINT\n");
    }
    unsigned flags = command ? command->flags : UINT_MAX;
    wf_buffer_printf(out, "\n%s\n", about_models);
    wf_flags_describe(out, flags);
    wf_buffer_add_char(out, '\n');
    wf_options_describe(out);
}

static int print_about(const struct wf_options *options)
{
    struct wf_buffer out = {0};
    if (options->flags & WF_FLAG_HELP)
        add_help(&out, find_command(first_operand(options)));
    else
        wf_buffer_add_text(&out, "weightfs " WF_VERSION "\n");
    bool ok = wf_output(&out);
    wf_buffer_free(&out);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}

/* Takes the command's name off the operands. Any other first operand is a model to mount. */
static const struct command *choose_command(struct wf_options *options)
{
    const struct command *command = find_command(first_operand(options));
    if (!command)
        return &commands[0];
    options->operands++;
    options->operand_count--;
    return command;
}

/* Fails for a bare word that names nothing, which is as likely a mistyped command as a model. */
static bool check_first_operand(const char *word, struct wf_error *error)
{
    if (!*word || find_command(word) || strpbrk(word, "./:") || access(word, F_OK) == 0 ||
        errno != ENOENT)
        return true;
    struct wf_name_list names = {0};
    for (size_t i = 0; i < WF_COUNT(commands); i++)
        wf_name_list_add(&names, commands[i].name);
    return wf_fail(error, "%s: no such file or folder, and no such command (%s)", word, names.text);
}

static bool check_usage(const struct command *command, const struct wf_options *options,
                        struct wf_error *error)
{
    unsigned foreign = options->flags & ~command->flags;
    if (foreign)
        return wf_fail(error, "%s does not take %s", command->name,
                       wf_flag_name((enum wf_flag)(foreign & -foreign)));
    if (options->operand_count < command->min_operands ||
        options->operand_count > command->max_operands)
        return wf_fail(error, "usage: weightfs %s", command->usage);
    return wf_options_check(options, error) && wf_mount_options_check(options, error);
}

static int refuse(const struct wf_error *error, int status)
{
    wf_log("%s; see weightfs --help", error->text);
    return status;
}

static int run(struct wf_options *options, int argc, char **argv)
{
    struct wf_error error;
    if (!wf_flags_parse(options, argc, argv, &error))
        return refuse(&error, WF_EXIT_USAGE);
    if (options->flags & (WF_FLAG_HELP | WF_FLAG_VERSION))
        return print_about(options);

    const char *word = first_operand(options);
    const struct command *command = choose_command(options);
    bool is_valid = check_usage(command, options, &error);
    if (check_first_operand(word, &error) && is_valid)
        return command->run(options);
    return refuse(&error, is_valid ? WF_EXIT_FAILURE : WF_EXIT_USAGE);
}

int wf_usage_run(int argc, char **argv)
{
    struct wf_options options = wf_options_default();
    int status = run(&options, argc, argv);
    wf_options_free(&options);
    return status;
}
