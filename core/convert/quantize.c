#include "core/convert/quantize.h"

#include "core/base/regex.h"
#include "core/base/text.h"
#include "core/convert/imatrix.h"
#include "core/model/derived.h"
#include "core/ops/computed.h"
#include "core/ops/encoded.h"

#include <stdlib.h>

bool wf_type_override_parse(struct wf_type_override *override, const char *text,
                            struct wf_arena *arena, struct wf_error *error)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return wf_fail(error, "expected PATTERN=TYPE, such as attn_v=Q6_K");
    size_t bytes = (size_t)(equals - text);
    char *pattern = wf_check_memory(wf_arena_copy(arena, text, bytes), error);
    if (!pattern)
        return false;
    for (size_t i = 0; i < bytes; i++) /* as llama-quantize does */
        pattern[i] = wf_to_lower(pattern[i]);
    *override = (struct wf_type_override){{pattern, bytes},
                                          wf_mix_find_dtype(wf_str_of(equals + 1), error)};
    struct wf_regex *regex = override->dtype ? wf_regex_new(override->pattern, error) : NULL;
    wf_regex_free(regex);
    return regex != NULL;
}

bool wf_quantize_check(const struct wf_model *gguf, struct wf_error *error)
{
    for (uint32_t i = 0; i < gguf->tensor_count; i++) {
        const struct wf_tensor *tensor = gguf->tensors[i];
        if (wf_tensor_lacks_data(tensor) || tensor->big_endian)
            return wf_fail(error, "tensor %s is %s", tensor->name.shown,
                           tensor->big_endian ? "big-endian" : "cut off");
        if (!tensor->has_f32 && wf_mix_applies_to(tensor))
            return wf_fail(error, "tensor %s is %s, and has no f32", tensor->name.shown,
                           tensor->dtype_name);
    }
    return !gguf->big_endian || wf_fail(error, "the model is big-endian");
}

struct quantization {
    struct wf_model *model;
    struct wf_gguf_recipe recipe;
    struct wf_mixer mixer;
    /* By `sequence` in the base: the user's choice of dtype, and the tensor that is written. */
    struct plan {
        const struct wf_dtype *wanted;
        const struct wf_tensor *result;
    } * plans;
    struct wf_error *error;
    bool uses_imatrix;
};

/* The first pattern that is found in a name counts. */
static bool match_overrides(const struct quantization *quantization)
{
    const struct wf_model *base = quantization->model->base;
    bool ok = true;
    for (size_t i = 0; ok && i < quantization->recipe.override_count; i++) {
        const struct wf_type_override *override = &quantization->recipe.overrides[i];
        struct wf_regex *regex = wf_regex_new(override->pattern, quantization->error);
        uint64_t budget = WF_REGEX_BUDGET * (1 + base->tensor_count / 10000);
        ok = regex != NULL;
        for (uint32_t j = 0; ok && j < base->tensor_count; j++) {
            const struct wf_tensor *tensor = base->tensors[j];
            struct plan *plan = &quantization->plans[tensor->sequence];
            bool is_found = false;
            ok = plan->wanted ||
                 wf_regex_search(regex, tensor->name.unique, &budget, &is_found,
                                 quantization->error) ||
                 wf_fail_in(quantization->error, "--tensor-type %s", override->pattern.data);
            plan->wanted = is_found ? override->dtype : plan->wanted;
        }
        wf_regex_free(regex);
    }
    return ok;
}

static const struct wf_tensor *encode(struct quantization *quantization,
                                      const struct wf_tensor *tensor)
{
    struct wf_model *model = quantization->model;
    struct wf_error *error = quantization->error;
    const struct wf_dtype *dtype = tensor->dtype;
    if (!tensor->part_of && wf_mix_applies_to(tensor))
        dtype = wf_mixer_choose(&quantization->mixer, tensor,
                                quantization->plans[tensor->sequence].wanted);
    const struct wf_tensor *importance = NULL;
    const struct wf_model *imatrix = quantization->recipe.imatrix;
    if (imatrix && !wf_imatrix_find(model, imatrix, tensor, &importance, error))
        return NULL;
    quantization->uses_imatrix |= importance != NULL;
    if (dtype == tensor->dtype)
        return tensor;
    if (dtype->number == WF_NUMBER_FLOAT && dtype->block_bytes == sizeof(float))
        return wf_map_values(model, tensor, WF_IDENTITY, error);
    return wf_encoded_new(model, tensor, dtype, importance, error);
}

