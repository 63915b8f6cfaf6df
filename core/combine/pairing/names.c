/* Pairs names that differ only in a leading prefix, or in the spelling of their last step. */
#include "core/combine/pairing/matching.h"
#include "core/model/derived.h"

/* A prefix has at most this many dots, which bounds the lookups for each name. */
#define MAX_PREFIX_DEPTH 8
#define MAX_WRAPPINGS 8

/*
 * What training code and multimodal models put around a model, the most conventional first. One
 * side may lose any prefix, but both sides at once only prefixes that are made of these.
 */
static const char *const wrappers[] = {
    "state_dict.", "model_state_dict.", "model.",          "module.",
    "_orig_mod.",  "transformer.",      "language_model.",
};

/* Takes a wrapper off the name, and returns its place in the table; or the table's length. */
static size_t take_wrapper(struct wf_str *name)
{
    size_t i = 0;
    while (i < WF_COUNT(wrappers) && !wf_str_strip_prefix(name, wrappers[i]))
        i++;
    return i;
}

static bool is_wrapping(struct wf_str prefix)
{
    while (take_wrapper(&prefix) < WF_COUNT(wrappers))
        ;
    return prefix.bytes == 0;
}

/* The lower, the more conventional. */
static size_t rank_of(struct wf_prefixes prefixes)
{
    size_t rank = 0;
    for (unsigned s = 0; s < 2; s++) {
        rank += is_wrapping(prefixes.of[s]) ? 0 : WF_COUNT(wrappers) + 1;
        rank += prefixes.of[s].bytes > 0 ? 1 + take_wrapper(&prefixes.of[s]) : 0;
    }
    return rank;
}

struct candidate {
    struct wf_prefixes prefixes;
    size_t votes;
};

/* The best candidate, and another with as many votes if there is one. */
struct election {
    struct candidate best;
    struct candidate rival;
};

static bool are_equal(struct wf_prefixes a, struct wf_prefixes b)
{
    return wf_str_equal(a.of[0], b.of[0]) && wf_str_equal(a.of[1], b.of[1]);
}

static void consider(struct election *election, struct candidate candidate)
{
    struct candidate best = election->best;
    if (candidate.votes < best.votes ||
        (candidate.votes == best.votes && are_equal(candidate.prefixes, best.prefixes)))
        return;
    bool wins =
        candidate.votes > best.votes || rank_of(candidate.prefixes) < rank_of(best.prefixes);
    *election = wins ? (struct election){candidate, best} : (struct election){best, candidate};
}

/* Once some tensors have paired, a mere likeness of names is too little to go by. */
static bool is_plausible(const struct wf_matching *matching, struct wf_prefixes prefixes,
                         const struct wf_tensor *a, const struct wf_tensor *b)
{
    return matching->pairing.count == 0 || a->elements == b->elements ||
           wf_shapes_fit(a, b) != WF_FIT_NONE ||
           (is_wrapping(prefixes.of[0]) && is_wrapping(prefixes.of[1]));
}

static bool vote(struct wf_matching *matching, struct wf_map *by_prefix, struct wf_buffer *list,
                 struct wf_prefixes prefixes, unsigned s)
{
    struct candidate *candidate = wf_map_get(by_prefix, prefixes.of[s]);
    if (!candidate) {
        candidate = wf_arena_alloc(&matching->scratch, 1, sizeof *candidate);
        if (!candidate || !wf_map_put(by_prefix, prefixes.of[s], candidate))
            return false;
        candidate->prefixes = prefixes;
        wf_buffer_add(list, &candidate, sizeof candidate);
    }
    candidate->votes++;
    return !list->failed;
}

