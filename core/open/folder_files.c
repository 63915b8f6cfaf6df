#include "core/open/folder_files.h"

#include "core/base/map.h"
#include "core/base/text.h"
#include "core/base/utf8.h"
#include "core/io/bounds.h"
#include "core/open/filename.h"

#include <limits.h>

#define MAX_ENTRIES 8192U
#define MAX_PARSED_BYTES (128 * WF_KIB)
#define END_BYTES 64

/* The names that are left out at any depth. */
static const char *const patterns[] = {
    /* The same weights for other runtimes. */
    "*.gguf",
    "*.llamafile",
    "*model*.onnx*",
    "*model*.ort",
    "*.tflite",
    "*.mlpackage",
    "*.mlmodel*",
    "openvino_model*",
    "tf_model*",
    "flax_model*",
    "rust_model.ot",
    "consolidated*.pth",
    "consolidated*.safetensors*",
    /* Training state. */
    "checkpoint-[0-9]*",
    "tmp-checkpoint-*",
    "last-checkpoint",
    "global_step*",
    "latest",
    "wandb",
    "*.tfevents.*",
    WF_TRAINER_STATE,
    "zero_to_*.py",
    "*_states.pt",
    "*.distcp",
    "*_world_size_*_rank_*.pt",
    "*.ckpt",
    "pytorch_model_fsdp*",
};

/* The same, for files that have the extension of a format. */
static const char *const training_stems[] = {
    "optimizer*",     "scheduler*", "scaler*",        "sampler*",
    "training_args*", "rng_state*", "random_states*",
};

/* What transformers, or another library, would take for the weights of the folder. */
static const char *const weight_stems[] = {"model", "pytorch_model", "adapter_model", "weights"};

struct walk {
    struct wf_search *search;
    const struct wf_file_set *set;
    struct wf_map settled;    /* the paths from the folder that are kept already, or are weights */
    struct wf_buffer folders; /* the paths of those that have been found, in that order */
    size_t entries;
};

static bool matches_any(const char *name, const char *const *globs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (wf_glob_matches(globs[i], name, 0))
            return true;
    return false;
}

/* "model" of model.fp16.safetensors. */
static struct wf_str stem_of(const struct wf_filename *name)
{
    return (struct wf_str){name->base, strcspn(name->base, ".")};
}

/* Subfolders may hold the weights of further modules, which sentence-transformers needs. */
static bool is_left_out(const struct walk *walk, const char *name, bool is_at_top)
{
    struct wf_filename parsed = wf_filename_parse(name);
    if (matches_any(name, patterns, WF_COUNT(patterns)) ||
        (parsed.format && matches_any(name, training_stems, WF_COUNT(training_stems))))
        return true;
    if (!is_at_top)
        return false;
    /* The config is written anew, and the others would say that the weights are what they were. */
    const struct wf_side_file_kind *kind = wf_side_file_kind_named(name);
    if (kind && (kind->reading == WF_SIDE_CONFIG || kind->reading == WF_SIDE_QUANTIZATION ||
                 strcmp(name, "adapter_config.json") == 0))
        return true;
    if (walk->set->count == 0)
        return parsed.format != NULL;
    struct wf_filename own = wf_filename_parse(wf_path_name(walk->set->paths[0]));
    bool has_such_stem = wf_str_equal(stem_of(&parsed), stem_of(&own));
    for (size_t i = 0; i < WF_COUNT(weight_stems); i++)
        has_such_stem |= wf_str_is(stem_of(&parsed), weight_stems[i]);
    return parsed.format && (parsed.is_index || has_such_stem);
}

/* Without a source, the search's error says why. The model closes the source, also if this fails.
 */
static bool add_file(struct walk *walk, const char *name, struct wf_source *source)
{
    struct wf_model *model = walk->search->model;
    struct wf_error *error = walk->search->error;
    struct wf_side_file *file =
        source || error->code != ENOMEM ? wf_model_alloc(model, 1, sizeof *file, error) : NULL;
    if (!file || !(file->name = wf_model_printf(model, error, "%s", name))) {
        wf_source_close(source);
        return false;
    }
    file->source = source;
    file->next = model->side_files;
    model->side_files = file;
    if (source)
        wf_access_add(&model->access, &source->access);
    else
        file->why_not = wf_model_printf(model, error, "%s", error->text);
    return source || file->why_not;
}

/* A file that gives keys has had its warning. */
static bool is_within_bounds(const struct walk *walk, const char *name, const char *path)
{
    struct wf_search *search = walk->search;
    if (wf_store_check_bounds(search->store, walk->set->folder, walk->set->paths[0], path,
                              search->error))
        return true;
    const struct wf_side_file_kind *kind = wf_side_file_kind_named(name);
    if (search->error->code == EPERM && (!kind || !kind->key))
        wf_model_warn(search->model, search->error->text, "the file is ignored");
    return false;
}

