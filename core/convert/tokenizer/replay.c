#include "core/convert/tokenizer/replay.h"

#include "core/base/limits.h"

#include <stdlib.h>

/* A token costs the square of its length. Published vocabularies stay under a tenth of this. */
#define MAX_TOKEN_BYTES 16384
#define MAX_WORK (UINT64_C(1) << 30)

struct piece {
    uint32_t start;
    uint32_t rank; /* of its merge with the next piece */
};

struct player {
    struct wf_map merges; /* from "left right" to its place in `places` */
    char *places;         /* a byte for each merge, so that an address tells a rank */
    struct wf_str text;
    struct piece pieces[MAX_TOKEN_BYTES + 1]; /* one more marks the end of the text */
    uint32_t count;
    char pair[MAX_TOKEN_BYTES + 1];
};

static uint32_t rank_of(struct player *player, size_t start, size_t middle, size_t end)
{
    char *space = mempcpy(player->pair, player->text.data + start, middle - start);
    *space = ' ';
    memcpy(space + 1, player->text.data + middle, end - middle);
    const char *place = wf_map_get(&player->merges, (struct wf_str){player->pair, end - start + 1});
    return place ? (uint32_t)(place - player->places) : WF_NO_RANK;
}

static void rank_piece(struct player *player, uint32_t index)
{
    struct piece *piece = &player->pieces[index];
    piece->rank = index + 1 < player->count
                      ? rank_of(player, piece[0].start, piece[1].start, piece[2].start)
                      : WF_NO_RANK;
}

static void cut_into_characters(struct player *player)
{
    player->count = 0;
    for (uint32_t at = 0; at < player->text.bytes; at++)
        if (at == 0 || (player->text.data[at] & 0xc0) != 0x80)
            player->pieces[player->count++].start = at;
    player->pieces[player->count].start = (uint32_t)player->text.bytes;
    for (uint32_t i = 0; i < player->count; i++)
        rank_piece(player, i);
}

static struct wf_replay play(struct player *player)
{
    struct piece *pieces = player->pieces;
    uint32_t rank = WF_NO_RANK;
    cut_into_characters(player);
    while (player->count > 1) {
        uint32_t best = 0;
        for (uint32_t i = 1; i < player->count; i++)
            best = pieces[i].rank < pieces[best].rank ? i : best;
        if ((rank = pieces[best].rank) == WF_NO_RANK)
            break;
        memmove(pieces + best + 1, pieces + best + 2, (--player->count - best) * sizeof *pieces);
        rank_piece(player, best);
        if (best > 0)
            rank_piece(player, best - 1);
    }
    for (size_t at = 1; player->count > 1 && at < player->text.bytes; at++)
        rank = (uint32_t)wf_min(rank, rank_of(player, 0, at, player->text.bytes));
    return (struct wf_replay){player->count, rank};
}

static bool index_merges(struct player *player, struct wf_array merges, struct wf_error *error)
{
    if (merges.count > WF_MAX_KEYS)
        return wf_fail(error, "more merges than the limit of %u", WF_MAX_KEYS);
    char *place = player->places = wf_alloc(merges.count + 1, error);
    for (struct wf_value merge; place && wf_array_take(&merges, &merge); place++)
        if (!wf_map_put(&player->merges, merge.string, place))
            return wf_fail_memory(error);
    return place != NULL;
}

static bool check_work(const struct wf_vocabulary *vocabulary, struct wf_error *error)
{
    uint64_t work = 0;
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        uint64_t bytes = vocabulary->tokens[id].bytes;
        if (bytes > MAX_TOKEN_BYTES || (work += bytes * bytes) > MAX_WORK)
            return wf_fail(error, "its tokens are too long to check their merges");
    }
    return true;
}

struct wf_replay *wf_replay_merges(const struct wf_tokenizer *tokenizer, struct wf_error *error)
{
    const struct wf_vocabulary *vocabulary = &tokenizer->vocabulary;
    struct player *player = check_work(vocabulary, error) ? wf_alloc(sizeof *player, error) : NULL;
    if (!player)
        return NULL;
    struct wf_replay *replays = index_merges(player, tokenizer->merges.array, error)
                                    ? wf_alloc(vocabulary->count * sizeof *replays, error)
                                    : NULL;
    for (uint32_t id = 0; replays && id < vocabulary->count; id++) {
        player->text = vocabulary->tokens[id];
        replays[id] = play(player);
    }
    wf_map_free(&player->merges);
    free(player->places);
    free(player);
    return replays;
}
