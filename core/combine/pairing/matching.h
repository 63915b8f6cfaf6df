/* The state that the rules of pairing share. Each rule looks only at what earlier ones left. */
#ifndef WF_MATCHING_H
#define WF_MATCHING_H

#include "core/base/map.h"
#include "core/combine/pairing.h"
#include "core/convert/onnx_layers.h"

/* A tensor that had no partner when it was listed. */
struct wf_leftover {
    const struct wf_tensor *tensor; /* NULL once it is taken */
    struct wf_str key;              /* its name, as the rule at hand spells it */
};

struct wf_leftovers {
    struct wf_leftover *items; /* in natural order */
    size_t count;
    size_t left; /* how many are not taken */
};

#define WF_EACH_LEFTOVER(item, rest)                                                               \
    for (struct wf_leftover * (item) = (rest)->items; (item) < (rest)->items + (rest)->count;      \
         (item)++)                                                                                 \
        if ((item)->tensor)

/* What the names of A and of B lose at their start. Either may be empty. */
struct wf_prefixes {
    struct wf_str of[2];
};

#define WF_MAX_PREFIXES 12

struct wf_matching {
    struct wf_pairing pairing;
    size_t capacity; /* of its pairs */
    struct wf_leftovers rest[2];
    struct wf_prefixes prefixes[WF_MAX_PREFIXES]; /* those in use; the first are empty */
    size_t prefix_count;
    bool is_renamed; /* the leftovers have Hugging Face's names */
    const struct wf_decoder *decoder;
    struct wf_arena scratch;
    struct wf_error *error;
};

/* Takes the tensor off the leftovers of side `s`, and returns it. */
static inline const struct wf_tensor *wf_take(struct wf_matching *matching, unsigned s,
                                              struct wf_leftover *item)
{
    const struct wf_tensor *tensor = item->tensor;
    item->tensor = NULL;
    matching->rest[s].left--;
    return tensor;
}

/* `own` is of side `s`. Each pair uses up a leftover, so there is always room. */
void wf_add_pair(struct wf_matching *matching, unsigned s, const struct wf_tensor *own,
                 const struct wf_tensor *other);

/* Maps the keys of a side's leftovers to them. Of two with one key, the first gets it. */
bool wf_index_leftovers(const struct wf_leftovers *rest, struct wf_str prefix, struct wf_map *map);

/* `values`, as what has become of `origin`, under the name of `named`. Takes NULL values. */
const struct wf_tensor *wf_stand_in(struct wf_pairing *pairing, const struct wf_tensor *values,
                                    const struct wf_tensor *origin, const struct wf_tensor *named,
                                    struct wf_error *error);

/* Never NULL: a tensor that is not in an ONNX graph has an empty role. */
const struct wf_onnx_role *wf_role_of(const struct wf_side *side, const struct wf_tensor *tensor);

/* The axes of an ONNX weight as they are now, which renaming may have exchanged. */
enum wf_axes wf_axes_of(const struct wf_side *side, const struct wf_tensor *tensor);

/* The rules, in the order in which they apply. */
bool wf_pair_by_prefixes(struct wf_matching *matching);
bool wf_pair_by_spelling(struct wf_matching *matching);
bool wf_pair_fused(struct wf_matching *matching);
bool wf_pair_tied(struct wf_matching *matching);
bool wf_align_layouts(struct wf_matching *matching);
bool wf_fold_batch_norms(struct wf_matching *matching);

#endif
