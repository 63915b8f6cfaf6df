/*
 * The libFuzzer targets, in one program; WEIGHTFS_FUZZ_TARGET chooses one. Each lays its input out
 * under WEIGHTFS_FUZZ_FOLDER, and opens it as a user would.
 *
 * Walking a model's tree costs many times more than parsing it, so only some inputs are walked. A
 * hash of the input chooses them: mutations cannot steer it, and a finding replays the same way.
 */
#include "core/combine/lora/lora.h"
#include "core/compare/diff.h"
#include "core/compare/json.h"
#include "core/convert/export/vocabulary.h"
#include "core/convert/names.h"
#include "core/convert/quantize.h"
#include "core/convert/tokenizer/tokenizer.h"
#include "core/formats/formats.h"
#include "core/open/open.h"
#include "core/open/steps.h"
#include "tests/fuzz/replies.h"
#include "tests/fuzz/walk.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-./"
#define MAX_FILES 12
#define EMBEDDING_ROWS 300
#define PICTURES_ONE_IN 32 /* of the walks; painting would otherwise take most of their time */

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static const struct target {
    const char *name;
    /* The format's title. It is "" for a kind of zip, and NULL if an input holds several files. */
    const char *format;
    unsigned walks_one_in; /* 0 for never */
} targets[] = {
    {"gguf", "GGUF", 0},
    {"gguf-tree", "GGUF", 1},
    {"legacy", "ggml", 8},
    {"safetensors", "safetensors", 8},
    {"zip", "", 8},
    {"pickle", "PyTorch", 8},
    {"objects", "PyTorch", 8},
    {"pt2", "", 8},
    {"numpy", "NumPy", 8},
    {"llamafile", "llamafile", 8},
    {"onnx", "ONNX", 8},
    {"imatrix", "imatrix", 8},
    {"folder", NULL, 8},
    {"zero", NULL, 4},
    {"distributed", NULL, 4},
    {"remote", NULL, 4},
    /* Most of the code behind these three runs only when tensors are read. */
    {"quantized", NULL, 1},
    {"lora", NULL, 1},
    {"merge", NULL, 1},
    {"diff", NULL, 0},
    {"tokenizer", NULL, 0},
};

static const struct target *target;
static const char *folder;

/* These are chosen for each input. */
static bool walks;
static bool paints;

static void check(const struct wf_model *model, const struct wf_error *error)
{
    if (!model)
        require_clean_error(error);
    else if (walks)
        walk_model(model, paints);
}

static void open_and_walk(const char *path, bool single)
{
    struct wf_error error;
    struct wf_open_options options = {.single = single};
    struct wf_model *model =
        wf_steps_apply(shared_context(), wf_model_open(shared_context(), path, &options, &error),
                       &options, &error);
    check(model, &error);
    if (model && model->config) /* Only some inputs are walked, but each can be converted. */
        wf_model_close(wf_as_gguf(model, &error));
    if (model && walks && wf_names_differ(model)) {
        struct wf_model *renamed = wf_names_hf(model, &error);
        check(renamed, &error);
        wf_model_close(renamed);
    }
    wf_model_close(model);
}

/* `path` is the base, and the adapter lies beside it under the name `adapter`. */
static void merge_and_walk(const char *path)
{
    char adapter_path[PATH_MAX];
    (void)snprintf(adapter_path, sizeof adapter_path, "%s/adapter", folder);
    struct wf_error error;
    struct wf_model *adapter = wf_model_open(shared_context(), adapter_path,
                                             &(struct wf_open_options){.as_adapter = true}, &error);
    struct wf_model *base =
        adapter ? wf_model_open(shared_context(), path, &(struct wf_open_options){0}, &error)
                : NULL;
    struct wf_model *merged =
        base ? wf_lora_merge(base, &(struct wf_lora){adapter, 1}, 1, &error) : NULL;
    if (merged) {
        struct wf_buffer description = {0};
        wf_lora_describe(adapter, &description);
        wf_buffer_free(&description);
    }
    check(merged, &error);
    wf_model_close(merged);
    wf_model_close(base);
    wf_model_close(adapter);
}

/* `path` is the first model. The other lies beside it under the name `b`. */
static void merge_models(const char *path, enum wf_merge_method method)
{
    char b[PATH_MAX];
    (void)snprintf(b, sizeof b, "%s/b", folder);
    struct wf_step step = {WF_STEP_MERGE, b, 0.5};
    struct wf_open_options options = {.merge_method = method,
                                      .merge_density = 0.5,
                                      .steps = {.data = (char *)&step, .bytes = sizeof step}};
    struct wf_error error;
    struct wf_model *model = wf_model_open(shared_context(), path, &options, &error);
    model = wf_steps_apply(shared_context(), model, &options, &error);
    check(model, &error);
    wf_model_close(model);
}

/* `path` is A. B lies beside it under the name `b`, and so may an `imatrix`. */
static void compare(const char *path)
{
    char b[PATH_MAX], imatrix[PATH_MAX];
    (void)snprintf(b, sizeof b, "%s/b", folder);
    (void)snprintf(imatrix, sizeof imatrix, "%s/imatrix", folder);
    struct wf_step step = {.kind = WF_STEP_IMATRIX, .value = imatrix};
    struct wf_open_options options = {
        .steps = {.data = (char *)&step, .bytes = access(imatrix, F_OK) == 0 ? sizeof step : 0}};
    struct wf_diff_request request = {
        .a = path, .b = (const char *[]){b, b}, .b_count = 2, .options = &options};
    struct wf_diff diff;
    struct wf_error error;
    struct wf_buffer json = {0};
    if (wf_diff_open(&diff, shared_context(), &request, &error) && wf_diff_run(&diff, &error))
        wf_diff_write_json(&json, &diff, NULL);
    else
        require_clean_error(&error);
    wf_buffer_free(&json);
    wf_diff_free(&diff);
}

