#include "core/convert/imatrix.h"

#include "core/base/text.h"
#include "core/ops/computed.h"

#include <inttypes.h>
#include <math.h>

static const struct wf_tensor *find(const struct wf_model *imatrix, struct wf_str weight,
                                    const char *suffix)
{
    char name[2 * WF_NAME_MAX_BYTES];
    uint32_t index;
    (void)wf_snprintf(name, sizeof name, "%.*s%s", (int)weight.bytes, weight.data, suffix);
    return wf_model_find_tensor(imatrix, name, &index) ? imatrix->tensors[index] : NULL;
}

bool wf_imatrix_check(const struct wf_model *imatrix, uint32_t *entries, struct wf_error *error)
{
    const char *path = imatrix->sources[0]->path;
    *entries = 0;
    for (uint32_t i = 0; i < imatrix->tensor_count; i++) {
        const struct wf_tensor *sums = imatrix->tensors[i];
        struct wf_str weight = wf_str_of(sums->name.shown);
        if (!wf_str_strip_suffix(&weight, ".in_sum2"))
            continue;
        const struct wf_tensor *counts = find(imatrix, weight, ".counts");
        if (!counts || !counts->has_f32 || !sums->has_f32 || counts->elements == 0 ||
            sums->elements % counts->elements != 0)
            return wf_fail(error, "%s: the imatrix has no counts that fit %s", path,
                           sums->name.shown);
        if (!wf_tensor_check(sums, error) || !wf_tensor_check(counts, error))
            return false;
        ++*entries;
    }
    return *entries > 0 ||
           wf_fail(error,
                   "%s: not an imatrix: it has no tensor NAME.in_sum2; llama-imatrix makes one",
                   path);
}

/* An expert that the text never reached has a count of 0, and then all its columns weigh alike. */
static bool read_importance(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                            uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct wf_tensor *sums = tensor->inputs[0];
    const struct wf_tensor *counts = tensor->inputs[1];
    bool is_legacy = counts->dtype->number == WF_NUMBER_SIGNED; /* there, 0 means "not divided" */
    uint64_t columns = sums->elements / counts->elements;
    if (!wf_input_read_f32(decoder, sums, first, count, out, error))
        return false;
    for (size_t i = 0; i < count;) {
        float divisor;
        uint64_t expert = (first + i) / columns;
        if (!wf_input_read_f32(decoder, counts, expert, 1, &divisor, error))
            return false;
        for (uint64_t end = wf_min(count, (expert + 1) * columns - first); i < end; i++) {
            out[i] = divisor > 0 ? out[i] / divisor : is_legacy ? out[i] : 1;
            if (!isfinite(out[i]) || out[i] < 0)
                return wf_fail(error, "%s: %s holds a value that is negative or not finite",
                               sums->source->path, sums->name.shown);
        }
    }
    return true;
}

bool wf_imatrix_find(struct wf_model *model, const struct wf_model *imatrix,
                     const struct wf_tensor *weight, const struct wf_tensor **importance,
                     struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_importance};
    struct wf_str name = wf_str_of(weight->name.shown);
    const struct wf_tensor *inputs[] = {find(imatrix, name, ".in_sum2"),
                                        find(imatrix, name, ".counts")};
    *importance = NULL;
    if (!inputs[0] || weight->rank < 2 || weight->elements == 0)
        return true;
    uint64_t wanted = weight->elements / weight->shape[weight->rank - 2];
    if (inputs[0]->elements != wanted)
        return wf_str_ends_with(name, "token_embd.weight") ||
               wf_fail(error,
                       "%s is for another model: it has %" PRIu64 " values for %s, not %" PRIu64,
                       imatrix->sources[0]->path, inputs[0]->elements, name.data, wanted);
    *importance = wf_computed_new(model, inputs[0], &op, NULL, 0, inputs, WF_COUNT(inputs), error);
    return *importance != NULL;
}