static bool settle(struct walk *walk, const char *name)
{
    return wf_map_put(&walk->settled, wf_str_of(name), walk) || wf_fail_memory(walk->search->error);
}

static bool keep_by_name(struct walk *walk, const char *name)
{
    struct wf_search *search = walk->search;
    const char *path = wf_search_join(search, walk->set->folder, name);
    char target[PATH_MAX];
    if (!path)
        return false;
    /* A dangling link is a download that has not finished, which the user should hear of. */
    if (wf_map_get(&walk->settled, wf_str_of(name)) ||
        (wf_search_is_missing(search, path) && !wf_store_read_link(search->store, path, target)))
        return true;
    struct wf_source *source = is_within_bounds(walk, name, path)
                                   ? wf_store_open_file(search->store, path, search->error)
                                   : NULL;
    return (source || wf_error_is_permanent(search->error)) && add_file(walk, name, source) &&
           settle(walk, name);
}

/* NULL ends the names. */
static bool keep_all_by_name(struct walk *walk, const char *const *names)
{
    wf_search_expect(walk->search, walk->set->folder, names);
    for (; *names; names++)
        if (!keep_by_name(walk, *names))
            return false;
    return true;
}

static bool keep_usual(struct walk *walk)
{
    const char *names[WF_MAX_SIDE_FILE_KINDS + 2] = {0};
    size_t count = 0;
    if (walk->search->store->guesses_names && walk->search->model->config)
        names[count++] = "README.md";
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (kind->in_hf_folder)
            names[count++] = kind->name;
    return keep_all_by_name(walk, names);
}

/* `ls` and `cp` would pass such a name on to a terminal. */
static bool is_printable(struct wf_str name)
{
    while (name.bytes > 0) {
        struct wf_char character = wf_utf8_take(&name);
        if (character.class != WF_CHAR_PRINTABLE || wf_char_reorders(character))
            return false;
    }
    return true;
}

/* On a server with no listing, modules.json tells where the files of sentence-transformers are. */
static bool keep_modules(struct walk *walk)
{
    static const char *const own[] = {"config_sentence_transformers.json",
                                      "sentence_bert_config.json", NULL};
    static const char *const of_module[] = {WF_HF_CONFIG, WF_HF_WEIGHTS, "pytorch_model.bin"};
    struct wf_search *search = walk->search;
    const struct wf_source *file = wf_side_file_find(search->model->side_files, WF_HF_MODULES);
    if (!file || file->bytes > MAX_PARSED_BYTES / 16)
        return true;
    char *text = wf_search_alloc(search, file->bytes + 1, 1);
    if (!text || !wf_source_read(file, 0, (size_t)file->bytes, text, NULL, search->error))
        return false;
    const struct wf_json *modules =
        wf_json_parse((struct wf_str){text, file->bytes}, &search->scratch, search->error);
    WF_JSON_EACH(module, modules) {
        struct wf_str folder = wf_json_string(wf_json_get(module, "path"));
        if (!wf_path_stays_inside(folder) || folder.data[0] == '.' ||
            memchr(folder.data, '/', folder.bytes) || folder.bytes > NAME_MAX ||
            !is_printable(folder))
            continue;
        const char *names[WF_COUNT(of_module) + 1] = {0};
        for (size_t i = 0; i < WF_COUNT(of_module); i++)
            if (!(names[i] = wf_search_join(search, folder.data, of_module[i])))
                return false;
        if (!keep_all_by_name(walk, names))
            return false;
    }
    return (modules || search->error->code != ENOMEM) && keep_all_by_name(walk, own);
}

/* A link to a folder that holds it would be walked without end. */
static bool leads_back(struct wf_search *search, const char *path)
{
    char real[PATH_MAX];
    char parent[PATH_MAX];
    const char *folder = wf_search_parent(search, path);
    return folder && wf_store_read_link(search->store, path, real) &&
           search->store->ops->resolve(path, real, search->error) &&
           search->store->ops->resolve(folder, parent, search->error) &&
           wf_str_starts_with(wf_str_of(parent), real) && strchr("/", parent[strlen(real)]);
}

/* weightfs may be mounted below the model, and open files would keep that mount busy. */
static bool is_tree(struct wf_search *search, const char *folder)
{
    const char *table = wf_search_join(search, folder, "tensors.tsv");
    return table && !wf_search_is_missing(search, table);
}