/* To GGUF's keys and back. The config's model_type is the architecture. */
static void convert_tokenizer(const char *path)
{
    struct wf_error error;
    struct wf_buffer tokenizer = {0}, config = {0};
    struct wf_model *checkpoint =
        wf_model_open(shared_context(), path, &(struct wf_open_options){0}, &error);
    struct wf_model *gguf = checkpoint ? wf_model_new(&error) : NULL;
    if (!gguf ||
        !wf_export_vocabulary(gguf, checkpoint, checkpoint->architecture, EMBEDDING_ROWS, &error) ||
        !wf_tokenizer_write(gguf, &tokenizer, &config, &error))
        require_clean_error(&error);
    wf_buffer_free(&tokenizer);
    wf_buffer_free(&config);
    wf_model_close(gguf);
    wf_model_close(checkpoint);
}

/* A name that clashes with an earlier one, as a file with a folder, is dropped. */
static void write_file(char *path, struct wf_str contents)
{
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    REQUIRE(write(fd, contents.data, contents.bytes) == (ssize_t)contents.bytes);
    close(fd);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

static void empty_folder(void)
{
    REQUIRE(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
}

/* False unless `name` stays inside the folder. */
static bool make_path(struct wf_str name, char path[PATH_MAX])
{
    if (name.bytes > NAME_MAX)
        return false;
    (void)snprintf(path, PATH_MAX, "%s/%.*s", folder, (int)name.bytes, name.data);
    const char *inside = path + strlen(folder) + 1;
    return strspn(inside, NAME_CHARACTERS) == name.bytes && !strstr(inside, "..");
}

/* A bundle is the name to open, and for each file SEPARATOR, its name, a newline and its bytes. */
static void run_bundle(struct wf_str input)
{
    char model[PATH_MAX];
    enum wf_merge_method method = input.bytes % (WF_MERGE_TIES + 1);
    if (!make_path(take_until(&input, SEPARATOR), model))
        return;
    for (int i = 0; i < MAX_FILES && input.bytes > 0; i++) {
        char path[PATH_MAX];
        struct wf_str file = take_until(&input, SEPARATOR);
        if (make_path(take_until(&file, "\n"), path))
            write_file(path, file);
    }
    if (strcmp(target->name, "lora") == 0)
        merge_and_walk(model);
    else if (strcmp(target->name, "merge") == 0)
        merge_models(model, method);
    else if (strcmp(target->name, "diff") == 0)
        compare(model);
    else if (strcmp(target->name, "tokenizer") == 0)
        convert_tokenizer(model);
    else
        open_and_walk(model, false);
    empty_folder();
}

/* A URL, and then the replies that replies.h describes. */
static void run_remote(struct wf_str input)
{
    static const char *const starts[] = {"https://home.invalid/", "https://user:pass@home.invalid/",
                                         "https://hf.co/", "hf://", "s3://"};
    char url[NAME_MAX];
    struct wf_str line = take_until(&input, SEPARATOR);
    (void)snprintf(url, sizeof url, "%.*s", (int)line.bytes, line.data);
    set_replies(input);
    for (size_t i = 0; i < WF_COUNT(starts); i++)
        if (wf_str_starts_with(wf_str_of(url), starts[i]))
            open_and_walk(url, false);
}

static void set_environment(void)
{
    const char *variables[][2] = {
        {"HOME", folder},
        {"HF_ENDPOINT", "https://home.invalid"},
        {"HF_TOKEN", "token"},
        {"AWS_ENDPOINT_URL", "https://home.invalid"},
        {"AWS_ACCESS_KEY_ID", "id"},
        {"AWS_SECRET_ACCESS_KEY", "key"},
    };
    clearenv();
    for (size_t i = 0; i < WF_COUNT(variables); i++)
        REQUIRE(setenv(variables[i][0], variables[i][1], true) == 0);
}

static void run_file(struct wf_str input)
{
    char path[PATH_MAX];
    REQUIRE(make_path(wf_str_of("model"), path));
    write_file(path, input);

    /* An input that has turned into another format is left to that format's target. */
    struct wf_probe probe;
    struct wf_error error;
    struct wf_store *store = wf_local_store_open(path, NULL, &error);
    REQUIRE(store && wf_format_probe(store, path, &probe, &error));
    wf_store_close(store);
    if (!probe.format || !probe.format->title || strcmp(probe.format->title, target->format) == 0)
        open_and_walk(path, true);
    REQUIRE(unlink(path) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("WEIGHTFS_FUZZ_TARGET");
    for (size_t i = 0; name && i < WF_COUNT(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            target = &targets[i];

    /* It gets emptied, so it must be our own. */
    folder = getenv("WEIGHTFS_FUZZ_FOLDER");
    if (!target || !folder || mkdir(folder, 0700) != 0) {
        (void)fprintf(stderr, "WEIGHTFS_FUZZ_TARGET must name a target, and WEIGHTFS_FUZZ_FOLDER a "
                              "folder that can be created; `make fuzz` sets both\n");
        exit(2);
    }
    set_environment();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wf_str input = {(const char *)data, bytes};
    uint64_t hash = XXH3_64bits(data, bytes);
    walks = target->walks_one_in > 0 && (uint32_t)hash % target->walks_one_in == 0;
    paints = (hash >> 32) % PICTURES_ONE_IN == 0;
    if (target->format)
        run_file(input);
    else if (strcmp(target->name, "remote") == 0)
        run_remote(input);
    else
        run_bundle(input);
    return 0;
}
