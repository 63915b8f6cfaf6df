#include "core/compare/tensors.h"

#include "core/base/map.h"
#include "core/compare/batch.h"
#include "core/compare/importance.h"

/* Exporters fold a BatchNorm with the same formula, but not with the same last bits. */
#define FOLDING_TOLERANCE 1e-6

/* One finding to measure. Tasks that read the same values of A are chained, and share a pass. */
struct task {
    struct {
        const struct wf_tensor *a;
        const struct wf_tensor *importance;
    } values; /* without their views; the key of the chain */
    struct wf_comparison *comparison;
    struct wf_finding *finding;
    struct task *next;
    size_t chain_length; /* in the first of a chain */
};

struct work {
    struct wf_diff *diff;
    struct wf_importances importances;
    struct wf_buffer chains;  /* pointers to the first task of each */
    struct wf_buffer retries; /* the same, for tasks whose shared pass failed */
    struct wf_map by_values;
    struct wf_arena arena;
};

static void judge(const struct work *work, const struct task *task, struct wf_distance distance)
{
    struct wf_finding *finding = task->finding;
    finding->has_figures = wf_comparison_is_numeric(finding->pair.a, finding->pair.b);
    finding->distance = distance;
    if (finding->has_figures)
        finding->figures = wf_distance_figures(&distance);
    if (finding->status == WF_OTHER_SHAPE)
        return;
    double tolerance = wf_is_integer_pair(finding->pair) ? 0 : work->diff->request->tolerance;
    tolerance = fmax(tolerance, finding->pair.is_folded ? FOLDING_TOLERANCE : 0);
    bool is_equal = distance.max_abs == 0;
    bool is_close = tolerance > 0 && finding->figures.rel_l2 <= tolerance;
    bool is_same = (is_equal || is_close) && !wf_distance_is_unmeasured(&distance);
    finding->status = !is_same ? WF_CHANGED : finding->pair.is_by_content ? WF_RENAMED : WF_SAME;
    task->comparison->tolerated += is_same && !is_equal;
}

static struct task *chain_at(const struct work *work, size_t index)
{
    return ((struct task **)work->chains.data)[index];
}

static struct wf_pass *plan(void *context, size_t index)
{
    const struct task *first = chain_at(context, index);
    const struct wf_tensor *others[WF_MAX_COMPARED] = {first->finding->pair.b};
    size_t count = 1;
    for (const struct task *task = first->next; task; task = task->next)
        others[count++] = task->finding->pair.b;
    return wf_comparison_pass(first->finding->pair.a, others, count, first->values.importance);
}

static void conclude(void *context, size_t index, const struct wf_pass *pass)
{
    size_t place = 0;
    for (const struct task *task = chain_at(context, index); task; task = task->next)
        judge(context, task, wf_comparison_result(pass, place++));
}

static void note_failure(struct wf_comparison *comparison, const struct wf_error *why)
{
    wf_buffer_printf(&comparison->failures, "%s\n", why->text);
}

/* A shared pass does not tell which B is at fault, so each is tried again alone. */
static void fail(void *context, size_t index, const struct wf_error *why)
{
    struct work *work = context;
    struct task *task = chain_at(work, index);
    if (!task->next) {
        note_failure(task->comparison, why);
        return;
    }
    for (struct task *next; task; task = next) {
        next = task->next;
        task->next = NULL;
        wf_buffer_add(&work->retries, &task, sizeof task);
    }
}

/* A view under another name or shape has the values of its input. */
static const struct wf_tensor *without_views(const struct wf_tensor *tensor)
{
    while (tensor && !tensor->op && tensor->input_count == 1) {
        const struct wf_tensor *input = tensor->inputs[0];
        if (input->dtype != tensor->dtype || input->elements != tensor->elements ||
            input->big_endian != tensor->big_endian || !input->has_f32)
            break;
        tensor = input;
    }
    return tensor;
}

static bool add_task(struct work *work, struct wf_comparison *comparison,
                     struct wf_finding *finding)
{
    struct wf_pair pair = finding->pair;
    struct task *task = wf_arena_alloc(&work->arena, 1, sizeof *task);
    if (!task)
        return false;
    const struct wf_tensor *importance = wf_importances_find(&work->importances, pair);
    *task = (struct task){
        {without_views(pair.a), without_views(importance)}, comparison, finding, .chain_length = 1};

    struct wf_str key = {(const char *)&task->values, sizeof task->values};
    bool may_share = work->diff->count > 1 && wf_comparison_is_plain(pair.a, pair.b);
    struct task *first = may_share ? wf_map_get(&work->by_values, key) : NULL;
    if (first && first->chain_length < WF_MAX_COMPARED) {
        task->next = first->next;
        first->next = task;
        first->chain_length++;
        return true;
    }
    wf_buffer_add(&work->chains, &task, sizeof task);
    return !work->chains.failed && (!may_share || wf_map_put(&work->by_values, key, task));
}

static bool is_readable(struct wf_comparison *comparison, const struct wf_tensor *tensor)
{
    struct wf_error why;
    bool ok = !tensor || !tensor->unreadable || wf_tensor_check(tensor, &why);
    if (!ok)
        note_failure(comparison, &why);
    return ok;
}

static bool needs_pass(const struct work *work, const struct wf_finding *finding)
{
    struct wf_pair pair = finding->pair;
    if (finding->status != WF_OTHER_SHAPE)
        return finding->status == WF_UNREAD;
    return work->diff->request->measures_common_rows && wf_pair_fit(pair) == WF_FIT_ROWS &&
           wf_comparison_is_numeric(pair.a, pair.b) && pair.a->elements && pair.b->elements;
}

static bool add_tasks(struct work *work, struct wf_comparison *comparison, struct wf_error *error)
{
    const struct wf_finding *end = comparison->findings + comparison->count;
    for (struct wf_finding *finding = comparison->findings; finding < end; finding++)
        if (is_readable(comparison, finding->pair.a) && is_readable(comparison, finding->pair.b) &&
            needs_pass(work, finding) && !add_task(work, comparison, finding))
            return wf_fail_memory(error);
    return true;
}

static bool run_chains(struct work *work, bool reports_progress, struct wf_error *error)
{
    struct wf_batch batch = {work->chains.bytes / sizeof(void *), 0, work, plan, conclude, fail};
    for (size_t i = 0; reports_progress && i < batch.count; i++)
        batch.elements += chain_at(work, i)->finding->pair.a->elements;
    return (!work->chains.failed || wf_fail_memory(error)) &&
           wf_batch_run(work->diff, &batch, error);
}

bool wf_compare_tensors(struct wf_diff *diff, struct wf_error *error)
{
    struct work work = {.diff = diff};
    bool ok = !diff->imatrix || wf_importances_open(&work.importances, diff, error);
    for (size_t i = 0; ok && i < diff->count; i++)
        ok = add_tasks(&work, &diff->comparisons[i], error);
    wf_map_free(&work.by_values);
    if (ok && diff->imatrix && work.importances.stored->tensor_count == 0)
        ok = wf_fail(error,
                     "%s covers no tensor of these models; it needs a GGUF among them, or a "
                     "checkpoint with the config of a known family",
                     diff->imatrix->sources[0]->path);
    ok = ok && run_chains(&work, true, error);

    wf_buffer_free(&work.chains);
    work.chains = work.retries;
    work.retries = (struct wf_buffer){0};
    ok = ok && run_chains(&work, false, error);
    wf_buffer_free(&work.chains);
    wf_importances_close(&work.importances);
    wf_arena_free(&work.arena);
    return ok;
}
