#include "fs/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>

#define DEFAULT_CACHE_BYTES (64 * WF_MIB)
#define MAX_THREADS 1024

static const struct flag {
    enum wf_flag flag;
    const char *name;
    const char *usage;
    const char *help;
} flags[] = {
    {WF_FLAG_FOREGROUND, "-f", "-f", "mount: stay in the foreground"},
    {WF_FLAG_LONG, "-l", "-l", "ls: show each entry's type and size too"},
    {WF_FLAG_ALL, "--all", "--all", "diff: list every key and tensor that differs"},
    {WF_FLAG_TSV, "--tsv", "--tsv", "diff: print a row for every tensor"},
    {WF_FLAG_TOLERANCE, "--tolerance", "--tolerance REL",
     "diff: count a relative L2 error up to REL as the same"},
    {WF_FLAG_NAMES, "--names", "--names KIND", "the same as -o names=KIND"},
    {WF_FLAG_LORA, "--lora", "--lora ADAPTER", "the same as -o lora=ADAPTER"},
    {WF_FLAG_LORA_SCALE, "--lora-scale", "--lora-scale X", "the same as -o lora_scale=X"},
    {WF_FLAG_MINUS, "--minus", "--minus BASE", "the same as -o minus=BASE"},
    {WF_FLAG_HELP, "--help", "-h, --help", "show this help"},
    {WF_FLAG_VERSION, "--version", "-V, --version", "show the version"},
};

/* Takes the digits that `*text` starts with. */
static bool take_number(const char **text, uint64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        if (!wf_multiply(*number, 10, number) || !wf_add(*number, (uint64_t)(**text - '0'), number))
            return false;
    return *text > start;
}

static bool set_cache(struct wf_options *options, const char *value, struct wf_error *error)
{
    static const char units[] = "KkMmGg";
    uint64_t bytes;
    bool ok = take_number(&value, &bytes);
    const char *unit = *value ? strchr(units, *value) : NULL;
    if (ok && unit) {
        ok = wf_multiply(bytes, (uint64_t)WF_KIB << (unit - units) / 2 * 10, &bytes);
        value++;
    }
    if (!ok || *value || bytes > SIZE_MAX / 2)
        return wf_fail(error, "expected a size in bytes, or with K, M or G");
    options->cache_bytes = (size_t)bytes;
    return true;
}

static bool set_threads(struct wf_options *options, const char *value, struct wf_error *error)
{
    uint64_t threads;
    if (!take_number(&value, &threads) || *value || threads < 1 || threads > MAX_THREADS)
        return wf_fail(error, "expected a number from 1 to %d", MAX_THREADS);
    options->threads = (unsigned)threads;
    return true;
}

static bool set_simd(struct wf_options *options, const char *value, struct wf_error *error)
{
    for (enum wf_simd simd = 0; simd < WF_SIMD_COUNT; simd++)
        if (strcmp(value, wf_simd_name(simd)) == 0) {
            options->simd = simd;
            return wf_simd_is_available(simd) || wf_fail(error, "this processor cannot run it");
        }
    return wf_fail(error, "expected scalar, avx2 or neon");
}

static bool set_names(struct wf_options *options, const char *value, struct wf_error *error)
{
    options->open.names = strcmp(value, "hf") == 0 ? WF_NAMES_HF : WF_NAMES_STORED;
    return options->open.names == WF_NAMES_HF || strcmp(value, "stored") == 0 ||
           wf_fail(error, "expected hf or stored");
}

/* A copy of an option's value, without the quotes and backslashes that protect its commas. */
static const char *take_path(struct wf_options *options, const char *value, struct wf_error *error)
{
    char *path = wf_arena_alloc(&options->paths, strlen(value) + 1, 1);
    if (!path) {
        wf_error_set_memory(error);
        return NULL;
    }
    for (char *end = path; *value; value++)
        if (*value != '"')
            *end++ = *(*value == '\\' && value[1] ? ++value : value);
    return path;
}

static bool use_lora(struct wf_options *options, const char *path, struct wf_error *error)
{
    if (options->open.lora_count == WF_MAX_ADAPTERS)
        return wf_fail(error, "more adapters than the limit of %d", WF_MAX_ADAPTERS);
    options->open.loras[options->open.lora_count++] = (struct wf_lora_option){path, 1};
    return *path || wf_fail(error, "expected an adapter");
}