/* Each name of side `s` votes for the prefixes without which the other has it, less `wrapping`. */
static bool hold_vote(struct wf_matching *matching, unsigned s, struct wf_str wrapping,
                      struct election *election)
{
    struct wf_map others = {0};
    struct wf_map by_prefix = {0};
    struct wf_buffer list = {0};
    struct wf_prefixes prefixes;
    prefixes.of[!s] = wrapping;
    bool ok = wf_index_leftovers(&matching->rest[!s], wrapping, &others);
    WF_EACH_LEFTOVER(item, &matching->rest[s]) {
        struct wf_str rest = item->key;
        for (int depth = 0; ok && depth < MAX_PREFIX_DEPTH && wf_str_contains(rest, "."); depth++) {
            wf_str_take_until(&rest, '.');
            prefixes.of[s] = (struct wf_str){item->key.data, item->key.bytes - rest.bytes};
            if (wrapping.bytes > 0 && !is_wrapping(prefixes.of[s]))
                break;
            const struct wf_leftover *other = wf_map_get(&others, rest);
            if (other && is_plausible(matching, prefixes, item->tensor, other->tensor))
                ok = vote(matching, &by_prefix, &list, prefixes, s);
        }
    }
    for (size_t i = 0; ok && i < list.bytes / sizeof(void *); i++)
        consider(election, *((struct candidate **)list.data)[i]);
    wf_buffer_free(&list);
    wf_map_free(&by_prefix);
    wf_map_free(&others);
    return ok;
}

/* Lists the first few prefixes of a side's names that are made of wrappers. */
static size_t find_wrappings(const struct wf_leftovers *rest, struct wf_str found[MAX_WRAPPINGS])
{
    size_t count = 0;
    WF_EACH_LEFTOVER(item, rest) {
        struct wf_str name = item->key;
        while (count < MAX_WRAPPINGS && take_wrapper(&name) < WF_COUNT(wrappers)) {
            found[count] = (struct wf_str){item->key.data, item->key.bytes - name.bytes};
            size_t first = 0;
            while (!wf_str_equal(found[first], found[count]))
                first++;
            count += first == count;
        }
    }
    return count;
}

static bool elect(struct wf_matching *matching, struct election *election)
{
    struct wf_str wrappings[MAX_WRAPPINGS];
    size_t count = find_wrappings(&matching->rest[1], wrappings);
    bool ok = hold_vote(matching, 0, wf_str_of(""), election) &&
              hold_vote(matching, 1, wf_str_of(""), election);
    for (size_t i = 0; ok && i < count; i++)
        ok = hold_vote(matching, 0, wrappings[i], election);
    return ok || wf_fail_memory(matching->error);
}

static bool pair_without(struct wf_matching *matching, struct wf_prefixes prefixes)
{
    struct wf_map by_key[2] = {{0}};
    bool ok = wf_index_leftovers(&matching->rest[0], prefixes.of[0], &by_key[0]) &&
              wf_index_leftovers(&matching->rest[1], prefixes.of[1], &by_key[1]);
    WF_EACH_LEFTOVER(item, &matching->rest[0]) {
        struct wf_str key = wf_str_from(item->key, wf_min(prefixes.of[0].bytes, item->key.bytes));
        struct wf_leftover *other =
            ok && wf_map_get(&by_key[0], key) == item ? wf_map_get(&by_key[1], key) : NULL;
        if (other)
            wf_add_pair(matching, 0, wf_take(matching, 0, item), wf_take(matching, 1, other));
    }
    wf_map_free(&by_key[0]);
    wf_map_free(&by_key[1]);
    return ok || wf_fail_memory(matching->error);
}

static void add_prefixes(struct wf_buffer *out, struct wf_prefixes prefixes)
{
    for (unsigned s = 0; s < 2; s++)
        if (prefixes.of[s].bytes > 0)
            wf_buffer_printf(out, "%s the prefix \"%.*s\" of %c",
                             s == 1 && prefixes.of[0].bytes > 0 ? " and" : "without",
                             (int)prefixes.of[s].bytes, prefixes.of[s].data, "AB"[s]);
}

/* `matches` is how many pairs the best candidate made. */
static void note_prefixes(struct wf_matching *matching, const struct election *election,
                          size_t matches, bool is_rival_passed_over)
{
    struct wf_buffer *notes = &matching->pairing.notes;
    if (matches == matching->pairing.count)
        wf_buffer_printf(notes, "Tensors are paired by their %snames, ",
                         matching->is_renamed ? "Hugging Face " : "");
    else
        wf_buffer_printf(notes, "%zu more %s paired ", matches, matches == 1 ? "is" : "are");
    add_prefixes(notes, election->best.prefixes);
    wf_buffer_add_text(notes, ".\n");
    if (!is_rival_passed_over)
        return;
    wf_buffer_add_text(notes, "As many would pair ");
    add_prefixes(notes, election->rival.prefixes);
    wf_buffer_printf(notes, ", which %s.\n",
                     rank_of(election->best.prefixes) < rank_of(election->rival.prefixes)
                         ? "is less conventional"
                         : "comes later");
}

