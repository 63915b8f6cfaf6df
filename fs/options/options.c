#include "fs/options/options.h"

#include "core/base/secrets.h"
#include "core/base/text.h"
#include "core/combine/lora/lora.h"
#include "core/combine/merge/merge.h"
#include "core/convert/quantize.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define MAX_THREADS 1024
#define MAX_CONNECTIONS 256
#define MAX_TIMEOUT_SECONDS 86400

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
    options->context.cache_bytes = (size_t)bytes;
    return true;
}

static bool set_count(unsigned *count, const char *value, unsigned most, struct wf_error *error)
{
    uint64_t number;
    if (!take_number(&value, &number) || *value || number < 1 || number > most)
        return wf_fail(error, "expected a number from 1 to %u", most);
    *count = (unsigned)number;
    return true;
}

static bool set_threads(struct wf_options *options, const char *value, struct wf_error *error)
{
    return set_count(&options->context.threads, value, MAX_THREADS, error);
}

static bool set_connections(struct wf_options *options, const char *value, struct wf_error *error)
{
    return set_count(&options->context.connections, value, MAX_CONNECTIONS, error);
}

static bool set_timeout(struct wf_options *options, const char *value, struct wf_error *error)
{
    char *end;
    double seconds = wf_strtod(value, &end);
    if (*end || !(seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS))
        return wf_fail(error, "expected seconds, above 0 and up to %d", MAX_TIMEOUT_SECONDS);
    options->context.timeout = (uint64_t)(seconds * WF_SECOND);
    return true;
}

