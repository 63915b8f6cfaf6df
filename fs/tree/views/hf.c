/*
 * views/hf.f32/, hf.bf16/ and hf.f16/: folders that transformers loads. See
 * docs/reference/transformers.md.
 *
 * A mount pays nothing for them. Whether they exist is found at the first look into views/, and
 * a GGUF's tokenizer is written at the first look into one. Threads that race for either each make
 * it, and one result is kept.
 */
#include "core/base/map.h"
#include "core/convert/edit_config.h"
#include "core/convert/names.h"
#include "core/convert/pooling.h"
#include "core/convert/tokenizer/generation.h"
#include "core/convert/tokenizer/tokenizer.h"
#include "core/io/store.h"
#include "fs/tree/kind.h"
#include "fs/tree/safetensors.h"

#include <stdlib.h>

#define FOLDERS "views/hf.f32 and views/hf.bf16"

struct folder {
    bool exists;
    struct wf_error why_not;
    struct wf_model *renamed; /* the tree's model, under Hugging Face's names */
    struct wf_safetensors weights;
    struct wf_buffer assumed; /* of the config */
};

/* The files that are written from a GGUF's keys, besides the config. */
enum text {
    TOKENIZER,
    TOKENIZER_CONFIG,
    GENERATION,
    MODULES,
    POOLING,
    TEXTS
};

static const char *const text_paths[TEXTS] = {
    WF_HF_TOKENIZER, WF_HF_TOKENIZER_CONFIG, WF_HF_GENERATION, WF_HF_MODULES, WF_HF_POOLING,
};

struct texts {
    struct wf_buffer of[TEXTS]; /* empty for a file that is absent */
};

struct state {
    struct wf_paths paths;
    struct wf_source **side_files; /* by path; NULL for a file that is written here */
    struct folder *_Atomic folder;
    struct texts *_Atomic texts;
};

static struct state *state_of(const struct wf_file *file)
{
    return file->state;
}

static bool find_side_files(struct state *state, const struct wf_model *model,
                            struct wf_error *error)
{
    struct wf_paths *paths = &state->paths;
    struct wf_map sources = {0};
    state->side_files = wf_arena_alloc(&paths->arena, paths->count, sizeof *state->side_files);
    bool ok = state->side_files != NULL;
    for (const struct wf_side_file *side = model->side_files; ok && side; side = side->next)
        ok = !side->source || wf_map_put(&sources, wf_str_of(side->name), side->source);
    for (uint32_t i = 0; ok && i < paths->count; i++)
        state->side_files[i] = wf_map_get(&sources, wf_str_of(paths->entries[i].whole));
    wf_map_free(&sources);
    return ok || wf_fail_memory(error);
}

static void add_path(struct wf_buffer *list, const char *path)
{
    wf_buffer_add(list, &path, sizeof path);
}

/* Lists each file that the folders may have. */
static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    const struct wf_model *model = file->model;
    struct wf_buffer list = {0};
    add_path(&list, WF_HF_CONFIG);
    add_path(&list, WF_HF_WEIGHTS);
    for (const struct wf_side_file *side = model->side_files; side; side = side->next)
        if (side->source)
            add_path(&list, side->name);
    for (size_t i = 0; wf_model_is_gguf(model) && i < TEXTS; i++)
        if (i != POOLING || wf_is_pooled(model))
            add_path(&list, text_paths[i]);
    bool ok = (!list.failed || wf_fail_memory(error)) &&
              wf_paths_fill(&state_of(file)->paths, (void *)list.data, list.bytes / sizeof(char *),
                            error);
    wf_buffer_free(&list);
    return ok && find_side_files(state_of(file), model, error);
}

static const struct wf_paths *paths(const struct wf_file *file)
{
    return &state_of(file)->paths;
}

/* With no decoder, the text is good only for its length. */
static bool write_config(const struct wf_file *file, const struct wf_decoder *decoder,
                         struct wf_buffer *text, struct wf_buffer *assumed, struct wf_error *error)
{
    static const char *const dtypes[WF_PRECISIONS] = {"float32", "bfloat16", "float16"};
    const char *dtype = dtypes[file->variant];
    if (wf_model_is_gguf(file->model))
        return wf_names_config(file->model, decoder, dtype, text, assumed, error);

    const struct wf_json *config = file->model->config;
    if (!config)
        return wf_fail(error, "they need a GGUF, or the folder of a checkpoint with a config.json");
    wf_plain_config_write(text, config, dtype);
    return !text->failed || wf_fail_memory(error);
}

