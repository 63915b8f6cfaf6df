#include "fs/commands/diff.h"

#include "fs/command.h"
#include "fs/commands/diff_progress.h"
#include "fs/log.h"

#include <stdlib.h>

/* As diff(1) has them. */
enum {
    EXIT_SAME = 0,
    EXIT_DIFFERENT = 1,
    EXIT_TROUBLE = 2,
};

/* Passes that are under way at once, so that small tensors too keep every thread busy. */
#define WINDOW 128

struct run {
    struct wf_diff diff;
    double tolerance;
    struct wf_pool *pool;
    struct wf_pass *passes[WINDOW]; /* that of pair i is at i % WINDOW */
    struct wf_progress progress;
    bool in_trouble;
};

/* Which of two lists goes first, given their next names. A list that has ended gives NULL. */
static int order_of(const struct wf_name *a, const struct wf_name *b)
{
    if (!a || !b)
        return a ? -1 : 1;
    return wf_name_compare(a->shown, b->shown);
}

/* The usual case for a vocabulary, and much quicker to tell than the general one. */
static bool are_stored_alike(const struct wf_array *a, const struct wf_array *b)
{
    return a->type == b->type && a->count == b->count && a->length_bytes == b->length_bytes &&
           a->elements.big_endian == b->elements.big_endian &&
           wf_str_equal((struct wf_str){(const char *)a->elements.next, a->elements.left},
                        (struct wf_str){(const char *)b->elements.next, b->elements.left});
}

/* In one encoding, so that neither a GGUF's version nor its byte order counts. */
static bool compare_values(const struct wf_value *a, const struct wf_value *b, bool *equal,
                           struct wf_error *error)
{
    *equal = a->type == WF_ARRAY && b->type == WF_ARRAY && are_stored_alike(&a->array, &b->array);
    if (*equal)
        return true;
    struct wf_buffer both = {0};
    wf_value_encode(&both, a);
    size_t bytes = both.bytes;
    wf_value_encode(&both, b);
    bool ok = !both.failed;
    *equal = ok && a->type == b->type && both.bytes == 2 * bytes &&
             memcmp(both.data, both.data + bytes, bytes) == 0;
    wf_buffer_free(&both);
    return ok || wf_fail_memory(error);
}

static bool compare_keys(struct wf_diff *diff, const struct wf_model *a, const struct wf_model *b,
                         struct wf_error *error)
{
    diff->changed_keys =
        calloc(1 + (size_t)a->key_count + b->key_count, sizeof(struct wf_key_pair));
    if (!diff->changed_keys)
        return wf_fail_memory(error);
    for (uint32_t i = 0, j = 0; i < a->key_count || j < b->key_count;) {
        int order = order_of(i < a->key_count ? &a->keys[i]->name : NULL,
                             j < b->key_count ? &b->keys[j]->name : NULL);
        struct wf_key_pair pair = {order <= 0 ? a->keys[i++] : NULL,
                                   order >= 0 ? b->keys[j++] : NULL};
        bool equal = false;
        if (order == 0 && !compare_values(&pair.a->value, &pair.b->value, &equal, error))
            return false;
        if (!equal)
            diff->changed_keys[diff->changed_key_count++] = pair;
    }
    return true;
}

/* The first tensor from `*index` on that is not a piece of another. */
static const struct wf_tensor *peek_tensor(const struct wf_model *model, uint32_t *index)
{
    while (*index < model->tensor_count && model->tensors[*index]->part_of)
        ++*index;
    return *index < model->tensor_count ? model->tensors[*index] : NULL;
}

static enum wf_verdict verdict_of_headers(const struct wf_tensor *a, const struct wf_tensor *b)
{
    if (!a || !b)
        return a ? WF_ONLY_A : WF_ONLY_B;
    bool same_shape = a->rank == b->rank;
    for (uint32_t axis = 0; same_shape && axis < a->rank; axis++)
        same_shape = a->shape[axis] == b->shape[axis];
    return same_shape ? WF_UNREAD : WF_OTHER_SHAPE;
}

static bool pair_tensors(struct wf_diff *diff, const struct wf_model *a, const struct wf_model *b,
                         struct wf_error *error)
{
    diff->pairs = calloc(1 + (size_t)a->tensor_count + b->tensor_count, sizeof *diff->pairs);
    if (!diff->pairs)
        return wf_fail_memory(error);
    for (uint32_t i = 0, j = 0;;) {
        const struct wf_tensor *next_a = peek_tensor(a, &i);
        const struct wf_tensor *next_b = peek_tensor(b, &j);
        if (!next_a && !next_b)
            return true;
        int order = order_of(next_a ? &next_a->name : NULL, next_b ? &next_b->name : NULL);
        struct wf_tensor_pair *pair = &diff->pairs[diff->pair_count++];
        pair->a = order <= 0 ? a->tensors[i++] : NULL;
        pair->b = order >= 0 ? b->tensors[j++] : NULL;
        pair->verdict = verdict_of_headers(pair->a, pair->b);
    }
}

