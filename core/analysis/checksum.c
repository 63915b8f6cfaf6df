#include "core/analysis/checksum.h"

#define XXH_INLINE_ALL /* This makes XXH64_state_t a complete type. */
#include <xxhash.h>

struct checksum {
    struct wf_pass pass;
    XXH64_state_t state;
};

static bool visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    if (!wf_tensor_read_raw(piece->decoder, pass->plan.tensor, piece->first, piece->count,
                            piece->scratch[0], error))
        return false;
    XXH64_update(&((struct checksum *)pass)->state, piece->scratch[0], piece->count);
    return true;
}

struct wf_pass *wf_checksum_pass(const struct wf_tensor *tensor)
{
    struct checksum *checksum = wf_pass_new(&(struct wf_pass_plan){
        .tensor = tensor,
        .reads_raw = true,
        .visit = visit,
        .units = tensor->raw_bytes,
        .piece_units = WF_PIECE_BYTES,
        .grain = tensor->raw_bytes,
        .state_bytes = sizeof *checksum,
    });
    if (checksum)
        XXH64_reset(&checksum->state, 0);
    return (struct wf_pass *)checksum;
}

uint64_t wf_checksum_result(const struct wf_pass *pass)
{
    return XXH64_digest(&((const struct checksum *)pass)->state);
}
