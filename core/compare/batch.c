#include "core/compare/batch.h"

#define WINDOW 128

struct run {
    const struct wf_diff_request *request;
    const struct wf_batch *batch;
    struct wf_pass_group group;
    struct wf_pass *passes[WINDOW]; /* that of index i is at i % WINDOW */
    size_t started;
    const struct wf_pass *awaited; /* or NULL */
    uint64_t done_elements;
};

static double elements_of(const struct wf_pass *pass)
{
    return pass->plan.tensor ? (double)pass->plan.tensor->elements : 0;
}

/* A wait calls this regularly, so it also reports the progress. */
static bool is_cancelled(void *context)
{
    const struct run *run = context;
    const struct wf_diff_request *request = run->request;
    if (request->progress && run->batch->elements > 0) {
        double current =
            run->awaited ? wf_pass_progress(run->awaited) * elements_of(run->awaited) : 0;
        request->progress(request->progress_context,
                          ((double)run->done_elements + current) / (double)run->batch->elements);
    }
    return request->cancel && request->cancel->is_requested(request->cancel->context);
}

static bool finish(struct run *run, size_t index, struct wf_error *error)
{
    const struct wf_batch *batch = run->batch;
    const struct wf_cancel cancel = {is_cancelled, run};
    struct wf_pass *pass = run->passes[index % WINDOW];
    run->awaited = pass;
    bool ok = wf_pass_wait(pass, &cancel, error);
    run->awaited = NULL;
    run->done_elements += (uint64_t)elements_of(pass);
    if (ok)
        batch->conclude(batch->context, index, pass);
    else if (error->code == ESTALE || error->code == EINTR || error->code == ENOMEM)
        return false;
    else
        batch->fail(batch->context, index, error);
    wf_pass_free(pass);
    run->passes[index % WINDOW] = NULL;

    /* Small passes end before their waits begin, and then no wait asks. */
    return index % WINDOW != 0 || wf_cancel_check(&cancel, error);
}

bool wf_batch_run(const struct wf_diff *diff, const struct wf_batch *batch, struct wf_error *error)
{
    struct run run = {diff->request, batch, .group.pool = diff->context->pool};
    bool ok = true;
    for (size_t i = 0; ok && i < batch->count; i++) {
        for (; ok && run.started < wf_min(i + WINDOW, batch->count); run.started++) {
            struct wf_pass *pass = batch->plan(batch->context, run.started);
            run.passes[run.started % WINDOW] = pass;
            ok = wf_pass_start(&run.group, pass, error);
        }
        ok = ok && finish(&run, i, error);
    }
    for (size_t i = 0; i < WINDOW; i++)
        wf_pass_free(run.passes[i]);
    wf_pass_group_wait(&run.group);
    return ok;
}
