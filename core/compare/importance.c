/*
 * An imatrix has a number for each column of a GGUF tensor. This repeats them for every row, and
 * sends the result through the renaming that the weight itself takes. So they end up beside their
 * values, also where Hugging Face's weight is transposed, split or reordered.
 */
#include "core/compare/importance.h"

#include "core/convert/family.h"
#include "core/convert/imatrix.h"
#include "core/convert/names.h"
#include "core/ops/computed.h"

static bool read_repeated(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t first, size_t count, float *out, struct wf_error *error)
{
    uint64_t columns = tensor->shape[tensor->rank - 1];
    uint64_t matrix = columns * tensor->shape[tensor->rank - 2];
    for (size_t done = 0, taken; done < count; done += taken) {
        uint64_t at = first + done;
        taken = (size_t)wf_min(count - done, columns - at % columns);
        if (done >= columns && at % matrix >= columns)
            memcpy(out + done, out + done - columns, taken * sizeof *out);
        else if (!wf_input_read_f32(decoder, tensor->inputs[0],
                                    at / matrix * columns + at % columns, taken, out + done, error))
            return false;
    }
    return true;
}

/* Lists the importances of a weight that has its name in GGUF, if the imatrix has them. */
static bool list_weight(struct wf_model *model, const struct wf_tensor *weight,
                        struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_repeated};
    const struct wf_tensor *columns;
    if (!wf_imatrix_find(model, model->base, weight, &columns, error))
        return false;
    struct wf_tensor *all =
        columns ? wf_computed_new(model, weight, &op, NULL, 0, &columns, 1, error) : NULL;
    return !columns || (all && wf_model_list_tensor(model, all, error));
}

static const struct wf_model *model_at(const struct wf_diff *diff, size_t index)
{
    return index == 0 ? diff->a.model : diff->comparisons[index - 1].b.model;
}

/* Takes the shapes from the first model that has any of the imatrix's names, and returns that. */
static bool list_from_gguf(struct wf_model *model, const struct wf_diff *diff,
                           const struct wf_model **like, struct wf_error *error)
{
    for (size_t i = 0; i <= diff->count && model->tensor_count == 0; i++) {
        *like = wf_model_before_renaming(model_at(diff, i));
        for (uint32_t j = 0; j < (*like)->tensor_count; j++)
            if (!list_weight(model, (*like)->tensors[j], error))
                return false;
    }
    return true;
}

static struct wf_str architecture_of(const struct wf_model *checkpoint)
{
    const struct wf_family *family;
    for (size_t i = 0; checkpoint->config && (family = wf_family_at(i)); i++)
        if (wf_str_is(checkpoint->architecture, family->model_type))
            return wf_str_of(family->architecture);
    return wf_str_of("");
}

/* With no GGUF at hand, the shapes are those that the tensors of a checkpoint would have in one. */
static bool list_from_checkpoint(struct wf_model *model, const struct wf_model *checkpoint,
                                 struct wf_error *error)
{
    model->architecture = architecture_of(checkpoint);
    for (uint32_t i = 0; model->architecture.bytes > 0 && i < model->base->tensor_count; i++) {
        struct wf_str name = model->base->tensors[i]->name.unique;
        if (!wf_str_strip_suffix(&name, ".in_sum2"))
            continue;
        const struct wf_tensor *made =
            wf_names_gguf_tensor(model, checkpoint, model->architecture, name, error);
        if (!made && error->code != ENOMEM)
            continue;
        struct wf_tensor *weight =
            made ? wf_model_new_tensor(model, name, made->shape, made->rank, error) : NULL;
        if (!weight ||
            !(weight->name.shown = wf_model_printf(model, error, "%s", WF_ESCAPED(name))) ||
            !list_weight(model, weight, error))
            return false;
    }
    return true;
}

bool wf_importances_open(struct wf_importances *importances, const struct wf_diff *diff,
                         struct wf_error *error)
{
    const struct wf_model *like = diff->a.model;
    struct wf_model *model = importances->stored = wf_model_derive(diff->imatrix, error);
    if (!model || !list_from_gguf(model, diff, &like, error))
        return false;
    model->architecture = like->architecture;
    for (size_t i = 0; i <= diff->count && model->tensor_count == 0; i++) {
        like = i == 0 ? diff->comparisons[0].pairing.sides[0].model
                      : diff->comparisons[i - 1].pairing.sides[1].model;
        if (!list_from_checkpoint(model, like, error))
            return false;
    }
    if (!wf_model_add_sources(model, like, error) || !wf_model_finish(model, error))
        return false;
    model->naming = WF_NAMING_GGUF;
    return (importances->renamed = wf_names_hf_like(model, like, error)) != NULL;
}

static const struct wf_tensor *find(const struct wf_model *model, const struct wf_tensor *weight)
{
    uint32_t index;
    return model && wf_model_find_tensor(model, weight->name.shown, &index) &&
                   wf_shapes_fit(model->tensors[index], weight) == WF_FIT_WHOLE
               ? model->tensors[index]
               : NULL;
}

const struct wf_tensor *wf_importances_find(const struct wf_importances *importances,
                                            struct wf_pair pair)
{
    const struct wf_tensor *found = NULL;
    for (unsigned i = 0; i < 4 && !found; i++)
        found =
            find(i < 2 ? importances->stored : importances->renamed, *wf_pair_side(&pair, i % 2));
    return found;
}

void wf_importances_close(struct wf_importances *importances)
{
    wf_model_close(importances->renamed);
    wf_model_close(importances->stored);
}