/* A file that cannot be opened is left out with the reason, and the model opens all the same. */
static bool visit(struct walk *walk, const char *name)
{
    struct wf_search *search = walk->search;
    const char *path = wf_search_join(search, walk->set->folder, name);
    if (!path)
        return false;
    if (!is_printable(wf_str_of(name)) || strlen(wf_path_name(name)) > NAME_MAX) {
        wf_error_set(search->error, "its name is too long, or is not plain text");
        return add_file(walk, WF_ESCAPED(wf_str_of(name)), NULL);
    }
    bool is_folder = wf_search_is_folder(search, path);
    if (is_folder && (leads_back(search, path) || is_tree(search, path)))
        return true;
    if (!is_within_bounds(walk, name, path))
        return add_file(walk, name, NULL);
    if (!is_folder && walk->set->count == 0 && wf_filename_parse(wf_path_name(name)).format) {
        wf_error_set(search->error, "--config takes no weights");
        return add_file(walk, name, NULL);
    }
    if (!is_folder)
        return add_file(walk, name, wf_store_open_spare_file(search->store, path, search->error));
    wf_buffer_add(&walk->folders, &name, sizeof name);
    return !walk->folders.failed || wf_fail_memory(search->error);
}

/* `folder` is "" for the model's own. */
static bool visit_folder(struct walk *walk, const char *folder)
{
    struct wf_search *search = walk->search;
    const char *path =
        *folder ? wf_search_join(search, walk->set->folder, folder) : walk->set->folder;
    const char *all = wf_search_printf(search, "%s%s*", folder, *folder ? "/" : "");
    struct wf_listing listing = {0};
    if (!path || !all)
        return false;
    if (walk->entries <= MAX_ENTRIES && !wf_search_list(search, path, &listing))
        return add_file(walk, all, NULL);

    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name =
            *folder ? wf_search_join(search, folder, listing.names[i]) : listing.names[i];
        if (!name)
            return false;
        if (!wf_map_get(&walk->settled, wf_str_of(name)) &&
            !is_left_out(walk, listing.names[i], !*folder))
            listing.names[count++] = name;
    }
    if ((walk->entries += count) > MAX_ENTRIES) {
        wf_error_set(search->error, "the model's folder has more files than the limit of %u",
                     MAX_ENTRIES);
        return add_file(walk, all, NULL);
    }
    for (size_t i = 0; i < count; i++)
        if (!visit(walk, listing.names[i]))
            return false;
    return true;
}

/* Breadth first, so that the limit cuts off the deepest. */
static bool keep_others(struct walk *walk)
{
    const struct wf_file_set *set = walk->set;
    for (size_t i = 0; i < set->count; i++) {
        const char *name = wf_str_starts_with(wf_str_of(set->paths[i]), set->folder)
                               ? set->paths[i] + strlen(set->folder)
                               : set->paths[i];
        if (!settle(walk, name + strspn(name, "/")))
            return false;
    }
    bool ok = visit_folder(walk, "");
    for (size_t i = 0; ok && i < walk->folders.bytes / sizeof(char *); i++)
        ok = visit_folder(walk, ((const char **)walk->folders.data)[i]);
    return ok;
}

/* Reading all of a large one would slow every opening. Its ends show a pointer, a page or a cut. */
static bool check_json(struct wf_search *search, const struct wf_source *file)
{
    bool is_small = file->bytes <= MAX_PARSED_BYTES;
    size_t bytes = is_small ? (size_t)file->bytes : END_BYTES;
    char *text = wf_search_alloc(search, bytes + 1, 1);
    if (!text || !wf_source_read(file, 0, bytes, text, NULL, search->error))
        return false;
    if (!wf_str_starts_with(wf_json_skip_lead((struct wf_str){text, bytes}), "{"))
        return wf_fail(search->error, "it does not start as a JSON object");
    if (is_small)
        return wf_json_parse((struct wf_str){text, bytes}, &search->scratch, search->error) != NULL;
    if (wf_search_is_remote(search))
        return true;
    if (!wf_source_read(file, file->bytes - bytes, bytes, text, NULL, search->error))
        return false;
    while (bytes > 0 && text[bytes - 1] && strchr(" \t\r\n", text[bytes - 1]))
        bytes--;
    return bytes == 0 || text[bytes - 1] == '}' || wf_fail(search->error, "it is cut short");
}

static bool check_tokenizer(struct wf_search *search)
{
    const struct wf_source *file = wf_side_file_find(search->model->side_files, WF_HF_TOKENIZER);
    if (!file || check_json(search, file))
        return true;
    wf_model_warn(search->model, file->path, "the tokenizer cannot be parsed: %s",
                  search->error->text);
    return search->error->code != ENOMEM;
}

bool wf_folder_files_keep(struct wf_search *search, const struct wf_file_set *set)
{
    struct walk walk = {.search = search, .set = set};
    bool ok =
        keep_usual(&walk) && check_tokenizer(search) &&
        (search->model->config ? (search->store->guesses_names ? keep_modules : keep_others)(&walk)
                               : !search->options->as_adapter || keep_modules(&walk));
    wf_map_free(&walk.settled);
    wf_buffer_free(&walk.folders);
    return ok;
}
