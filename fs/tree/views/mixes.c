/*
 * views/gguf/: the model as a GGUF of each mix. See docs/reference/gguf.md.
 *
 * Whether the folder exists is found when views/ is first listed or its name is first looked up,
 * since for a checkpoint that takes the tokenizer. A mix is planned when its
 * size is first needed. Threads that race for either each make it, and one result is kept.
 */
#include "core/base/text.h"
#include "core/convert/quantize.h"
#include "core/convert/settings.h"
#include "fs/tree/gguf.h"
#include "fs/tree/kind.h"

#include <stdlib.h>

/* The model as a GGUF, or one mix of it. `model` is NULL if there can be none. */
struct plan {
    struct wf_model *model;
    struct wf_gguf_file file; /* of a mix */
    struct wf_error why_not;
};

struct state {
    struct plan *_Atomic source;
    struct plan *_Atomic mixes[WF_MIX_COUNT];
};

static void free_plan(struct plan *plan)
{
    if (!plan)
        return;
    wf_gguf_file_close(&plan->file);
    wf_model_close(plan->model);
    free(plan);
}

typedef bool planner(struct plan *plan, const struct wf_file *file);

/* Returns NULL if memory runs out or a read fails. Any other failure is kept in the plan. */
static struct plan *plan_once(struct plan *_Atomic *slot, planner *fill, const struct wf_file *file,
                              struct wf_error *error)
{
    struct plan *made = *slot ? NULL : calloc(1, sizeof *made);
    if (made && !fill(made, file)) {
        wf_model_close(made->model);
        made->model = NULL;
    }
    if (made && !made->model && wf_is_fatal(&made->why_not)) {
        *error = made->why_not;
        free_plan(made);
        return NULL;
    }
    if (made && !atomic_compare_exchange_strong(slot, &(struct plan *){NULL}, made))
        free_plan(made);
    return wf_check_memory(*slot, error);
}

static bool plan_source(struct plan *plan, const struct wf_file *file)
{
    if (file->model->warnings.why_partial)
        return wf_fail(&plan->why_not, "%s", file->model->warnings.why_partial);
    plan->model = wf_as_gguf(file->model, &plan->why_not);
    /* A side file that has changed stays so, and must not keep views/ from being listed. */
    for (const struct wf_side_file *side = file->model->side_files;
         side && !plan->model && plan->why_not.code == ESTALE; side = side->next)
        if (side->source && !wf_side_file_check(side->source, &plan->why_not))
            plan->why_not.code = EIO;
    return plan->model && wf_quantize_check(plan->model, &plan->why_not);
}

static struct plan *source_of(const struct wf_file *file, struct wf_error *error)
{
    return plan_once(&((struct state *)file->state)->source, plan_source, file, error);
}

static bool plan_mix(struct plan *plan, const struct wf_file *file)
{
    const struct plan *source = source_of(file, &plan->why_not);
    plan->model = source ? wf_quantize(source->model, wf_mix_at(file->item),
                                       file->model->gguf_recipe, &plan->why_not)
                         : NULL;
    return plan->model && wf_gguf_file_open(&plan->file, plan->model, file->common, &plan->why_not);
}

static struct wf_gguf_file *mix_of(const struct wf_file *file, struct wf_error *error)
{
    struct plan *plan =
        plan_once(&((struct state *)file->state)->mixes[file->item], plan_mix, file, error);
    if (plan && !plan->model)
        *error = plan->why_not;
    return plan && plan->model ? &plan->file : NULL;
}

static bool prepare(const struct wf_file *file, struct wf_error *error)
{
    return source_of(file, error) != NULL;
}

static bool prepare_waits(const struct wf_file *file)
{
    if (((struct state *)file->state)->source || wf_model_is_gguf(file->model))
        return false;
    for (const struct wf_side_file *side = file->model->side_files; side; side = side->next)
        if (wf_is_among(wf_str_of(side->name), WF_VOCABULARY_FILES " " WF_HF_MODULES))
            return true;
    return false;
}

static bool exists(const struct wf_file *file)
{
    struct wf_error ignored; /* Entering views/ will report it. */
    const struct plan *source = source_of(file, &ignored);
    return source && source->model;
}

static void explain(const struct wf_file *file, struct wf_buffer *out)
{
    struct wf_error error;
    const struct plan *source = source_of(file, &error);
    out->failed |= !source && error.code == ENOMEM;
    if (!source || !source->model)
        wf_buffer_printf(out, "views/gguf is absent: %s\n",
                         (source ? &source->why_not : &error)->text);
}

static const char *name_at(uint32_t index)
{
    return index < WF_MIX_COUNT ? wf_mix_at(index)->name : NULL;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    if (file->is_listed && !((struct state *)file->state)->mixes[file->item])
        return wf_fail_errno(error, EAGAIN, "its size is not known yet");
    struct wf_gguf_file *gguf = mix_of(file, error);
    return gguf && wf_gguf_file_size(gguf, file, bytes, error);
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    struct wf_gguf_file *gguf = mix_of(file, error);
    return gguf && wf_gguf_file_read(gguf, read, error);
}

static bool is_slow(const struct wf_file *file)
{
    (void)file;
    return true;
}

static void close_state(void *argument)
{
    struct state *state = argument;
    for (size_t i = 0; i < WF_MIX_COUNT; i++)
        free_plan(state->mixes[i]);
    free_plan(state->source);
}

static const struct wf_state shared_state = {sizeof(struct state), NULL, close_state};

static const struct wf_kind files = {
    .name = ".gguf",
    .each = WF_EACH_NAME,
    .name_at = name_at,
    .state = &shared_state,
    .cost = WF_COST_BULK,
    .is_slow = is_slow,
    .size = size,
    .read = read_range,
};

const struct wf_kind wf_kind_mixes = {
    .name = "gguf",
    .state = &shared_state,
    .exists = exists,
    .prepare = prepare,
    .prepare_waits = prepare_waits,
    .explain = explain,
    .children = (const struct wf_kind *const[]){&files, NULL},
};