static bool set_simd(struct wf_options *options, const char *value, struct wf_error *error)
{
    for (enum wf_simd simd = 0; simd < WF_SIMD_COUNT; simd++)
        if (strcmp(value, wf_simd_name(simd)) == 0) {
            options->context.simd = simd;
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

static bool add_step(struct wf_options *options, enum wf_step_kind kind, const char *value,
                     struct wf_error *error)
{
    struct wf_step step = {kind, value, kind == WF_STEP_MERGE ? NAN : 1};
    wf_buffer_add(&options->open.steps, &step, sizeof step);
    return !options->open.steps.failed || wf_fail_memory(error);
}

static unsigned count_steps(const struct wf_options *options, enum wf_step_kind kind)
{
    unsigned count = 0;
    WF_EACH_STEP(step, &options->open, kind)
        count++;
    return count;
}

/* Sets the weight of the last step of that kind, whose value is a `noun`. */
static bool set_weight(struct wf_options *options, enum wf_step_kind kind, const char *noun,
                       const char *value, struct wf_error *error)
{
    struct wf_step *last = NULL;
    WF_EACH_STEP(step, &options->open, kind)
        last = step;
    if (!last)
        return wf_fail(error, "it must follow the %s that it is for", noun);
    char *end;
    last->weight = wf_strtod(value, &end);
    return (end > value && !*end && fabs(last->weight) <= FLT_MAX) ||
           wf_fail(error, "expected a number, such as 0.5");
}

static bool set_lora(struct wf_options *options, const char *path, struct wf_error *error)
{
    if (count_steps(options, WF_STEP_LORA) == WF_MAX_ADAPTERS)
        return wf_fail(error, "more adapters than the limit of %d", WF_MAX_ADAPTERS);
    return *path ? add_step(options, WF_STEP_LORA, path, error)
                 : wf_fail(error, "expected an adapter");
}

static bool set_lora_scale(struct wf_options *options, const char *value, struct wf_error *error)
{
    return set_weight(options, WF_STEP_LORA, "adapter", value, error);
}

static bool set_merge(struct wf_options *options, const char *path, struct wf_error *error)
{
    if (count_steps(options, WF_STEP_MERGE) + 1 == WF_MAX_MERGED_MODELS)
        return wf_fail(error, "more models than the limit of %d", WF_MAX_MERGED_MODELS);
    return *path ? add_step(options, WF_STEP_MERGE, path, error)
                 : wf_fail(error, "expected a model");
}

static bool set_merge_weight(struct wf_options *options, const char *value, struct wf_error *error)
{
    return set_weight(options, WF_STEP_MERGE, "--merge", value, error);
}

static bool set_merge_method(struct wf_options *options, const char *value, struct wf_error *error)
{
    static const char *const names[] = {
        [WF_MERGE_LINEAR] = "linear", [WF_MERGE_SLERP] = "slerp", [WF_MERGE_TIES] = "ties"};
    options->has_merge_method = true;
    for (enum wf_merge_method method = 0; method < WF_COUNT(names); method++)
        if (strcmp(value, names[method]) == 0) {
            options->open.merge_method = method;
            return true;
        }
    return wf_fail(error, "expected linear, slerp or ties");
}

static bool set_merge_density(struct wf_options *options, const char *value, struct wf_error *error)
{
    char *end;
    double density = options->open.merge_density = wf_strtod(value, &end);
    return (!*end && density > 0 && density <= 1) ||
           wf_fail(error, "expected a number above 0 and up to 1");
}

static bool set_minus(struct wf_options *options, const char *path, struct wf_error *error)
{
    if (wf_step_next(&options->open, WF_STEP_MINUS, NULL))
        return wf_fail(error, "only one model can be subtracted");
    return *path ? add_step(options, WF_STEP_MINUS, path, error)
                 : wf_fail(error, "expected the model to subtract");
}

static bool add_only_step(struct wf_options *options, enum wf_step_kind kind, const char *value,
                          struct wf_error *error)
{
    return wf_step_next(&options->open, kind, NULL) ? wf_fail(error, "it may be given only once")
                                                    : add_step(options, kind, value, error);
}

static bool set_under(struct wf_options *options, const char *prefix, struct wf_error *error)
{
    return *prefix ? add_only_step(options, WF_STEP_UNDER, prefix, error)
                   : wf_fail(error, "expected the start of some tensors' names");
}

static bool set_config(struct wf_options *options, const char *path, struct wf_error *error)
{
    return *path ? add_only_step(options, WF_STEP_CONFIG, path, error)
                 : wf_fail(error, "expected a model or its config.json");
}

static bool set_quantize(struct wf_options *options, const char *mix, struct wf_error *error)
{
    return wf_mix_find(wf_str_of(mix), error) &&
           add_only_step(options, WF_STEP_QUANTIZE, mix, error);
}

static bool set_imatrix(struct wf_options *options, const char *path, struct wf_error *error)
{
    return *path ? add_only_step(options, WF_STEP_IMATRIX, path, error)
                 : wf_fail(error, "expected a file");
}

static bool set_tensor_type(struct wf_options *options, const char *text, struct wf_error *error)
{
    return wf_type_override_parse(&(struct wf_type_override){0}, text, &options->paths, error) &&
           add_step(options, WF_STEP_TENSOR_TYPE, text, error);
}

static bool set_only(struct wf_options *options, const char *glob, struct wf_error *error)
{
    return add_step(options, WF_STEP_ONLY, glob, error);
}

static bool set_exclude(struct wf_options *options, const char *glob, struct wf_error *error)
{
    return add_step(options, WF_STEP_EXCLUDE, glob, error);
}

static bool add_key_edit(struct wf_options *options, enum wf_step_kind kind, const char *text,
                         struct wf_error *error)
{
    return wf_key_edit_parse(&(struct wf_key_edit){0}, text, kind != WF_STEP_UNSET, error) &&
           add_step(options, kind, text, error);
}

static bool set_key(struct wf_options *options, const char *text, struct wf_error *error)
{
    return add_key_edit(options, WF_STEP_SET, text, error);
}

static bool set_key_from_file(struct wf_options *options, const char *text, struct wf_error *error)
{
    return add_key_edit(options, WF_STEP_SET_FILE, text, error);
}

static bool unset_key(struct wf_options *options, const char *text, struct wf_error *error)
{
    return add_key_edit(options, WF_STEP_UNSET, text, error);
}

/* An option either has a value, which `set` takes, or turns on the bool at `field`. */
static const struct setting {
    const char *usage;
    const char *help;
    bool (*set)(struct wf_options *options, const char *value, struct wf_error *error);
    size_t field;
    bool is_text; /* so it may be quoted, and must outlive the call */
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
    {"follow_links", "read side files also where links leave the folder",
     .field = offsetof(struct wf_options, open.follow_links)},
    {"under=PREFIX", "take the tensors whose names start so, without that", .set = set_under,
     .is_text = true},
    {"config=OTHER", "take the config and tokenizer of another model", .set = set_config,
     .is_text = true},
    {"names=KIND", "hf: tensors as in the Hugging Face original; or stored", .set = set_names},
    {"lora=ADAPTER", "merge a LoRA adapter in; may be repeated", .set = set_lora, .is_text = true},
    {"lora_scale=X", "weight the adapter named before it by X", .set = set_lora_scale},
    {"merge=OTHER", "merge another model in; may be repeated", .set = set_merge, .is_text = true},
    {"merge_weight=X", "weight the model named before it by X (an equal share)",
     .set = set_merge_weight},
    {"merge_method=M", "linear, slerp or ties (linear)", .set = set_merge_method},
    {"merge_density=D", "for ties: the share of each difference to keep", .set = set_merge_density},
    {"minus=BASE", "show MODEL minus BASE, tensor by tensor", .set = set_minus, .is_text = true},
    {"quantize=MIX", "show the model as a GGUF of that mix, such as Q4_K_M", .set = set_quantize,
     .is_text = true},
    {"imatrix=FILE", "quantize, and compare, with this importance matrix", .set = set_imatrix,
     .is_text = true},
    {"tensor_type=PATTERN=TYPE", "quantize the tensors that match to TYPE; may be repeated",
     .set = set_tensor_type, .is_text = true},
    {"only=GLOB", "take only the tensors that match; may be repeated", .set = set_only,
     .is_text = true},
    {"exclude=GLOB", "leave out the tensors that match; may be repeated", .set = set_exclude,
     .is_text = true},
    {"set=KEY=VALUE", "change a key, or add one; KEY:TYPE gives its type", .set = set_key,
     .is_text = true},
    {"set_file=KEY=FILE", "set a key to the text of a file", .set = set_key_from_file,
     .is_text = true},
    {"unset=KEY", "remove a key", .set = unset_key, .is_text = true},
    {"connections=N", "the most requests at once, for remote models (64)", .set = set_connections},
    {"timeout=SECONDS", "how long a remote read may stall and retry (30)", .set = set_timeout},
    {"sloppy", "ignore unknown options", .field = offsetof(struct wf_options, sloppy)},
};

static struct wf_str name_of(const char *option)
{
    return (struct wf_str){option, strcspn(option, "=")};
}

static const struct setting *find_setting(struct wf_str name)
{
    for (size_t i = 0; i < WF_COUNT(settings); i++)
        if (wf_str_equal(name, name_of(settings[i].usage)))
            return &settings[i];
    return NULL;
}

bool wf_options_set(struct wf_options *options, const char *name, const char *value,
                    struct wf_error *error)
{
    return find_setting(wf_str_of(name))->set(options, value, error);
}

/* A copy of an option's value, without the quotes and backslashes that protect its commas. */
static const char *unquote(struct wf_arena *arena, const char *value)
{
    char *path = wf_arena_alloc(arena, strlen(value) + 1, 1);
    for (char *end = path; path && *value; value++)
        if (*value != '"')
            *end++ = *(*value == '\\' && value[1] ? ++value : value);
    return path;
}

static bool apply_option(struct wf_options *options, const char *option, bool is_quoted,
                         struct wf_error *error)
{
    struct wf_str name = name_of(option);
    const struct setting *setting = find_setting(name);
    if (!setting) {
        if (*option)
            wf_buffer_add(&options->fuse_options, option, strlen(option) + 1);
        return !options->fuse_options.failed || wf_fail_memory(error);
    }

    const char *value = option[name.bytes] ? option + name.bytes + 1 : NULL;
    int shown = (int)(options->has_split_secret ? name.bytes : strlen(option));
    if (!value != !setting->set)
        return wf_fail(error, "-o %.*s: expected %s", shown, option, setting->usage);
    if (!value) {
        *(bool *)((char *)options + setting->field) = true;
        return true;
    }
    if (setting->is_text && is_quoted && !(value = unquote(&options->paths, value)))
        return wf_fail_memory(error);
    return setting->set(options, value, error) || wf_fail_in(error, "-o %.*s", shown, option);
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

bool wf_options_apply(struct wf_options *options, const char *list, struct wf_error *error)
{
    char *copy = wf_arena_copy(&options->paths, list, strlen(list));
    if (!copy)
        return wf_fail_memory(error);
    options->has_split_secret |= strchr(list, ',') && wf_hide_secrets(copy);

    for (bool ok = true;; list++) {
        size_t bytes = measure_option(list);
        char *option = strndup(list, bytes);
        ok = option ? apply_option(options, option, true, error) : wf_fail_memory(error);
        free(option);
        list += bytes;
        if (!ok || *list == '\0')
            return ok;
    }
}

bool wf_options_check(const struct wf_options *options, struct wf_error *error)
{
    const struct wf_open_options *open = &options->open;
    unsigned count = count_steps(options, WF_STEP_MERGE);
    bool is_ties = open->merge_method == WF_MERGE_TIES;
    if (count == 0 && options->has_merge_method)
        return wf_fail(error, "--merge-method needs a --merge");
    if (is_ties != (open->merge_density > 0))
        return wf_fail(error, is_ties ? "ties needs a --merge-density, such as 0.5"
                                      : "--merge-density is only for --merge-method ties");
    if (open->merge_method == WF_MERGE_SLERP && count > 1)
        return wf_fail(error, "slerp merges two models, so it takes one --merge");
    WF_EACH_STEP(step, open, WF_STEP_MERGE)
        if (is_ties && step->weight < 0)
            return wf_fail(error,
                           "ties takes a weighted mean, so no --merge-weight may be negative");
    return true;
}

bool wf_options_apply_each(struct wf_options *options, const char *const *list,
                           struct wf_error *error)
{
    bool ok = true;
    for (; ok && list && *list; list++) {
        struct wf_str name = name_of(*list);
        ok = find_setting(name) ? apply_option(options, *list, false, error)
                                : wf_fail(error, "unknown option %s", WF_ESCAPED(name));
    }
    if (ok && wf_options_check(options, error))
        return true;
    error->code = error->code == ENOMEM ? ENOMEM : EINVAL;
    return false;
}

struct wf_options wf_options_default(void)
{
    return (struct wf_options){.context = wf_context_defaults()};
}

void wf_options_free(struct wf_options *options)
{
    wf_buffer_free(&options->open.steps);
    wf_buffer_free(&options->fuse_options);
    wf_arena_free(&options->paths);
}

void wf_options_describe(struct wf_buffer *out)
{
    wf_buffer_add_text(out, "Options, as -o OPTION,...:\n");
    for (size_t i = 0; i < WF_COUNT(settings); i++)
        wf_buffer_printf(out, "  %-28s%s\n", settings[i].usage, settings[i].help);
}
