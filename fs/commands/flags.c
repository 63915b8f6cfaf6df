#include "fs/commands/flags.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>

/* What getopt_long returns for an operand, and for the long name of the table's first row. */
#define OPERAND 1
#define FIRST_ROW 256

static const struct flag {
    const char *name;
    const char *usage;
    const char *help;
    enum wf_flag bit;   /* 0 if every command takes it */
    const char *option; /* the -o option that it sets, or NULL */
} flags[] = {
    {"-f", "-f", "stay in the foreground, and log to standard error", .bit = WF_FLAG_FOREGROUND},
    {"-l", "-l", "show each entry's type and size too", .bit = WF_FLAG_LONG},
    {"--force", "--force", "replace a DEST that exists", .bit = WF_FLAG_FORCE},
    {"--all", "--all", "list every setting, key and tensor that differs", .bit = WF_FLAG_ALL},
    {"--tsv", "--tsv", "print a row for every tensor", .bit = WF_FLAG_TSV},
    {"--json", "--json", "print the whole comparison as JSON", .bit = WF_FLAG_JSON},
    {"--tolerance", "--tolerance REL", "count a relative L2 error up to REL as the same",
     .bit = WF_FLAG_TOLERANCE},
    {"--under", "--under PREFIX", "the same as -o under=PREFIX", .option = "under"},
    {"--config", "--config OTHER", "the same as -o config=OTHER", .option = "config"},
    {"--names", "--names KIND", "the same as -o names=KIND", .option = "names"},
    {"--lora", "--lora ADAPTER", "the same as -o lora=ADAPTER", .option = "lora"},
    {"--lora-scale", "--lora-scale X", "the same as -o lora_scale=X", .option = "lora_scale"},
    {"--merge", "--merge OTHER", "the same as -o merge=OTHER", .option = "merge"},
    {"--merge-weight", "--merge-weight X", "the same as -o merge_weight=X",
     .option = "merge_weight"},
    {"--merge-method", "--merge-method M", "the same as -o merge_method=M",
     .option = "merge_method"},
    {"--merge-density", "--merge-density D", "the same as -o merge_density=D",
     .option = "merge_density"},
    {"--minus", "--minus BASE", "the same as -o minus=BASE", .option = "minus"},
    {"--quantize", "--quantize MIX", "the same as -o quantize=MIX", .option = "quantize"},
    {"--imatrix", "--imatrix FILE", "the same as -o imatrix=FILE", .option = "imatrix"},
    {"--tensor-type", "--tensor-type PATTERN=TYPE", "the same as -o tensor_type=PATTERN=TYPE",
     .option = "tensor_type"},
    {"--only", "--only GLOB", "the same as -o only=GLOB", .option = "only"},
    {"--exclude", "--exclude GLOB", "the same as -o exclude=GLOB", .option = "exclude"},
    {"--set", "--set KEY=VALUE", "the same as -o set=KEY=VALUE", .option = "set"},
    {"--set-file", "--set-file KEY=FILE", "the same as -o set_file=KEY=FILE", .option = "set_file"},
    {"--unset", "--unset KEY", "the same as -o unset=KEY", .option = "unset"},
    {"--follow-links", "--follow-links", "the same as -o follow_links", .option = "follow_links"},
    {"--help", "-h, --help", "show this help, or that of a command", .bit = WF_FLAG_HELP},
    {"--version", "-V, --version", "show the version", .bit = WF_FLAG_VERSION},
};

static bool takes_value(const struct flag *flag)
{
    return (flag->option && strchr(flag->usage, ' ')) || flag->bit == WF_FLAG_TOLERANCE;
}

/* Finds the row for a result of getopt_long. A flag's short form comes first in its usage. */
static const struct flag *find_flag(int key)
{
    for (int i = 0; i < (int)WF_COUNT(flags); i++)
        if (key == FIRST_ROW + i || key == flags[i].usage[1])
            return &flags[i];
    return NULL;
}

static bool set_tolerance(struct wf_options *options, const char *value, struct wf_error *error)
{
    char *end;
    options->tolerance = strtod(value, &end);
    return (end > value && !*end && isfinite(options->tolerance) && options->tolerance >= 0) ||
           wf_fail(error, "expected a number of 0 or more, such as 1e-3");
}

/* `word` is the argument in which getopt_long found `key`. */
static bool apply(struct wf_options *options, int key, const char *word, struct wf_error *error)
{
    if (key == OPERAND) {
        options->operands[options->operand_count++] = optarg;
        return true;
    }
    if (key == 'o')
        return wf_options_apply(options, optarg, error);
    const struct flag *flag = find_flag(key);
    if (!flag)
        return wf_fail(error, key == ':' ? "%s needs a value" : "unknown option %s", word);

    options->flags |= flag->bit;
    if (!takes_value(flag))
        return !flag->option || wf_options_apply(options, flag->option, error);
    return (flag->option ? wf_options_set(options, flag->option, optarg, error)
                         : set_tolerance(options, optarg, error)) ||
           wf_fail_in(error, "%s %s", flag->name, *optarg ? optarg : "''");
}

bool wf_flags_parse(struct wf_options *options, int argc, char **argv, struct wf_error *error)
{
    struct option long_flags[WF_COUNT(flags) + 1] = {0};
    for (int i = 0, count = 0; i < (int)WF_COUNT(flags); i++)
        if (flags[i].name[1] == '-')
            long_flags[count++] =
                (struct option){flags[i].name + 2, takes_value(&flags[i]), NULL, FIRST_ROW + i};

    /* The leading "-" makes getopt return operands in order, even under POSIXLY_CORRECT. */
    options->operands = argv + 1;
    while (optind < argc) {
        const char *word = argv[optind];
        int key = getopt_long(argc, argv, "-:o:flhV", long_flags, NULL);
        if (key == -1)
            break;
        if (!apply(options, key, word, error))
            return false;
    }
    while (optind < argc)
        options->operands[options->operand_count++] = argv[optind++];
    return true;
}

const char *wf_flag_name(enum wf_flag flag)
{
    size_t i = 0;
    while (flags[i].bit != flag)
        i++;
    return flags[i].name;
}

void wf_flags_describe(struct wf_buffer *out, unsigned taken)
{
    wf_buffer_add_text(out, "Flags:\n");
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        if (!(flags[i].bit & ~(taken | WF_FLAG_HELP | WF_FLAG_VERSION)))
            wf_buffer_printf(out, "  %-28s%s\n", flags[i].usage, flags[i].help);
}