static bool set_lora(struct wf_options *options, const char *value, struct wf_error *error)
{
    const char *path = take_path(options, value, error);
    return path && use_lora(options, path, error);
}

static bool set_lora_scale(struct wf_options *options, const char *value, struct wf_error *error)
{
    if (options->open.lora_count == 0)
        return wf_fail(error, "it must follow the adapter that it is for");
    char *end;
    double scale = strtod(value, &end);
    options->open.loras[options->open.lora_count - 1].scale = scale;
    return (end > value && !*end && isfinite(scale)) ||
           wf_fail(error, "expected a number, such as 0.5");
}

static bool use_minus(struct wf_options *options, const char *path, struct wf_error *error)
{
    if (options->open.minus)
        return wf_fail(error, "only one model can be subtracted");
    options->flags |= WF_FLAG_MINUS;
    options->open.minus = path;
    return *path || wf_fail(error, "expected the model to subtract");
}

static bool set_minus(struct wf_options *options, const char *value, struct wf_error *error)
{
    const char *path = take_path(options, value, error);
    return path && use_minus(options, path, error);
}

/* An option either has a value, which `set` takes, or turns on the bool at `field`. */
static const struct setting {
    const char *usage;
    const char *help;
    bool (*set)(struct wf_options *options, const char *value, struct wf_error *error);
    size_t field;
} settings[] = {
    {"cache=SIZE", "memory for decoded data: bytes, K, M or G; 0 is off (64M)", .set = set_cache},
    {"threads=N", "threads that serve reads and compute views", .set = set_threads},
    {"simd=LEVEL", "scalar, avx2 or neon (the best that the processor has)", .set = set_simd},
    {"page_cache", "let the kernel cache every file: for small or repeated reads",
     .field = offsetof(struct wf_options, page_cache)},
    {"single", "open only the named file: no sibling parts, no config",
     .field = offsetof(struct wf_options, open.single)},
    {"stored", "show a quantized checkpoint's tensors as they are stored",
     .field = offsetof(struct wf_options, open.stored)},
    {"names=KIND", "hf: tensors as in the Hugging Face original; or stored", .set = set_names},
    {"lora=ADAPTER", "merge a LoRA adapter in; may be repeated", .set = set_lora},
    {"lora_scale=X", "weight the adapter named before it by X", .set = set_lora_scale},
    {"minus=BASE", "show MODEL minus BASE, tensor by tensor; not for diff", .set = set_minus},
    {"sloppy", "ignore unknown options", .field = offsetof(struct wf_options, sloppy)},
};

static struct wf_str name_of(const char *option)
{
    return (struct wf_str){option, strcspn(option, "=")};
}

static bool apply_setting(struct wf_options *options, const char *option, struct wf_error *error)
{
    struct wf_str name = name_of(option);
    const char *value = option[name.bytes] ? option + name.bytes + 1 : NULL;
    for (const struct setting *setting = settings; setting < settings + WF_COUNT(settings);
         setting++) {
        if (!wf_str_equal(name, name_of(setting->usage)))
            continue;
        if (!value != !setting->set)
            return wf_fail(error, "-o %s: expected %s", option, setting->usage);
        if (value)
            return setting->set(options, value, error) || wf_fail_in(error, "-o %s", option);
        *(bool *)((char *)options + setting->field) = true;
        return true;
    }
    if (*option)
        wf_buffer_add(&options->fuse_options, option, strlen(option) + 1);
    return !options->fuse_options.failed || wf_fail_memory(error);
}

/* A comma after a backslash (libfuse's way) or in quotes (SELinux's) does not end an option. */
static size_t measure_option(const char *list)
{
    size_t bytes = 0;
    for (bool quoted = false; list[bytes] && (quoted || list[bytes] != ','); bytes++) {
        if (list[bytes] == '"')
            quoted = !quoted;
        else if (list[bytes] == '\\' && list[bytes + 1])
            bytes++;
    }
    return bytes;
}