static bool is_cut(const struct wf_tensor *tensor)
{
    return tensor && tensor->unreadable;
}

static bool needs_pass(const struct wf_tensor_pair *pair)
{
    return pair->verdict == WF_UNREAD && !is_cut(pair->a) && !is_cut(pair->b);
}

static void judge(struct run *run, struct wf_tensor_pair *pair, const struct wf_distance *distance)
{
    pair->has_figures = wf_comparison_is_numeric(pair->a, pair->b);
    pair->unmeasured = distance->unmeasured;
    pair->figures = wf_distance_figures(distance);
    bool equal = distance->max_abs == 0;
    bool close = run->tolerance > 0 && pair->figures.rel_l2 <= run->tolerance;
    pair->verdict = (equal || close) && !distance->unmeasured ? WF_SAME : WF_CHANGED;
    run->diff.tolerated += pair->verdict == WF_SAME && !equal;
    wf_distance_add(&run->diff.total, distance);
}

static bool start_pair(struct run *run, size_t index, struct wf_error *error)
{
    const struct wf_tensor_pair *pair = &run->diff.pairs[index];
    if (!needs_pass(pair))
        return true;
    run->passes[index % WINDOW] = wf_comparison_pass(pair->a, pair->b);
    return wf_pass_start(run->pool, run->passes[index % WINDOW], error);
}

static bool finish_pair(struct run *run, struct wf_tensor_pair *pair, struct wf_pass *pass,
                        struct wf_error *error)
{
    if (is_cut(pair->a) || is_cut(pair->b))
        return wf_tensor_check(is_cut(pair->a) ? pair->a : pair->b, error);
    if (!pass)
        return true;
    if (!wf_progress_follow(&run->progress, pass, error))
        return false;
    struct wf_distance distance = wf_comparison_result(pass);
    judge(run, pair, &distance);
    return true;
}

/* A tensor that cannot be read is logged, and the others are still compared. */
static bool compare_tensors(struct run *run, struct wf_error *error)
{
    struct wf_diff *diff = &run->diff;
    for (size_t i = 0; i < diff->pair_count; i++)
        run->progress.total_elements +=
            needs_pass(&diff->pairs[i]) ? diff->pairs[i].a->elements : 0;

    for (size_t i = 0, started = 0; i < diff->pair_count; i++) {
        for (; started < wf_min(i + WINDOW, diff->pair_count); started++)
            if (!start_pair(run, started, error))
                return false;
        if (!finish_pair(run, &diff->pairs[i], run->passes[i % WINDOW], error)) {
            if (error->code == ESTALE)
                return false;
            wf_progress_erase(&run->progress);
            wf_log_error(error);
            run->in_trouble = true;
        }
        wf_pass_free(run->passes[i % WINDOW]);
        run->passes[i % WINDOW] = NULL;
        diff->verdicts[diff->pairs[i].verdict]++;
    }
    return true;
}

static bool compare(struct run *run, const struct wf_opened *a, const struct wf_opened *b,
                    bool with_keys)
{
    struct wf_error error;
    run->pool = wf_pool_new(&a->decoder, &error);
    bool ok = run->pool && (!with_keys || compare_keys(&run->diff, a->model, b->model, &error)) &&
              pair_tensors(&run->diff, a->model, b->model, &error) && compare_tensors(run, &error);
    wf_progress_erase(&run->progress);
    for (size_t i = 0; i < WINDOW; i++)
        wf_pass_free(run->passes[i]);
    wf_pool_free(run->pool);
    return ok || wf_log_error(&error);
}

static int compare_and_print(const struct wf_opened *a, const struct wf_opened *b,
                             const struct wf_options *options)
{
    bool as_table = options->flags & WF_FLAG_TSV;
    struct run run = {.tolerance = options->tolerance, .progress = wf_progress_begin()};
    struct wf_diff *diff = &run.diff;
    bool ok = compare(&run, a, b, !as_table) &&
              (as_table ? wf_diff_print_table(diff) : wf_diff_print_report(diff));
    if (ok && as_table && wf_diff_has_no_match(diff))
        wf_log("no tensor names match between the two models");
    free(diff->changed_keys);
    free(diff->pairs);

    if (!ok || run.in_trouble)
        return EXIT_TROUBLE;
    bool keys_differ = diff->changed_key_count > 0 && !(options->flags & WF_FLAG_TOLERANCE);
    return keys_differ || diff->verdicts[WF_SAME] < diff->pair_count ? EXIT_DIFFERENT : EXIT_SAME;
}

int wf_command_diff(const struct wf_options *options)
{
    struct wf_opened a = {0};
    struct wf_opened b = {0};
    int status = EXIT_TROUBLE;
    if (wf_opened_load(&a, options->operands[0], options) &&
        wf_opened_load(&b, options->operands[1], options))
        status = compare_and_print(&a, &b, options);
    wf_opened_close(&b);
    wf_opened_close(&a);
    return status;
}
