/*
 * views/hf.f32/ and views/hf.bf16/: folders that transformers loads. See docs/transformers.md.
 *
 * A mount pays nothing for them. Whether they exist is found at the first look into views/, and
 * the tokenizer is written at the first look into one. Threads that race for either each make it,
 * and one result is kept.
 */
#include "core/convert/edit_config.h"
#include "core/convert/names.h"
#include "core/convert/tokenizer/tokenizer.h"
#include "core/model/derived.h"
#include "fs/tree/kind.h"
#include "fs/tree/safetensors.h"

#include <stdlib.h>

#define FOLDERS "views/hf.f32 and views/hf.bf16"

struct folder {
    bool exists;
    struct wf_error why_not;
    struct wf_model *renamed; /* NULL where the tree's own model has the right names */
    struct wf_safetensors weights;
    struct wf_buffer assumed; /* of the config */
};

struct tokenizer {
    bool exists;
    struct wf_tokenizer_files files;
};

struct state {
    struct folder *_Atomic folder;
    struct tokenizer *_Atomic tokenizer; /* of a GGUF */
};

static struct state *state_of(const struct wf_file *file)
{
    return file->state;
}

/* With no decoder, the text is good only for its length. */
static bool write_config(const struct wf_file *file, const struct wf_decoder *decoder,
                         struct wf_buffer *text, struct wf_buffer *assumed, struct wf_error *error)
{
    const char *dtype = file->variant == WF_AS_BF16 ? "bfloat16" : "float32";
    if (wf_model_is_gguf(file->model))
        return wf_names_config(file->model, decoder, dtype, text, assumed, error);

    const struct wf_json *config = file->model->config;
    if (!config)
        return wf_fail(error, "they need a GGUF, or the folder of a checkpoint with a config.json");
    if (wf_json_get(config, "quantization"))
        wf_buffer_add_text(assumed, "MLX kept the names and shapes that transformers has\n");
    if (wf_json_get(config, "auto_map"))
        wf_buffer_add_text(assumed, "the model's own code (auto_map) is not needed\n");
    wf_plain_config_write(text, config, dtype);
    return (!text->failed && !assumed->failed) || wf_fail_memory(error);
}

static bool fill_folder(struct folder *folder, const struct wf_file *file, struct wf_error *why)
{
    const struct wf_model *model = file->model;
    if (!model->warnings.why_no_conversion && model->naming == WF_NAMING_GGUF &&
        !(model = folder->renamed = wf_names_hf(model, why)))
        return false;
    if (model->warnings.why_no_conversion)
        return wf_fail(why, "%s", model->warnings.why_no_conversion);
    struct wf_buffer config = {0};
    bool has_config = write_config(file, NULL, &config, &folder->assumed, why);
    wf_buffer_free(&config);
    return has_config && wf_safetensors_open(&folder->weights, model, file->common, why);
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

static void free_tokenizer(struct tokenizer *tokenizer)
{
    if (tokenizer)
        wf_tokenizer_files_free(&tokenizer->files);
    free(tokenizer);
}

static bool prepare_tokenizer(const struct wf_file *file, struct wf_error *error)
{
    struct state *state = state_of(file);
    if (state->tokenizer || !wf_model_is_gguf(file->model))
        return true;
    struct tokenizer *made = calloc(1, sizeof *made);
    if (made) {
        made->exists = wf_tokenizer_write(file->model, &made->files, error);
        if ((!made->exists && error->code == ENOMEM) ||
            !atomic_compare_exchange_strong(&state->tokenizer, &(struct tokenizer *){NULL}, made))
            free_tokenizer(made);
    }
    return state->tokenizer || wf_fail_memory(error);
}

static const char *name_at(uint32_t index)
{
    const struct wf_side_file_kind *kind = wf_side_file_kind_at(index);
    return kind ? kind->name : NULL;
}

static bool is_named(const struct wf_file *file, const char *name)
{
    return strcmp(name_at(file->item), name) == 0;
}

static struct wf_source *side_file_of(const struct wf_file *file)
{
    return wf_side_file_find(file->model->side_files, name_at(file->item));
}

/* NULL unless it is one of the two that were written from a GGUF's keys. */
static const struct wf_buffer *text_of(const struct wf_file *file)
{
    const struct tokenizer *tokenizer = state_of(file)->tokenizer;
    if (!tokenizer || !tokenizer->exists)
        return NULL;
    if (is_named(file, WF_HF_TOKENIZER))
        return &tokenizer->files.tokenizer;
    return is_named(file, WF_HF_TOKENIZER_CONFIG) ? &tokenizer->files.config : NULL;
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
    if (wf_model_is_gguf(file->model))
        explain_tokenizer(file->model, out);
    for (const struct wf_side_file *side = file->model->side_files; side; side = side->next)
        if (!side->source)
            wf_buffer_printf(out, FOLDERS " have no %s: %s\n", side->name, side->why_not);
}

static void close_state(void *argument)
{
    struct state *state = argument;
    free_folder(state->folder);
    free_tokenizer(state->tokenizer);
}

static const struct wf_state shared_state = {sizeof(struct state), NULL, close_state};

#define FILES(precision)                                                                           \
    {                                                                                              \
        .name = "", .each = WF_EACH_NAME, .name_at = name_at, .state = &shared_state,              \
        .variant = (precision), .exists = exists, .prepare = prepare_tokenizer,                    \
        .cost = WF_COST_BULK, .size = size, .read = read_range, .check = check                     \
    }

static const struct wf_kind f32_files = FILES(WF_AS_F32);
static const struct wf_kind bf16_files = FILES(WF_AS_BF16);

const struct wf_kind wf_kind_hf_f32 = {
    .name = "hf.f32",
    .state = &shared_state,
    .exists = folder_exists,
    .prepare = prepare_folder,
    .explain = explain, /* for both */
    .children = (const struct wf_kind *const[]){&f32_files, NULL},
};

const struct wf_kind wf_kind_hf_bf16 = {
    .name = "hf.bf16",
    .state = &shared_state,
    .exists = folder_exists,
    .prepare = prepare_folder,
    .children = (const struct wf_kind *const[]){&bf16_files, NULL},
};
