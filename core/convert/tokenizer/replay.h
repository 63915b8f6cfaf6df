/*
 * What a tokenizer's merges make of the text of each of its own tokens.
 *
 * That tells whether two variants of BPE agree on every text. Until a merge crosses one of its
 * ends, a stretch of a text is merged just as it would be alone. So a token comes about in only one
 * way, which is the way that its own text takes.
 */
#ifndef WF_REPLAY_H
#define WF_REPLAY_H

#include "core/convert/tokenizer/read/tokenizer.h"

#define WF_NO_RANK UINT32_MAX

struct wf_replay {
    uint32_t pieces; /* 1 if the merges make the token */
    uint32_t rank;   /* of the merge that does, or else of the first that could; or WF_NO_RANK */
};

/* The score with which SentencePiece joins tokens in the order of the merges. */
static inline float wf_replay_score(struct wf_replay replay)
{
    return replay.rank == WF_NO_RANK ? 0 : -(float)replay.rank;
}

/* SentencePiece joins any two tokens that make a third, so it would make this one. */
static inline bool wf_replay_lacks_merge(struct wf_replay replay)
{
    return replay.pieces == 2;
}

/* Returns one for each id, for free(). It fails if the tokens are too long to try. */
struct wf_replay *wf_replay_merges(const struct wf_tokenizer *tokenizer, struct wf_error *error);

#endif
