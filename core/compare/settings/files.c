#include "core/compare/settings/files.h"

#include "core/base/map.h"
#include "core/base/text.h"
#include "core/convert/defaults.h"
#include "core/json/keys.h"

#include <inttypes.h>

#define CHUNK_BYTES (64 * WF_KIB)

/* Compared member by member: those of processors, sentence-transformers and onnxruntime-genai. */
static const char *const json_files[] = {
    "*processor_config.json", "*/config.json",     "*scheduler_config.json",
    "modules.json",           "genai_config.json", "sentence_bert_config.json",
};

/* Compared by their bytes: other kinds of tokenizer, code, and further modules' weights. */
static const char *const other_files[] = {
    "*.model",
    "*.spm",
    "*.tiktoken",
    "tekken.json",
    "normalizer.json",
    "*/tokenizer.json",
    "*/vocab.json",
    "*/merges.txt",
    "*/model.safetensors",
    "*/pytorch_model.bin",
    "modeling_*.py",
    "tokenization_*.py",
};

static bool matches_any(const char *name, const char *const *globs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (wf_glob_matches(globs[i], name, 0))
            return true;
    return false;
}

bool wf_find_first_difference(struct wf_source *const sources[2], const struct wf_cancel *cancel,
                              uint64_t *offset, struct wf_error *error)
{
    uint64_t common = wf_min(sources[0]->bytes, sources[1]->bytes);
    *offset = 0;
    for (size_t equal = CHUNK_BYTES; equal == CHUNK_BYTES; *offset += equal) {
        char chunks[2][CHUNK_BYTES];
        size_t bytes = (size_t)wf_min(common - *offset, CHUNK_BYTES);
        for (unsigned s = 0; s < 2 && bytes > 0; s++)
            if (!wf_cancel_check(cancel, error) ||
                !wf_side_file_read(sources[s], *offset, bytes, chunks[s], cancel, error))
                return false;
        equal = memcmp(chunks[0], chunks[1], bytes) == 0 ? bytes : 0;
        while (equal < bytes && chunks[0][equal] == chunks[1][equal])
            equal++;
    }
    return true;
}

static bool compare_bytes(const struct wf_review *review, const char *name,
                          struct wf_source *const sources[2])
{
    uint64_t offset;
    if (!wf_find_first_difference(sources, review->decoder->cancel, &offset, review->error))
        return false;
    if (offset == sources[0]->bytes && offset == sources[1]->bytes)
        return true;
    char remark[96];
    struct wf_value sizes[] = {{WF_U64, .natural = sources[0]->bytes},
                               {WF_U64, .natural = sources[1]->bytes}};
    (void)wf_snprintf(remark, sizeof remark, "bytes, which first differ at offset %" PRIu64,
                      offset);
    wf_changes_add_copy(review->changes, wf_str_of(name),
                        (const struct wf_value *[]){&sizes[0], &sizes[1]}, true, remark);
    return true;
}

bool wf_compare_file_bytes(const struct wf_review *review, const char *name)
{
    struct wf_source *sources[] = {wf_side_file_find(review->models[0]->side_files, name),
                                   wf_side_file_find(review->models[1]->side_files, name)};
    return !sources[0] || !sources[1] || compare_bytes(review, name, sources);
}

/* The members become keys of `scratch`, named FILE.MEMBER. */
static bool list_members(const struct wf_review *review, unsigned s, const char *name,
                         struct wf_model *scratch, struct wf_setting_list *list)
{
    struct wf_buffer text;
    uint32_t first = scratch->key_count;
    if (!wf_read_side_file(review->models[s], name, review->decoder->cancel, &text, review->error))
        return false;
    const struct wf_json *root =
        wf_json_parse((struct wf_str){text.data, text.bytes}, &scratch->arena, review->error);
    wf_buffer_free(&text);
    if (!root || !wf_json_add_keys(scratch, wf_str_of(name), root, review->error))
        return false;
    for (uint32_t i = first; i < scratch->key_count; i++)
        if (!wf_is_without_effect(scratch->keys[i]->name.stored))
            wf_settings_add(list, scratch->keys[i]->name.stored, scratch->keys[i]->value);
    wf_settings_sort(list);
    return !list->items.failed || wf_fail_memory(review->error);
}

/* A newer library writes more members, whose defaults are not known here. Those are only listed. */
static bool compare_members(const struct wf_review *review, const char *name,
                            struct wf_source *const sources[2])
{
    struct wf_setting_list lists[2] = {0};
    struct wf_model *scratch = wf_model_new(review->error);
    bool ok = scratch && list_members(review, 0, name, scratch, &lists[0]) &&
              list_members(review, 1, name, scratch, &lists[1]);
    for (struct wf_setting_pairs pairs = {.lists = {&lists[0], &lists[1]}};
         ok && wf_settings_next_pair(&pairs);) {
        unsigned s = pairs.values[0] == NULL;
        if (pairs.values[!s])
            wf_review_compare(review, pairs.name, pairs.values[0], pairs.values[1]);
        else if (!wf_mean_the_same(pairs.values[s], NULL))
            wf_review_not_held(review, pairs.name, s, pairs.values[s]);
    }
    wf_buffer_free(&lists[0].items);
    wf_buffer_free(&lists[1].items);
    wf_model_close(scratch);
    return ok || (!wf_is_fatal(review->error) && compare_bytes(review, name, sources));
}

static bool compare_file(const struct wf_review *review, const struct wf_side_file *const files[2])
{
    const char *name = files[0]->name;
    struct wf_source *sources[] = {files[0]->source, files[1]->source};
    bool is_json = matches_any(name, json_files, WF_COUNT(json_files));
    if (files[0] == files[1] || !(is_json || matches_any(name, other_files, WF_COUNT(other_files))))
        return true;
    if (sources[0] && sources[1])
        return (is_json ? compare_members : compare_bytes)(review, name, sources);
    unsigned s = sources[0] != NULL;
    wf_review_doubt(review, s, WF_ESCAPED(wf_str_of(name)), files[s]->why_not);
    return true;
}

bool wf_compare_files(const struct wf_review *review)
{
    struct wf_map of_b = {0};
    bool ok = true;
    for (struct wf_side_file *file = review->models[1]->side_files; ok && file; file = file->next)
        ok = wf_map_put(&of_b, wf_str_of(file->name), file) || wf_fail_memory(review->error);
    for (struct wf_side_file *file = review->models[0]->side_files; ok && file; file = file->next) {
        const struct wf_side_file *files[] = {file, wf_map_get(&of_b, wf_str_of(file->name))};
        ok = !files[1] || compare_file(review, files);
    }
    wf_map_free(&of_b);
    return ok;
}
