#include "fs/commands/diff.h"

#include "core/combine/lora/lora.h"
#include "core/open/steps.h"
#include "fs/commands/command.h"
#include "fs/terminal/log.h"
#include "fs/terminal/output.h"
#include "fs/terminal/progress.h"

#include <stdlib.h>

/* These are the exit statuses of diff(1). */
enum {
    EXIT_SAME = 0,
    EXIT_DIFFERENT = 1,
    EXIT_TROUBLE = 2,
};

/* This many passes run at once, so that even small tensors keep every thread busy. */
#define WINDOW 128

struct run {
    const struct wf_options *options;
    struct wf_context *context;
    struct wf_model *models[2];
    struct wf_diff diff;
    struct wf_pass_group group;
    struct wf_pass *passes[WINDOW]; /* the pass of finding i is at i % WINDOW */
    const struct wf_pass *awaited;
    uint64_t done_elements;
    uint64_t total_elements;
    bool in_trouble;
    bool is_incomplete; /* tensor data of either model was skipped */
};

static bool wants_tsv(const struct run *run)
{
    return run->options->flags & WF_FLAG_TSV;
}

/* Replaces B, which is an adapter, by A with that adapter merged in. */
static bool merge_b_into_a(struct run *run, struct wf_error *error)
{
    struct wf_open_options options = run->options->open;
    if (wf_step_next(&options, WF_STEP_LORA, NULL))
        return wf_fail(error, "B is an adapter, so --lora has no model to be merged into");
    struct wf_step step = {WF_STEP_LORA, run->options->operands[1], 1};
    options.steps = (struct wf_buffer){(char *)&step, .bytes = sizeof step};
    run->diff.b_is_adapter = true;
    wf_model_close(run->models[1]);
    run->models[1] = wf_steps_apply(run->context, wf_model_retain(run->models[0]), &options, error);
    return run->models[1] != NULL;
}

/* The adapters of --lora are for B alone. */
static bool open_models(struct run *run, struct wf_error *error)
{
    const struct wf_open_options *options = &run->options->open;
    struct wf_open_options for_a = *options;
    for_a.steps.bytes = 0;
    struct wf_model **models = run->models;
    for (unsigned s = 0; s < 2; s++) {
        models[s] = wf_model_open(run->context, run->options->operands[s], options, error);
        if (!models[s])
            return false;
    }
    bool b_is_adapter = wf_lora_is_adapter(models[1]) && !wf_lora_is_adapter(models[0]);
    models[0] = wf_steps_apply(run->context, models[0], &for_a, error);
    if (!models[0])
        return false;
    if (b_is_adapter)
        return merge_b_into_a(run, error);
    models[1] = wf_steps_apply(run->context, models[1], options, error);
    return models[1] != NULL;
}

static enum wf_verdict verdict_of_headers(struct wf_pair pair)
{
    if (!pair.a || !pair.b)
        return pair.a ? WF_ONLY_A : WF_ONLY_B;
    return wf_pair_fit(pair) == WF_FIT_WHOLE ? WF_UNREAD : WF_OTHER_SHAPE;
}

static bool pair_tensors(struct run *run, struct wf_error *error)
{
    struct wf_diff *diff = &run->diff;
    bool as_stored = run->options->open.names == WF_NAMES_STORED || diff->b_is_adapter;
    if (!wf_pairing_find(&diff->pairing, run->models[0], run->models[1], as_stored, error))
        return false;
    for (unsigned s = diff->b_is_adapter; s < 2; s++) { /* A merged B repeats A's warnings. */
        const struct wf_model *model = diff->pairing.sides[s].model;
        wf_log_warnings((struct wf_str){model->warnings.lines.data, model->warnings.lines.bytes});
        run->is_incomplete |= model->warnings.is_incomplete;
    }
    diff->findings = calloc(diff->pairing.count + 1, sizeof *diff->findings);
    if (!diff->findings)
        return wf_fail_memory(error);
    for (; diff->count < diff->pairing.count; diff->count++) {
        struct wf_pair pair = diff->pairing.pairs[diff->count];
        diff->findings[diff->count] = (struct wf_finding){.pair = pair,
                                                          .name = wf_pair_either(pair)->name.shown,
                                                          .verdict = verdict_of_headers(pair)};
    }
    return true;
}

static bool is_unreadable(const struct wf_tensor *tensor)
{
    return tensor && tensor->unreadable;
}

static bool needs_pass(const struct run *run, const struct wf_finding *finding)
{
    struct wf_pair pair = finding->pair;
    if (is_unreadable(pair.a) || is_unreadable(pair.b))
        return false;
    /* For different shapes, the report compares the rows that both have; --tsv does not. */
    if (finding->verdict == WF_OTHER_SHAPE)
        return !wants_tsv(run) && wf_pair_fit(pair) == WF_FIT_ROWS &&
               wf_comparison_is_numeric(pair.a, pair.b) && pair.a->elements && pair.b->elements;
    return finding->verdict == WF_UNREAD;
}

