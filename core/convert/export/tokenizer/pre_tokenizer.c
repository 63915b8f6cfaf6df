/*
 * The name for the splits of byte-level BPE. llama.cpp's converter looks it up by a hash of token
 * ids, and so knows only published vocabularies. Here the splits themselves decide.
 */
#include "core/base/text.h"
#include "core/convert/export/tokenizer/stages.h"
#include "core/convert/tokenizer/replay.h"

#include <stdlib.h>

/* Many names stand for the same splits. These are the converter's for the published models. */
static const struct {
    const char *architectures;
    const char *name;
} usual_names[] = {
    {"command-r cohere2", "command-r"},
    {"exaone4", "exaone4"},
    {"glm4 glm4moe", "glm4"},
    {"gptneox mamba mamba2 olmo olmoe", "olmo"},
    {"granite granitemoe starcoder", "refact"},
    {"hunyuan-dense", "hunyuan-dense"},
    {"hunyuan-moe", "hunyuan"},
    {"lfm2 lfm2moe", "lfm2"},
    {"llama4", "llama4"},
    {"minimax-m2", "minimax-m2"},
    {"mpt", "mpt"},
    {"phi2", "phi-2"},
    {"stablelm", "stablelm2"},
    {"starcoder2", "starcoder"},
};

struct chooser {
    struct wf_tokenizer_draft *draft;
    struct wf_splits splits; /* as the table spells them */
    bool ignores_merges;
    bool is_replayed;
    uint32_t unmerged;  /* then a token that merging does not make, or WF_NO_TOKEN */
    struct wf_str name; /* empty until one fits */
};

struct wf_splits wf_splits_of(const struct wf_pre_tokenizer *row)
{
    struct wf_splits splits = {0};
    for (; splits.count < WF_MOST_SPLITS && row->splits[splits.count]; splits.count++)
        splits.steps[splits.count].pattern = wf_str_of(row->splits[splits.count]);
    return splits;
}

static bool has_splits(const struct wf_pre_tokenizer *row, const struct wf_splits *splits)
{
    struct wf_splits own = wf_splits_of(row);
    bool is_equal = own.count == splits->count;
    for (size_t i = 0; is_equal && i < own.count; i++)
        is_equal = wf_str_equal(own.steps[i].pattern, splits->steps[i].pattern) &&
                   !splits->steps[i].drops_rest;
    return is_equal;
}

/* Replaces splits by those of the row that cuts texts in the same places. */
static bool respell(struct wf_splits *splits, struct wf_error *error)
{
    const struct wf_pre_tokenizer *row;
    for (size_t i = 0; (row = wf_pre_tokenizer_at(i)); i++)
        if (!row->is_over_characters && has_splits(row, splits))
            return true;
    uint64_t budget = WF_SPLITS_BUDGET;
    for (size_t i = 0; (row = wf_pre_tokenizer_at(i)); i++) {
        struct wf_splits own = wf_splits_of(row);
        bool are_alike = false;
        if (!row->is_over_characters && !wf_split_alike(splits, &own, &budget, &are_alike, error))
            return false;
        if (are_alike) {
            *splits = own;
            return true;
        }
    }
    return wf_fail(error, "llama.cpp has no pre-tokenizer that splits a text as this one does");
}

static bool find_unmerged(struct chooser *chooser)
{
    const struct wf_tokenizer *tokenizer = chooser->draft->tokenizer;
    if (chooser->is_replayed)
        return true;
    struct wf_replay *replays = wf_replay_merges(tokenizer, chooser->draft->error);
    for (uint32_t id = tokenizer->vocabulary.count; replays && id-- > 0;)
        if (replays[id].pieces > 1 && !wf_token_flags(tokenizer, id))
            chooser->unmerged = id;
    chooser->is_replayed = replays != NULL;
    free(replays);
    return chooser->is_replayed;
}

/* Whether a word that is a token is taken whole matters only if merging would not make it. */
static bool try_name(struct chooser *chooser, struct wf_str name)
{
    const struct wf_pre_tokenizer *row = wf_pre_tokenizer_find(name);
    if (chooser->name.bytes > 0 || !has_splits(row, &chooser->splits))
        return true;
    bool is_exact = row->ignores_merges == chooser->ignores_merges && !row->may_merge_anyway;
    if (!is_exact && !find_unmerged(chooser))
        return false;
    if (is_exact || chooser->unmerged == WF_NO_TOKEN)
        chooser->name = name;
    return true;
}

static bool try_rows(struct chooser *chooser, bool ignores_merges)
{
    const struct wf_pre_tokenizer *row;
    for (size_t i = 0; (row = wf_pre_tokenizer_at(i)); i++)
        if (row->ignores_merges == ignores_merges &&
            !try_name(chooser, (struct wf_str){row->names, strcspn(row->names, " ")}))
            return false;
    return true;
}

static bool choose(struct chooser *chooser)
{
    const struct wf_tokenizer_draft *draft = chooser->draft;
    for (size_t i = 0; i < WF_COUNT(usual_names); i++)
        if (wf_is_among(draft->architecture, usual_names[i].architectures) &&
            !try_name(chooser, wf_str_of(usual_names[i].name)))
            return false;
    if (!try_rows(chooser, chooser->ignores_merges) || !try_rows(chooser, !chooser->ignores_merges))
        return false;
    return chooser->name.bytes > 0 ||
           wf_fail(draft->error,
                   "with this pre-tokenizer llama.cpp cannot have ignore_merges=%s, which matters "
                   "for the token \"%s\"",
                   chooser->ignores_merges ? "true" : "false",
                   WF_ESCAPED(wf_token_text(draft->tokenizer, chooser->unmerged)));
}

bool wf_draft_add_pre_tokenizer(struct wf_tokenizer_draft *draft, const struct wf_splits *splits)
{
    const struct wf_value *ignores = wf_tokenizer_part(draft->tokenizer, "ignore_merges");
    struct chooser chooser = {draft, *splits, ignores && ignores->natural, .unmerged = WF_NO_TOKEN};
    if (!respell(&chooser.splits, draft->error) || !choose(&chooser))
        return false;
    draft->implies_bos = wf_pre_tokenizer_find(chooser.name)->adds_bos;
    wf_draft_add_text(draft, WF_TOKENIZER_KEY("pre"), chooser.name);
    return true;
}