static bool fill_folder(struct folder *folder, const struct wf_file *file, struct wf_error *why)
{
    const struct wf_model *model = file->model;
    if (!model->warnings.why_no_conversion && (model->naming == WF_NAMING_GGUF || model->config) &&
        !(model = folder->renamed = wf_names_hf(model, why)))
        return false;
    if (model->warnings.why_no_conversion)
        return wf_fail(why, "%s", model->warnings.why_no_conversion);
    if (model->warnings.is_incomplete)
        return wf_fail(why, "tensor data was skipped, as the warnings say");
    struct wf_buffer config = {0};
    bool has_config = write_config(file, NULL, &config, &folder->assumed, why);
    wf_buffer_free(&config);
    return has_config &&
           (wf_model_is_gguf(model) ? wf_names_check_coverage
                                    : wf_names_check_checkpoint)(model, &folder->assumed, why) &&
           wf_safetensors_open(&folder->weights, model, file->common, why);
}

static void free_folder(struct folder *folder)
{
    if (!folder)
        return;
    wf_safetensors_close(&folder->weights);
    wf_model_close(folder->renamed);
    wf_buffer_free(&folder->assumed);
    free(folder);
}

static bool prepare_folder(const struct wf_file *file, struct wf_error *error)
{
    struct state *state = state_of(file);
    struct folder *made = state->folder ? NULL : calloc(1, sizeof *made);
    if (made) {
        made->exists = fill_folder(made, file, &made->why_not);
        if ((!made->exists && made->why_not.code == ENOMEM) ||
            !atomic_compare_exchange_strong(&state->folder, &(struct folder *){NULL}, made))
            free_folder(made);
    }
    return state->folder || wf_fail_memory(error);
}

/* Also asked for the count of links to views/, before anyone has entered that. */
static bool folder_exists(const struct wf_file *file)
{
    struct wf_error left_for_entering;
    return prepare_folder(file, &left_for_entering) && state_of(file)->folder->exists;
}

static void free_texts(struct texts *texts)
{
    for (size_t i = 0; texts && i < TEXTS; i++)
        wf_buffer_free(&texts->of[i]);
    free(texts);
}

/* Fails only if memory ran out. */
static bool write_texts(const struct wf_model *model, struct wf_buffer *of, struct wf_error *error)
{
    if (!wf_tokenizer_write(model, &of[TOKENIZER], &of[TOKENIZER_CONFIG], error) &&
        error->code == ENOMEM)
        return false;
    wf_generation_config_write(model, &of[GENERATION]);
    wf_pooling_write(model, &of[MODULES], &of[POOLING]);
    return !of[GENERATION].failed && !of[MODULES].failed && !of[POOLING].failed;
}

static bool prepare_texts(const struct wf_file *file, struct wf_error *error)
{
    struct state *state = state_of(file);
    if (state->texts || !wf_model_is_gguf(file->model))
        return true;
    struct texts *made = calloc(1, sizeof *made);
    if (!made || !write_texts(file->model, made->of, error) ||
        !atomic_compare_exchange_strong(&state->texts, &(struct texts *){NULL}, made))
        free_texts(made);
    return state->texts || wf_fail_memory(error);
}

static bool is_named(const struct wf_file *file, const char *path)
{
    return strcmp(paths(file)->entries[file->item].whole, path) == 0;
}

static struct wf_source *side_file_of(const struct wf_file *file)
{
    return state_of(file)->side_files[file->item];
}

/* NULL unless it was written from a GGUF's keys. A side file, such as an adapter's, goes first. */
static const struct wf_buffer *text_of(const struct wf_file *file)
{
    const struct texts *texts = side_file_of(file) ? NULL : state_of(file)->texts;
    for (size_t i = 0; texts && i < TEXTS; i++)
        if (texts->of[i].bytes > 0 && is_named(file, text_paths[i]))
            return &texts->of[i];
    return NULL;
}

static bool exists(const struct wf_file *file)
{
    return is_named(file, WF_HF_CONFIG) || is_named(file, WF_HF_WEIGHTS) || side_file_of(file) ||
           text_of(file);
}