static void judge(struct run *run, struct wf_finding *finding, struct wf_distance distance)
{
    finding->has_figures = wf_comparison_is_numeric(finding->pair.a, finding->pair.b);
    finding->distance = distance;
    finding->figures = wf_distance_figures(&distance);
    if (finding->verdict == WF_OTHER_SHAPE)
        return;
    double tolerance = run->options->tolerance;
    bool equal = distance.max_abs == 0;
    bool close = tolerance > 0 && finding->figures.rel_l2 <= tolerance;
    bool same = (equal || close) && !wf_distance_is_unmeasured(&distance);
    finding->verdict = same ? WF_SAME : WF_CHANGED;
    run->diff.tolerated += same && !equal;
}

static bool start_pair(struct run *run, size_t index, struct wf_error *error)
{
    const struct wf_finding *finding = &run->diff.findings[index];
    if (!needs_pass(run, finding))
        return true;
    run->passes[index % WINDOW] = wf_comparison_pass(finding->pair.a, finding->pair.b);
    return wf_pass_start(&run->group, run->passes[index % WINDOW], error);
}

/* This poses as a cancel callback, because a wait calls that regularly. It never cancels. */
static bool note_progress(void *context)
{
    const struct run *run = context;
    double current = wf_pass_progress(run->awaited) * (double)run->awaited->plan.tensor->elements;
    wf_progress_set(((double)run->done_elements + current) /
                    (double)wf_max(run->total_elements, 1));
    return false;
}

static bool finish_pair(struct run *run, struct wf_finding *finding, struct wf_pass *pass,
                        struct wf_error *error)
{
    struct wf_pair pair = finding->pair;
    if (is_unreadable(pair.a) || is_unreadable(pair.b))
        return wf_tensor_check(is_unreadable(pair.a) ? pair.a : pair.b, error);
    if (!pass)
        return true;
    run->awaited = pass;
    bool ok = wf_pass_wait(pass, &(struct wf_cancel){note_progress, run}, error);
    run->done_elements += pass->plan.tensor->elements;
    if (!ok)
        return false;
    judge(run, finding, wf_comparison_result(pass));
    return true;
}

/* A tensor that cannot be read is logged, and the others are still compared. */
static bool compare_tensors(struct run *run, struct wf_error *error)
{
    struct wf_diff *diff = &run->diff;
    for (size_t i = 0; i < diff->count; i++)
        if (needs_pass(run, &diff->findings[i]))
            run->total_elements += diff->findings[i].pair.a->elements;

    for (size_t i = 0, started = 0; i < diff->count; i++) {
        for (; started < wf_min(i + WINDOW, diff->count); started++)
            if (!start_pair(run, started, error))
                return false;
        if (!finish_pair(run, &diff->findings[i], run->passes[i % WINDOW], error)) {
            if (error->code == ESTALE)
                return false;
            wf_log_error(error);
            run->in_trouble = true;
        }
        wf_pass_free(run->passes[i % WINDOW]);
        run->passes[i % WINDOW] = NULL;
        diff->verdicts[diff->findings[i].verdict]++;
    }
    return true;
}

static bool compare(struct run *run, struct wf_error *error)
{
    run->group.pool = run->context->pool;
    wf_progress_begin(&run->context->remote.traffic, "comparing", true);
    bool ok = compare_tensors(run, error);
    wf_progress_end();
    for (size_t i = 0; i < WINDOW; i++)
        wf_pass_free(run->passes[i]);
    wf_pass_group_wait(&run->group);
    return ok && (wants_tsv(run) ||
                  wf_key_changes_find(&run->diff.keys, run->models[0], run->models[1], error));
}

static bool print(struct run *run)
{
    if (!wants_tsv(run)) {
        wf_output_escape_bidi();
        return wf_diff_print_report(&run->diff, run->options->flags & WF_FLAG_ALL);
    }
    if (wf_diff_has_no_match(&run->diff))
        wf_log("no tensor names match between the two models");
    return wf_diff_print_table(&run->diff);
}

static int conclude(const struct run *run)
{
    const struct wf_diff *diff = &run->diff;
    if (run->in_trouble)
        return EXIT_TROUBLE;
    bool keys_differ = diff->keys.count > 0 && !(run->options->flags & WF_FLAG_TOLERANCE);
    if (keys_differ || diff->verdicts[WF_SAME] < diff->count)
        return EXIT_DIFFERENT;
    if (!run->is_incomplete)
        return EXIT_SAME;
    wf_log("no difference was found, but tensor data was skipped, so the models may differ");
    return EXIT_TROUBLE;
}

int wf_command_diff(const struct wf_options *options)
{
    struct wf_error error;
    struct run run = {options, .context = wf_context_new(&options->context, &error)};
    if (!run.context) {
        wf_log_error(&error);
        return EXIT_TROUBLE;
    }
    wf_progress_begin(&run.context->remote.traffic, "opening", false);
    bool ok = open_models(&run, &error);
    wf_progress_end();
    ok = (ok && pair_tensors(&run, &error) && compare(&run, &error)) || wf_log_error(&error);
    int status = ok && print(&run) ? conclude(&run) : EXIT_TROUBLE;
    free(run.diff.keys.pairs);
    free(run.diff.findings);
    wf_pairing_free(&run.diff.pairing);
    wf_model_close(run.models[1]);
    wf_model_close(run.models[0]);
    wf_context_free(run.context);
    return status;
}