/* Whether the rival wanted tensors of one side that the best took, for others than the best did. */
static bool is_contest(const struct election *election)
{
    const struct wf_str *best = election->best.prefixes.of;
    const struct wf_str *rival = election->rival.prefixes.of;
    return election->rival.votes == election->best.votes &&
           (wf_str_equal(best[0], rival[0]) || wf_str_equal(best[1], rival[1]));
}

static bool has_both_left(const struct wf_matching *matching)
{
    return matching->rest[0].left > 0 && matching->rest[1].left > 0;
}

bool wf_pair_by_prefixes(struct wf_matching *matching)
{
    while (has_both_left(matching) && matching->prefix_count < WF_MAX_PREFIXES) {
        struct election election = {0};
        size_t before = matching->pairing.count;
        if (!elect(matching, &election))
            return false;
        if (election.best.votes == 0)
            break;
        if (!pair_without(matching, election.best.prefixes))
            return false;
        matching->prefixes[matching->prefix_count++] = election.best.prefixes;
        size_t left = wf_min(matching->rest[0].left, matching->rest[1].left);
        note_prefixes(matching, &election, matching->pairing.count - before,
                      is_contest(&election) && left < election.rival.votes);
    }
    return true;
}

/* TensorFlow's names for the parameters of a norm, which early checkpoints kept. */
static bool respell_norm(struct wf_matching *matching, struct wf_leftover *item, bool *is_changed)
{
    static const char *const spellings[][2] = {{"gamma", "weight"}, {"beta", "bias"}};
    for (size_t i = 0; i < WF_COUNT(spellings); i++) {
        struct wf_str stem = item->key;
        if (!wf_str_strip_suffix(&stem, spellings[i][0]) ||
            (stem.bytes > 0 && !wf_str_ends_with(stem, ".")))
            continue;
        const char *key = wf_arena_printf(&matching->scratch, "%.*s%s", (int)stem.bytes, stem.data,
                                          spellings[i][1]);
        if (!key)
            return wf_fail_memory(matching->error);
        item->key = wf_str_of(key);
        *is_changed = true;
    }
    return true;
}

static bool pair_again(struct wf_matching *matching, const char *note)
{
    size_t before = matching->pairing.count;
    for (size_t i = 0; i < matching->prefix_count; i++)
        if (!pair_without(matching, matching->prefixes[i]))
            return false;
    if (!wf_pair_by_prefixes(matching))
        return false;
    if (matching->pairing.count > before)
        wf_buffer_add_text(&matching->pairing.notes, note);
    return true;
}

static void use_stored_names(struct wf_matching *matching, bool are_used)
{
    for (unsigned s = 0; s < 2; s++)
        WF_EACH_LEFTOVER(item, &matching->rest[s]) {
            item->key = wf_str_of(
                (are_used ? wf_tensor_as_stored(item->tensor) : item->tensor)->name.shown);
        }
}

bool wf_pair_by_spelling(struct wf_matching *matching)
{
    const struct wf_side *sides = matching->pairing.sides;
    bool is_changed = false;
    for (unsigned s = 0; s < 2; s++)
        WF_EACH_LEFTOVER(item, &matching->rest[s]) {
            if (!respell_norm(matching, item, &is_changed))
                return false;
        }
    if (is_changed && !pair_again(matching, "gamma and beta are paired with weight and bias.\n"))
        return false;

    /* A tool may have renamed the nodes of one graph, so that only the other tells the modules. */
    if (!matching->is_renamed || !sides[0].onnx || !sides[1].onnx)
        return true;
    use_stored_names(matching, true);
    bool ok = pair_without(matching, matching->prefixes[0]);
    use_stored_names(matching, false);
    return ok;
}
