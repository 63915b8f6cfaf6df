/* Each thread takes the next piece, reads it, waits for its turn, and gives it to the sink. */
#include "fs/tree/copy.h"

#include <stdlib.h>

#define PIECE_BYTES WF_MIB

/* More threads would add memory, and wait for the sink anyway. */
#define MAX_THREADS 32

struct copy {
    struct wf_tree *tree;
    struct wf_node file;
    const struct wf_decoder *decoder;
    wf_copy_sink *sink;
    void *context;
    uint64_t total;
    _Atomic uint64_t next; /* the offset of the next piece to be taken */

    pthread_mutex_t lock; /* guards what follows, but is not held while the sink runs */
    pthread_cond_t turns[MAX_THREADS]; /* Each waiting piece has its own, so only one is woken. */
    uint64_t delivered;
    bool has_failed;
    struct wf_error *error;
};

static pthread_cond_t *turn_of(struct copy *copy, uint64_t offset)
{
    return &copy->turns[offset / PIECE_BYTES % MAX_THREADS];
}

/* `ok` and `error` tell how the read went. Returns whether the copy goes on. */
static bool deliver(struct copy *copy, struct wf_read piece, bool ok, struct wf_error *error)
{
    pthread_mutex_lock(&copy->lock);
    while (copy->delivered != piece.offset && !copy->has_failed)
        pthread_cond_wait(turn_of(copy, piece.offset), &copy->lock);
    bool is_next = !copy->has_failed;
    pthread_mutex_unlock(&copy->lock);
    if (!is_next)
        return false;
    ok = ok && copy->sink(copy->context, piece, copy->total, error);

    pthread_mutex_lock(&copy->lock);
    copy->delivered += PIECE_BYTES;
    copy->has_failed = !ok;
    if (!ok)
        *copy->error = *error;
    pthread_cond_signal(turn_of(copy, copy->delivered));
    for (size_t i = 0; !ok && i < MAX_THREADS; i++)
        pthread_cond_signal(&copy->turns[i]);
    pthread_mutex_unlock(&copy->lock);
    return ok;
}

static bool run_thread(void *context, size_t index)
{
    struct copy *copy = context;
    struct wf_error error;
    char *buffer = malloc((size_t)wf_min(copy->total, PIECE_BYTES));
    bool ok = true;
    (void)index;
    for (uint64_t offset;
         ok && (offset = atomic_fetch_add(&copy->next, PIECE_BYTES)) < copy->total;) {
        struct wf_read piece = {offset, (size_t)wf_min(copy->total - offset, PIECE_BYTES), buffer,
                                copy->decoder};
        ok = buffer ? wf_tree_read(copy->tree, copy->file, &piece, &error) : wf_fail_memory(&error);
        ok = deliver(copy, piece, ok, &error);
    }
    free(buffer);
    return ok;
}

bool wf_tree_copy(struct wf_tree *tree, struct wf_node file, const struct wf_decoder *decoder,
                  wf_copy_sink *sink, void *context, struct wf_error *error)
{
    struct copy copy = {
        tree, file, decoder, sink, context, .lock = PTHREAD_MUTEX_INITIALIZER, .error = error};
    if (!wf_tree_check(tree, file, decoder, error) || !wf_tree_size(tree, file, &copy.total, error))
        return false;
    /* The other kinds of file are text, or run their own passes on all cores. */
    unsigned threads =
        wf_node_cost(file) == WF_COST_BULK ? (unsigned)wf_min(decoder->threads, MAX_THREADS) : 1;
    size_t pieces = (size_t)wf_min(wf_divide_up(copy.total, PIECE_BYTES), threads);
    for (size_t i = 0; i < MAX_THREADS; i++)
        copy.turns[i] = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    bool ok = wf_parallel_for(pieces, threads, run_thread, &copy);
    for (size_t i = 0; i < MAX_THREADS; i++)
        pthread_cond_destroy(&copy.turns[i]);
    pthread_mutex_destroy(&copy.lock);
    return ok;
}