/* A weight that is encoded anew holds its scale, so that piece is left out. */
static bool list_tensors(struct quantization *quantization, const struct wf_tensor **sorted)
{
    const struct wf_model *base = quantization->model->base;
    struct plan *plans = quantization->plans;
    for (uint32_t i = 0; i < base->tensor_count; i++)
        sorted[i] = base->tensors[i];
    qsort(sorted, base->tensor_count, sizeof *sorted, wf_mix_compare);
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        plans[sorted[i]->sequence].result = encode(quantization, sorted[i]);
        if (!plans[sorted[i]->sequence].result)
            return false;
    }
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        const struct wf_tensor *tensor = sorted[i];
        bool is_spent =
            tensor->part_of && plans[tensor->part_of->sequence].result != tensor->part_of;
        if (!is_spent && !wf_model_list_as(quantization->model, plans[tensor->sequence].result,
                                           tensor->name.unique, tensor, quantization->error))
            return false;
    }
    return true;
}

static bool put_key(struct wf_model *model, const char *name, struct wf_value value,
                    struct wf_error *error)
{
    wf_model_remove_keys(model, name);
    return wf_model_add_key(model, wf_str_of(name), value, error);
}

static struct wf_value u32(uint64_t number)
{
    return (struct wf_value){WF_U32, .natural = (uint32_t)number};
}

/* llama-quantize records the imatrix's whole path. Its last part tells as much, and leaks less. */
static bool describe_imatrix(struct wf_model *model, const struct wf_model *imatrix,
                             struct wf_error *error)
{
    uint32_t entries;
    uint64_t chunks = 0;
    const char *path = imatrix->sources[0]->path;
    struct wf_value file = {WF_STRING, .string = wf_str_of(strrchr(path, '/') + 1)};
    const struct wf_value *stated_chunks = wf_model_value(imatrix, "imatrix.chunk_count");
    const struct wf_value *datasets = wf_model_value(imatrix, "imatrix.datasets");
    struct wf_value dataset = datasets ? *datasets : u32(0);
    struct wf_array list = dataset.type == WF_ARRAY ? dataset.array : (struct wf_array){0};
    wf_array_take(&list, &dataset);
    wf_model_remove_keys(model, "quantize.imatrix.");
    return wf_model_add_input(model, imatrix, error) &&
           wf_imatrix_check(imatrix, &entries, error) &&
           put_key(model, "quantize.imatrix.file", file, error) &&
           (dataset.type != WF_STRING ||
            put_key(model, "quantize.imatrix.dataset", dataset, error)) &&
           put_key(model, "quantize.imatrix.entries_count", u32(entries), error) &&
           (!stated_chunks || !wf_value_as_natural(stated_chunks, &chunks) || chunks == 0 ||
            put_key(model, "quantize.imatrix.chunks_count", u32(chunks), error));
}

static bool describe(const struct quantization *quantization)
{
    struct wf_model *model = quantization->model;
    const struct wf_model *imatrix = quantization->recipe.imatrix;
    struct wf_error *error = quantization->error;
    if (imatrix && !quantization->uses_imatrix)
        return wf_fail(error, "%s is for another model: it names none of this one's tensors",
                       imatrix->sources[0]->path);
    model->version = 3;
    wf_model_remove_keys(model, "general.alignment");
    return put_key(model, "general.quantization_version", u32(WF_GGML_CURRENT_LAYOUT), error) &&
           put_key(model, "general.file_type", u32(quantization->mixer.mix->file_type), error) &&
           (!imatrix || describe_imatrix(model, imatrix, error));
}

/* A key to remove may have been only the checkpoint's. */
static bool edit_keys(const struct quantization *quantization)
{
    for (size_t i = 0; i < quantization->recipe.edit_count; i++)
        if (!wf_key_edit_apply(quantization->model, &quantization->recipe.edits[i],
                               quantization->error) &&
            quantization->error->code != ENOENT)
            return false;
    return true;
}

struct wf_model *wf_quantize(const struct wf_model *gguf, const struct wf_mix *mix,
                             const struct wf_gguf_recipe *recipe, struct wf_error *error)
{
    struct quantization quantization = {
        wf_model_derive(gguf, error),
        recipe ? *recipe : (struct wf_gguf_recipe){0},
        wf_mixer_of(gguf, mix, recipe && recipe->imatrix),
        calloc(gguf->tensor_count + 1, sizeof *quantization.plans),
        .error = error,
    };
    const struct wf_tensor **sorted = calloc(gguf->tensor_count + 1, sizeof *sorted);
    bool ok = quantization.model && ((sorted && quantization.plans) || wf_fail_memory(error)) &&
              wf_quantize_check(gguf, error) && match_overrides(&quantization) &&
              list_tensors(&quantization, sorted) && describe(&quantization) &&
              edit_keys(&quantization) && wf_model_finish(quantization.model, error);
    free(sorted);
    free(quantization.plans);
    if (ok)
        return quantization.model;
    wf_model_close(quantization.model);
    return NULL;
}