static bool apply_settings(struct wf_options *options, const char *list, struct wf_error *error)
{
    for (bool ok = true;; list++) {
        size_t bytes = measure_option(list);
        char *option = strndup(list, bytes);
        ok = option ? apply_setting(options, option, error) : wf_fail_memory(error);
        free(option);
        list += bytes;
        if (!ok || *list == '\0')
            return ok;
    }
}

static bool set_tolerance(struct wf_options *options, const char *value, struct wf_error *error)
{
    char *end;
    options->tolerance = strtod(value, &end);
    if (end == value || *end || !isfinite(options->tolerance) || options->tolerance < 0)
        return wf_fail(error, "--tolerance %s: expected a number of 0 or more, such as 1e-3",
                       value);
    return true;
}

static bool apply_argument(struct wf_options *options, int key, const char *word,
                           struct wf_error *error)
{
    switch (key) {
    case 1:
        options->operands[options->operand_count++] = optarg;
        return true;
    case 'o':
        return apply_settings(options, optarg, error);
    case 'f':
        options->flags |= WF_FLAG_FOREGROUND;
        return true;
    case 'l':
        options->flags |= WF_FLAG_LONG;
        return true;
    case 'h':
        options->flags |= WF_FLAG_HELP;
        return true;
    case 'V':
        options->flags |= WF_FLAG_VERSION;
        return true;
    case 'T':
        options->flags |= WF_FLAG_TSV;
        return true;
    case 'R':
        options->flags |= WF_FLAG_TOLERANCE;
        return set_tolerance(options, optarg, error);
    case 'N':
        return set_names(options, optarg, error) || wf_fail_in(error, "--names %s", optarg);
    case 'A':
        options->flags |= WF_FLAG_ALL;
        return true;
    case 'L':
        return use_lora(options, optarg, error) || wf_fail_in(error, "--lora");
    case 'S':
        return set_lora_scale(options, optarg, error) ||
               wf_fail_in(error, "--lora-scale %s", optarg);
    case 'M':
        return use_minus(options, optarg, error) || wf_fail_in(error, "--minus");
    case ':':
        return wf_fail(error, "%s needs a value", word);
    default:
        return wf_fail(error, "unknown option %s", word);
    }
}

bool wf_options_parse(struct wf_options *options, int argc, char **argv, struct wf_error *error)
{
    static const struct option long_flags[] = {
        {"help", no_argument, NULL, 'h'},        {"version", no_argument, NULL, 'V'},
        {"tsv", no_argument, NULL, 'T'},         {"tolerance", required_argument, NULL, 'R'},
        {"names", required_argument, NULL, 'N'}, {"all", no_argument, NULL, 'A'},
        {"lora", required_argument, NULL, 'L'},  {"lora-scale", required_argument, NULL, 'S'},
        {"minus", required_argument, NULL, 'M'}, {0},
    };
    *options = (struct wf_options){
        .cache_bytes = DEFAULT_CACHE_BYTES,
        .simd = wf_simd_best(),
        .operands = argv + 1,
    };

    /* The leading "-" hands over operands in their turn, even under POSIXLY_CORRECT. */
    while (optind < argc) {
        const char *word = argv[optind];
        int key = getopt_long(argc, argv, "-:o:flhV", long_flags, NULL);
        if (key == -1)
            break;
        if (!apply_argument(options, key, word, error))
            return false;
    }
    while (optind < argc)
        options->operands[options->operand_count++] = argv[optind++];
    return true;
}

void wf_options_free(struct wf_options *options)
{
    wf_buffer_free(&options->fuse_options);
    wf_arena_free(&options->paths);
}

const char *wf_flag_name(enum wf_flag flag)
{
    size_t i = 0;
    while (flags[i].flag != flag)
        i++;
    return flags[i].name;
}

void wf_options_describe(struct wf_buffer *out)
{
    wf_buffer_add_text(out, "Flags:\n");
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        wf_buffer_printf(out, "  %-17s%s\n", flags[i].usage, flags[i].help);
    wf_buffer_add_text(out, "\nOptions, for every command, as -o OPTION,...:\n");
    for (size_t i = 0; i < WF_COUNT(settings); i++)
        wf_buffer_printf(out, "  %-17s%s\n", settings[i].usage, settings[i].help);
    wf_buffer_add_text(
        out, "A mount also takes allow_other, auto_unmount, and libfuse's other options.\n");
}
