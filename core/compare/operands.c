#include "core/compare/operands.h"

#include "core/base/secrets.h"
#include "core/combine/lora/lora.h"
#include "core/open/gguf_steps.h"
#include "core/open/steps.h"

/* Every kind of step changes B, but for these. */
static bool changes_b(const struct wf_open_options *options, enum wf_step_kind kind)
{
    if (kind == WF_STEP_IMATRIX || kind == WF_STEP_TENSOR_TYPE)
        return wf_step_next(options, WF_STEP_QUANTIZE, NULL) != NULL;
    return kind != WF_STEP_ONLY && kind != WF_STEP_EXCLUDE;
}

/* The options with the steps that change B. Free those. `adapter` is NULL, or is merged in too. */
static struct wf_open_options options_for_b(const struct wf_open_options *options,
                                            const char *adapter)
{
    struct wf_open_options own = *options;
    const struct wf_step *steps = (const void *)options->steps.data;
    own.steps = (struct wf_buffer){0};
    for (size_t i = 0; i < options->steps.bytes / sizeof *steps; i++)
        if (changes_b(options, steps[i].kind))
            wf_buffer_add(&own.steps, &steps[i], sizeof *steps);
    if (adapter)
        wf_buffer_add(&own.steps,
                      &(struct wf_step){.kind = WF_STEP_LORA, .value = adapter, .weight = 1},
                      sizeof *steps);
    return own;
}

/* Takes over the reference to `stored`. */
static bool finish_operand(struct wf_diff *diff, struct wf_operand *operand, const char *path,
                           struct wf_model *stored, const struct wf_open_options *options,
                           struct wf_error *error)
{
    operand->model = wf_steps_apply(diff->context, stored, options, error);
    if (!operand->model)
        return false;
    char *name = wf_arena_printf(&diff->arena, "%s", path);
    if (name)
        wf_hide_secrets(name);
    operand->name = name;
    return (name && !options->steps.failed && wf_model_totals(operand->model, &operand->totals)) ||
           wf_fail_memory(error);
}

static struct wf_model *open_stored(const struct wf_diff *diff, const char *path,
                                    struct wf_error *error)
{
    struct wf_open_options options = *diff->request->options;
    options.with_settings = diff->request->strictness != WF_COUNT_TENSORS;
    return wf_model_open(diff->context, path, &options, error);
}

/* Without a path, B is A. */
static bool open_b(struct wf_diff *diff, struct wf_comparison *comparison, const char *path,
                   const struct wf_model *stored_a, struct wf_error *error)
{
    const struct wf_open_options *given = diff->request->options;
    struct wf_model *stored = path ? open_stored(diff, path, error) : wf_model_retain(stored_a);
    if (!stored)
        return false;
    comparison->b_is_adapter = wf_lora_is_adapter(stored) && !wf_lora_is_adapter(stored_a);
    if (comparison->b_is_adapter) {
        wf_model_close(stored);
        if (wf_step_next(given, WF_STEP_LORA, NULL))
            return wf_fail(error, "B is an adapter, so --lora has no model to be merged into");
        stored = wf_model_retain(stored_a);
    }
    struct wf_open_options options = options_for_b(given, comparison->b_is_adapter ? path : NULL);
    bool ok = finish_operand(diff, &comparison->b, path ? path : diff->request->a, stored, &options,
                             error);
    wf_buffer_free(&options.steps);
    return ok;
}

static bool check_request(const struct wf_diff_request *request, struct wf_error *error)
{
    const struct wf_step *steps = (const void *)request->options->steps.data;
    bool has_b = request->b_count > 0;
    for (size_t i = 0; i < request->options->steps.bytes / sizeof *steps; i++)
        has_b |= changes_b(request->options, steps[i].kind);
    return has_b ||
           wf_fail(error, "B is missing; it may be left out only with a flag that changes it, such "
                          "as --quantize");
}

bool wf_operands_open(struct wf_diff *diff, struct wf_error *error)
{
    const struct wf_diff_request *request = diff->request;
    size_t count = wf_max(request->b_count, 1);
    diff->comparisons = wf_arena_alloc(&diff->arena, count, sizeof *diff->comparisons);
    if (!wf_check_memory(diff->comparisons, error) || !check_request(request, error))
        return false;
    diff->count = count;

    struct wf_open_options for_a = *request->options;
    for_a.steps = (struct wf_buffer){0};
    struct wf_model *stored = open_stored(diff, request->a, error);
    bool ok = stored &&
              finish_operand(diff, &diff->a, request->a, wf_model_retain(stored), &for_a, error);
    for (size_t i = 0; ok && i < count; i++)
        ok = wf_cancel_check(request->cancel, error) &&
             open_b(diff, &diff->comparisons[i], request->b_count > 0 ? request->b[i] : NULL,
                    stored, error);
    wf_model_close(stored);

    const struct wf_step *step = wf_step_next(request->options, WF_STEP_IMATRIX, NULL);
    return ok && (!step || (diff->imatrix = wf_imatrix_open(diff->context, step->value, error)));
}
