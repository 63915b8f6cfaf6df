#include "fs/tree/tokens.h"

#include "core/base/escape.h"
#include "core/convert/tokenizer/vocabulary.h"
#include "core/json/json.h"
#include "core/model/derived.h"

#include <stdlib.h>

/* These match a module's whole name, or its last dotted parts. */
static const char *const embeddings[] = {
    "token_embd",
    "embed_tokens",
    "wte",
    "word_embeddings",
    "word_embedding",
    "embed_in",
    "tok_embeddings",
    "token_embedding",
    "backbone.embeddings",
    "backbone.embedding",
    "lm_head",
    "embed_out",
    "lm_head.decoder",
    "predictions.decoder",
    "vocab_projector",
};

/* These match only a whole name, because too many other names end in them. */
static const char *const whole_names[] = {
    "output", "shared", "model.shared", "proj_out", "embed", "head", "transformer.output_layer",
};

static bool names_embeddings(struct wf_str name)
{
    if (!wf_str_strip_suffix(&name, ".weight"))
        return false;
    for (size_t i = 0; i < WF_COUNT(embeddings); i++) {
        struct wf_str start = name;
        if (wf_str_strip_suffix(&start, embeddings[i]) &&
            (start.bytes == 0 || wf_str_ends_with(start, ".")))
            return true;
    }
    for (size_t i = 0; i < WF_COUNT(whole_names); i++)
        if (wf_str_is(name, whole_names[i]))
            return true;
    return false;
}

bool wf_tokens_may_label(const struct wf_tensor *tensor)
{
    return tensor->rank == 2 && !tensor->part_of &&
           (names_embeddings(tensor->name.stored) ||
            names_embeddings(wf_tensor_as_stored(tensor)->name.stored));
}

static struct wf_source *tokenizer_file(const struct wf_model *model)
{
    return wf_side_file_find(model->side_files, WF_HF_TOKENIZER);
}

bool wf_tokens_need_file(const struct wf_model *model)
{
    return tokenizer_file(model) != NULL;
}

/* Treats a vocabulary that failed to parse as absent. Only lack of memory is an error. */
static bool discard(struct wf_vocabulary *vocabulary, const struct wf_error *error)
{
    wf_vocabulary_free(vocabulary);
    return error->code != ENOMEM;
}

static bool load_vocabulary(struct wf_vocabulary *vocabulary, const struct wf_model *model,
                            struct wf_error *error)
{
    struct wf_source *file = tokenizer_file(model);
    if (!file) {
        const struct wf_array *list = wf_vocabulary_key(model);
        return !list || wf_vocabulary_of_list(vocabulary, *list, error) ||
               discard(vocabulary, error);
    }
    if (file->bytes == 0 || !wf_json_check_size(file->bytes, error))
        return true;
    char *text = malloc((size_t)file->bytes);
    if (!text)
        return wf_fail_memory(error);
    bool ok = wf_side_file_read(file, 0, (size_t)file->bytes, text, NULL, error) &&
              (wf_vocabulary_of_json(vocabulary, (struct wf_str){text, file->bytes}, error) ||
               discard(vocabulary, error));
    free(text);
    return ok;
}

/* A spreadsheet would read these signs as a formula, and a CSV reader the quote as quoting. */
static void print_cell(struct wf_buffer *out, struct wf_str token)
{
    static const char signs[] = {'=', '+', '-', '@', '"'};
    if (token.bytes > 0 && memchr(signs, token.data[0], sizeof signs)) {
        wf_buffer_printf(out, "\\x%02x", (unsigned char)token.data[0]);
        token = (struct wf_str){token.data + 1, token.bytes - 1};
    }
    wf_escape_line(out, token);
}

static bool print_cells(struct wf_tokens *tokens, const struct wf_vocabulary *vocabulary,
                        struct wf_error *error)
{
    if (vocabulary->count == 0)
        return true;
    if (!(tokens->ends = malloc(vocabulary->count * sizeof *tokens->ends)))
        return wf_fail_memory(error);
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (vocabulary->tokens[id].data)
            print_cell(&tokens->cells, vocabulary->tokens[id]);
        else
            wf_buffer_add_char(&tokens->cells, '-');
        tokens->ends[tokens->count++] = tokens->cells.bytes;
    }
    return !tokens->cells.failed || wf_fail_memory(error);
}

struct wf_tokens *wf_tokens_load(const struct wf_model *model, struct wf_error *error)
{
    struct wf_vocabulary vocabulary = {0};
    struct wf_tokens *tokens = calloc(1, sizeof *tokens);
    bool ok = tokens ? load_vocabulary(&vocabulary, model, error) &&
                           print_cells(tokens, &vocabulary, error)
                     : wf_fail_memory(error);
    wf_vocabulary_free(&vocabulary);
    if (ok)
        return tokens;
    wf_tokens_free(tokens);
    return NULL;
}

void wf_tokens_free(struct wf_tokens *tokens)
{
    if (!tokens)
        return;
    wf_buffer_free(&tokens->cells);
    free(tokens->ends);
    free(tokens);
}

uint64_t wf_tokens_bytes(const struct wf_tokens *tokens, uint64_t rows)
{
    uint64_t known = wf_min(rows, tokens->count);
    return (known > 0 ? tokens->ends[known - 1] : 0) + (rows - known);
}

struct wf_str wf_tokens_cell(const struct wf_tokens *tokens, uint64_t row)
{
    if (row >= tokens->count)
        return wf_str_of("-");
    size_t start = (size_t)wf_tokens_bytes(tokens, row);
    size_t bytes = tokens->ends[row] - start;
    return (struct wf_str){bytes > 0 ? tokens->cells.data + start : "", bytes};
}