/* `text` is left empty if it fails. */
static bool render_config(const struct wf_file *file, const struct wf_decoder *decoder,
                          struct wf_buffer *text, struct wf_error *error)
{
    struct wf_buffer assumed = {0};
    bool ok = write_config(file, decoder, text, &assumed, error);
    wf_buffer_free(&assumed);
    if (!ok)
        wf_buffer_free(text);
    return ok;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    struct wf_buffer config = {0};
    if (is_named(file, WF_HF_WEIGHTS))
        return wf_safetensors_size(&state_of(file)->folder->weights, file, bytes, error);
    if (is_named(file, WF_HF_CONFIG))
        return render_config(file, NULL, &config, error) &&
               wf_rendered_bytes(&config, bytes, error);
    const struct wf_buffer *text = text_of(file);
    *bytes = text ? text->bytes : side_file_of(file)->bytes;
    return true;
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    struct wf_buffer config = {0};
    struct wf_read rest = *read;
    if (is_named(file, WF_HF_WEIGHTS))
        return wf_safetensors_read(&state_of(file)->folder->weights, file, read, error);
    if (is_named(file, WF_HF_CONFIG))
        return render_config(file, read->decoder, &config, error) &&
               wf_read_take_rendered(&rest, &config, error);
    const struct wf_buffer *text = text_of(file);
    if (!text)
        return wf_side_file_read(side_file_of(file), read->offset, read->bytes, read->out,
                                 read->decoder->cancel, error);
    wf_read_take_from(&rest, text->data, text->bytes);
    return true;
}

static bool check(const struct wf_file *file, const struct wf_decoder *decoder,
                  struct wf_error *error)
{
    (void)decoder;
    struct wf_source *source = side_file_of(file);
    return !source || wf_side_file_check(source, error);
}

static void list_assumed(struct wf_buffer *out, const struct wf_buffer *lines)
{
    for (size_t at = 0; at < lines->bytes; at++) {
        if (at == 0 || lines->data[at - 1] == '\n')
            wf_buffer_add_text(out, FOLDERS " assume: ");
        wf_buffer_add_char(out, lines->data[at]);
    }
}

static void explain_tokenizer(const struct wf_model *model, struct wf_buffer *out)
{
    struct wf_buffer assumed = {0};
    struct wf_error why_not;
    if (wf_tokenizer_check(model, &assumed, &why_not))
        list_assumed(out, &assumed);
    else
        wf_buffer_printf(out, FOLDERS " have no tokenizer: %s\n", why_not.text);
    wf_buffer_free(&assumed);
}

static bool has_guessed_files(const struct wf_model *model)
{
    bool is_guessed = model->sources[0]->store->guesses_names;
    for (const struct wf_side_file *side = model->side_files; side; side = side->next)
        is_guessed |= side->source && side->source->store->guesses_names;
    return is_guessed;
}

static void explain(const struct wf_file *file, struct wf_buffer *out)
{
    struct wf_error error;
    const struct state *state = state_of(file);
    if (!prepare_folder(file, &error)) {
        out->failed = true;
        return;
    }
    if (!state->folder->exists) {
        wf_buffer_printf(out, FOLDERS " are absent: %s\n", state->folder->why_not.text);
        return;
    }
    list_assumed(out, &state->folder->assumed);
    if (wf_model_is_gguf(file->model) &&
        !wf_side_file_find(file->model->side_files, WF_HF_TOKENIZER))
        explain_tokenizer(file->model, out);
    else if (has_guessed_files(file->model))
        wf_buffer_add_text(
            out, FOLDERS
            " assume: the files of usual names are enough, since the server lists no others\n");
    for (const struct wf_side_file *side = file->model->side_files; side; side = side->next)
        if (!side->source)
            wf_buffer_printf(out, FOLDERS " have no %s: %s\n", side->name, side->why_not);
}

static void close_state(void *argument)
{
    struct state *state = argument;
    free_folder(state->folder);
    free_texts(state->texts);
    wf_paths_free(&state->paths);
}

static const struct wf_state shared_state = {sizeof(struct state), open_state, close_state};

#define FILES(precision)                                                                           \
    {                                                                                              \
        .name = "", .each = WF_EACH_PATH, .state = &shared_state, .variant = (precision),          \
        .exists = exists, .prepare = prepare_texts, .cost = WF_COST_BULK, .size = size,            \
        .read = read_range, .check = check                                                         \
    }

#define FOLDER(folder_name, files, explanation)                                                    \
    {                                                                                              \
        .name = (folder_name), .state = &shared_state, .exists = folder_exists,                    \
        .prepare = prepare_folder, .explain = (explanation), .paths = paths,                       \
        .children = (const struct wf_kind *const[])                                                \
        {                                                                                          \
            &(files), NULL                                                                         \
        }                                                                                          \
    }

static const struct wf_kind f32_files = FILES(WF_AS_F32);
static const struct wf_kind bf16_files = FILES(WF_AS_BF16);
static const struct wf_kind f16_files = FILES(WF_AS_F16);

const struct wf_kind wf_kind_hf_f32 = FOLDER("hf.f32", f32_files, explain); /* for all three */
const struct wf_kind wf_kind_hf_bf16 = FOLDER("hf.bf16", bf16_files, NULL);
const struct wf_kind wf_kind_hf_f16 = FOLDER("hf.f16", f16_files, NULL);
