#include "core/analysis/results.h"

#include <stdlib.h>

/* The work on one tensor. A job is *busy* while it has readers, and *spare* otherwise. */
struct wf_result_job {
    uint32_t item;
    unsigned readers;
    struct wf_pass *pass; /* freed once the result is made and no reader is left */
    bool concluded;
    struct wf_buffer result;
    LIST_ENTRY(wf_result_job) in_bucket;
    TAILQ_ENTRY(wf_result_job) in_spare;
};

void wf_results_init(struct wf_results *results, const struct wf_model *model,
                     struct wf_pass_group *passes, const struct wf_analysis *analysis)
{
    *results = (struct wf_results){.model = model, .passes = passes, .analysis = analysis};
    pthread_mutex_init(&results->lock, NULL);
    pthread_cond_init(&results->released, NULL);
    TAILQ_INIT(&results->spare);
}

static void free_job(struct wf_result_job *job)
{
    LIST_REMOVE(job, in_bucket);
    wf_pass_free(job->pass);
    wf_buffer_free(&job->result);
    free(job);
}

static void leave_spare(struct wf_results *results, struct wf_result_job *job)
{
    TAILQ_REMOVE(&results->spare, job, in_spare);
    results->spare_count--;
}

static void trim_spare(struct wf_results *results, unsigned most)
{
    for (struct wf_result_job *job = TAILQ_FIRST(&results->spare), *next;
         results->spare_count > most; job = next) {
        next = TAILQ_NEXT(job, in_spare);
        leave_spare(results, job);
        free_job(job);
    }
}

static void enter_spare(struct wf_results *results, struct wf_result_job *job)
{
    trim_spare(results, results->analysis->most_spare - 1);
    TAILQ_INSERT_TAIL(&results->spare, job, in_spare);
    results->spare_count++;
}

void wf_results_destroy(struct wf_results *results)
{
    trim_spare(results, 0);
    free(results->remembered);
    pthread_cond_destroy(&results->released);
    pthread_mutex_destroy(&results->lock);
}

static struct wf_result_job *find_job(struct wf_results *results, uint32_t item)
{
    struct wf_result_job *job = LIST_FIRST(&results->buckets[item % WF_RESULT_BUCKETS]);
    while (job && job->item != item)
        job = LIST_NEXT(job, in_bucket);
    return job;
}

/* The caller makes the new job busy or spare. */
static struct wf_result_job *start_job(struct wf_results *results, uint32_t item,
                                       struct wf_error *error)
{
    struct wf_result_job *job = wf_alloc(sizeof *job, error);
    if (!job)
        return NULL;
    job->item = item;
    const void *earlier = results->earlier ? wf_results_recall(results->earlier, item) : NULL;
    job->pass = results->analysis->plan(results->model->tensors[item], earlier);
    LIST_INSERT_HEAD(&results->buckets[item % WF_RESULT_BUCKETS], job, in_bucket);
    if (wf_pass_start(results->passes, job->pass, error))
        return job;
    free_job(job);
    return NULL;
}

static bool is_remembered(const struct wf_results *results, uint32_t item)
{
    return results->remembered && results->is_remembered[item];
}

static bool remember(struct wf_results *results, const struct wf_result_job *job)
{
    if (!results->remembered) {
        size_t count = results->model->tensor_count;
        results->remembered = calloc(count, results->analysis->remembered_bytes + sizeof(bool));
        if (!results->remembered)
            return false;
        results->is_remembered =
            (bool *)(results->remembered + count * results->analysis->remembered_bytes);
    }
    memcpy(results->remembered + job->item * results->analysis->remembered_bytes, job->result.data,
           results->analysis->remembered_bytes);
    results->is_remembered[job->item] = true;
    return true;
}

static bool conclude(struct wf_results *results, struct wf_result_job *job, struct wf_error *error)
{
    if (job->concluded)
        return true;
    wf_buffer_free(&job->result);
    results->analysis->conclude(job->pass, &job->result);
    job->concluded =
        !job->result.failed && (results->analysis->remembered_bytes == 0 || remember(results, job));
    return job->concluded || wf_fail_memory(error);
}

static struct wf_result_job *acquire(struct wf_results *results, uint32_t item,
                                     const struct wf_cancel *cancel, struct wf_error *error)
{
    while (results->analysis->most_busy > 0 &&
           results->busy_count >= results->analysis->most_busy && !find_job(results, item))
        if (!wf_cancel_wait(cancel, &results->released, &results->lock, error))
            return NULL;

    struct wf_result_job *job = find_job(results, item);
    if (job && job->readers == 0)
        leave_spare(results, job);
    if (!job)
        job = start_job(results, item, error);
    if (job && job->readers++ == 0)
        results->busy_count++;
    return job;
}

static void release(struct wf_results *results, struct wf_result_job *job)
{
    if (--job->readers > 0)
        return;
    results->busy_count--;
    pthread_cond_broadcast(&results->released);

    if (job->concluded && results->analysis->remembered_bytes == 0) {
        wf_pass_free(job->pass);
        job->pass = NULL;
        enter_spare(results, job);
    } else {
        free_job(job);
    }
}

static bool read_job(struct wf_results *results, uint32_t item, uint64_t offset, size_t bytes,
                     void *out, const struct wf_cancel *cancel, struct wf_error *error)
{
    struct wf_result_job *job = acquire(results, item, cancel, error);
    if (!job)
        return false;
    bool ok = job->concluded;
    if (!ok) {
        pthread_mutex_unlock(&results->lock);
        ok = wf_pass_wait(job->pass, cancel, error);
        pthread_mutex_lock(&results->lock);
        ok = ok && conclude(results, job, error);
    }
    if (ok)
        memcpy(out, job->result.data + offset, bytes);
    release(results, job);
    return ok;
}

const void *wf_results_recall(const struct wf_results *results, uint32_t item)
{
    return results->remembered + item * results->analysis->remembered_bytes;
}

bool wf_results_read(struct wf_results *results, uint32_t item, uint64_t offset, size_t bytes,
                     void *out, const struct wf_cancel *cancel, struct wf_error *error)
{
    bool ok = true;
    pthread_mutex_lock(&results->lock);
    if (is_remembered(results, item))
        memcpy(out, (const char *)wf_results_recall(results, item) + offset, bytes);
    else
        ok = read_job(results, item, offset, bytes, out, cancel, error);
    pthread_mutex_unlock(&results->lock);
    return ok;
}

bool wf_results_prepare(struct wf_results *results, uint32_t item)
{
    pthread_mutex_lock(&results->lock);
    bool ready = is_remembered(results, item);
    struct wf_result_job *job = ready ? NULL : find_job(results, item);
    if (job) {
        ready = job->concluded || wf_pass_has_ended(job->pass);
    } else if (!ready) {
        struct wf_error ignored;
        job = start_job(results, item, &ignored);
        if (job)
            enter_spare(results, job);
    }
    pthread_mutex_unlock(&results->lock);
    return ready;
}

void wf_results_cancel_prepared(struct wf_results *results)
{
    pthread_mutex_lock(&results->lock);
    if (results->busy_count == 0)
        trim_spare(results, 0);
    pthread_mutex_unlock(&results->lock);
}
