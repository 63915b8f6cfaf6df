#include "core/combine/lora/heads.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/combine/lora/keys.h"
#include "core/convert/edit_config.h"

#include <inttypes.h>

/* The modules that have an output for each label, and the others that transformers' heads have. */
#define CLASSIFIERS "classifier score classification_head cls_classifier class_labels_classifier"
#define HEAD_MODULES                                                                               \
    CLASSIFIERS " pre_classifier distillation_classifier qa_outputs pooler projector lm_head"

/* A class for another task has none of the tensors whose names start so. */
#define LANGUAGE_HEADS                                                                             \
    "lm_head. language_model.lm_head. embed_out. cls. predictions. vocab_ proj_out. "              \
    "output_projection. final_logits_bias decoder.weight decoder.bias discriminator_predictions."

static const struct {
    const char *task;
    const char *ending;
} tasks[] = {
    {"SEQ_CLS", "ForSequenceClassification"},
    {"TOKEN_CLS", "ForTokenClassification"},
    {"QUESTION_ANS", "ForQuestionAnswering"},
    {"CAUSAL_LM", "ForCausalLM"},
};

/* These classifiers have a further layer, which is random unless the base or the adapter has it. */
static const struct {
    const char *types;
    const char *tensor;
} inner_layers[] = {
    {"bert deberta deberta-v2 ernie", "pooler.dense.weight"},
    {"distilbert", "pre_classifier.weight"},
    {"wav2vec2 wav2vec2-bert hubert wavlm whisper data2vec-audio", "projector.weight"},
};

struct wf_str wf_class_of(const struct wf_model *model)
{
    struct wf_array classes = wf_array_of(wf_model_value(model, "config.architectures"));
    struct wf_value first;
    return wf_text_of(wf_array_take(&classes, &first) ? &first : NULL);
}

static bool has_step(struct wf_str name, const char *steps)
{
    while (name.bytes > 0)
        if (wf_is_among(wf_str_take_until(&name, '.'), steps))
            return true;
    return false;
}

bool wf_is_in_head(const char *name)
{
    return has_step(wf_str_of(name), HEAD_MODULES);
}

bool wf_is_in_classifier(const char *name)
{
    return has_step(wf_str_of(name), CLASSIFIERS " qa_outputs");
}

static bool is_language_head(const struct wf_tensor *tensor)
{
    for (struct wf_str starts = wf_str_of(LANGUAGE_HEADS); starts.bytes > 0;) {
        struct wf_str start = wf_str_take_until(&starts, ' ');
        struct wf_str name = tensor->name.unique;
        if (wf_str_equal((struct wf_str){name.data, (size_t)wf_min(name.bytes, start.bytes)},
                         start))
            return true;
    }
    return false;
}

bool wf_heads_is_outside(const struct wf_tensor *tensor)
{
    return is_language_head(tensor) || has_step(tensor->name.unique, CLASSIFIERS);
}

static bool is_for_labels(struct wf_str class_name)
{
    return wf_str_ends_with(class_name, "Classification") ||
           wf_str_ends_with(class_name, "Answering");
}

static struct wf_str task_of(const struct wf_adapter *adapter)
{
    return wf_text_of(wf_model_value(adapter->model, WF_ADAPTER_CONFIG "task_type"));
}

/* The first step of the adapter's name for a tensor, if the base's name for it lacks that step. */
static struct wf_str missing_prefix(const struct wf_draft *draft, const struct wf_fitted *fitted)
{
    struct wf_str name = wf_str_of(fitted->change->target);
    struct wf_str first = wf_str_take_until(&name, '.');
    struct wf_loose_name whole, rest;
    if (name.bytes == 0 || strlen(fitted->change->target) > WF_MAX_TARGET_BYTES ||
        !wf_str_equal(
            wf_loosen(&draft->targets.loosening, wf_str_of(fitted->change->target), &whole),
            wf_loosen(&draft->targets.loosening, name, &rest)))
        return wf_str_of("");
    for (uint32_t i = 0; i < draft->base->tensor_count; i++) {
        struct wf_str stored = draft->base->tensors[i]->name.unique;
        struct wf_str step = wf_str_take_until(&stored, '.');
        if (wf_str_equal(step, first) || wf_str_is(step, "language_model"))
            return wf_str_of("");
    }
    return first;
}

bool wf_heads_note(struct wf_heads *heads, const struct wf_fitting *fitting, struct wf_error *error)
{
    const struct wf_fitted *inner = NULL;
    bool has_head = false;
    for (const struct wf_fitted *each = fitting->changes; each < fitting->changes + fitting->count;
         each++) {
        struct wf_str name = wf_str_of(each->change->target);
        has_head |=
            each->is_new || (wf_change_whole(each->change) && wf_is_in_classifier(name.data));
        if (!inner && each->change->rank > 0 && !wf_is_in_head(name.data))
            inner = each;
    }
    if (!has_head && wf_is_among(task_of(fitting->adapter), "SEQ_CLS TOKEN_CLS QUESTION_ANS") &&
        wf_class_of(fitting->draft->base).bytes > 0 &&
        !is_for_labels(wf_class_of(fitting->draft->base)))
        return wf_draft_withhold(
            fitting->draft, error,
            "the adapter is for the task %s, and neither it nor the base has a head for that",
            WF_ESCAPED(task_of(fitting->adapter)));
    if (!has_head)
        return true;
    heads->adapter = fitting->adapter;
    struct wf_str prefix = inner ? missing_prefix(fitting->draft, inner) : wf_str_of("");
    if (prefix.bytes == 0 || !fitting->draft->model->config)
        return true;
    heads->prefix =
        wf_model_printf(fitting->draft->model, error, "%.*s.", (int)prefix.bytes, prefix.data);
    return heads->prefix != NULL;
}

/* PEFT has no task for images or sound, so people give SEQ_CLS for those too. */
static const char *ending_for(const struct wf_model *base, struct wf_str task)
{
    if (wf_str_is(task, "SEQ_CLS") && wf_model_value(base, "config.num_mel_bins"))
        return "ForAudioClassification";
    if (wf_str_is(task, "SEQ_CLS") && wf_model_value(base, "config.num_channels"))
        return "ForImageClassification";
    for (size_t i = 0; i < WF_COUNT(tasks); i++)
        if (wf_str_is(task, tasks[i].task))
            return tasks[i].ending;
    return NULL;
}

/* PEFT saves either the class or the task. It is left empty if neither tells. */
static bool find_class(const struct wf_adapter *adapter, struct wf_draft *draft,
                       struct wf_str *name, struct wf_error *error)
{
    const struct wf_json *mapping;
    if (!wf_object_of(wf_model_value(adapter->model, WF_ADAPTER_CONFIG "auto_mapping"),
                      &draft->targets.arena, &mapping, error))
        return false;
    *name = wf_json_string(wf_json_get(mapping, "base_model_class"));
    const char *ending = ending_for(draft->base, task_of(adapter));
    if (name->bytes > 0 || !ending)
        return true;
    struct wf_str stem = wf_class_of(draft->base);
    for (size_t i = 1; i + strlen("For") < stem.bytes; i++)
        if (memcmp(stem.data + i, "For", strlen("For")) == 0 && stem.data[i + 3] <= 'Z')
            stem.bytes = i;
    wf_str_strip_suffix(&stem, "Model");
    wf_str_strip_suffix(&stem, "LMHead");
    name->data = wf_model_printf(draft->model, error, "%.*s%s", (int)stem.bytes, stem.data, ending);
    name->bytes = name->data ? strlen(name->data) : 0;
    return name->data != NULL;
}

/* Frees the buffer. */
static bool set_member(struct wf_model *model, const char *name, struct wf_buffer *value,
                       struct wf_error *error)
{
    wf_buffer_add_char(value, '\0');
    bool ok =
        value->failed ? wf_fail_memory(error) : wf_config_set_top(model, name, value->data, error);
    wf_buffer_free(value);
    return ok;
}

static bool set_labels(struct wf_model *model, uint64_t count, struct wf_error *error)
{
    if (count > WF_MAX_KEYS / 4)
        return wf_fail(error, "its head has more labels than the limit of %u", WF_MAX_KEYS / 4);
    struct wf_buffer names = {0};
    struct wf_buffer ids = {0};
    for (uint64_t i = 0; i < count; i++) {
        const char *lead = i > 0 ? ", " : "{";
        wf_buffer_printf(&names, "%s\"%" PRIu64 "\": \"LABEL_%" PRIu64 "\"", lead, i, i);
        wf_buffer_printf(&ids, "%s\"LABEL_%" PRIu64 "\": %" PRIu64, lead, i, i);
    }
    wf_buffer_add_char(&names, '}');
    wf_buffer_add_char(&ids, '}');
    bool ok = set_member(model, "id2label", &names, error);
    return set_member(model, "label2id", &ids, error) && ok &&
           wf_config_set_top(model, "num_labels", NULL, error) &&
           wf_config_set_top(model, "_num_labels", NULL, error);
}

/* The names of the labels stay if their number does. DETR has a further output for no object. */
static bool follow_labels(struct wf_draft *draft, struct wf_error *error)
{
    uint64_t count = 0;
    const struct wf_tensor *tensor;
    for (size_t i = 0; (tensor = wf_draft_at(draft, i)); i++) {
        struct wf_str name = tensor->name.unique;
        const struct wf_tensor *like = wf_draft_like(draft, tensor);
        if (wf_draft_is_changed(draft, tensor) && like->rank > 1 && like->elements > 0 &&
            has_step(name, CLASSIFIERS) && !has_step(name, "dense"))
            count = like->shape[0] - has_step(name, "class_labels_classifier");
    }
    return count == 0 || count == wf_json_count(wf_json_get(draft->model->config, "id2label")) ||
           set_labels(draft->model, count, error);
}

static bool check_inner_layers(struct wf_draft *draft, struct wf_str name, struct wf_error *error)
{
    if (!wf_str_ends_with(name, "SequenceClassification") &&
        !wf_str_ends_with(name, "AudioClassification"))
        return true;
    for (size_t i = 0; i < WF_COUNT(inner_layers); i++)
        if (wf_is_among(draft->base->architecture, inner_layers[i].types) &&
            !wf_targets_get(&draft->targets, inner_layers[i].tensor))
            return wf_draft_withhold(draft, error,
                                     "neither the base nor the adapter has %s, which was random "
                                     "in training; it belongs in modules_to_save",
                                     inner_layers[i].tensor);
    return true;
}

/* A tensor that the adapter has added. With `is_unknown`, one that no head of transformers has. */
static const struct wf_tensor *find_new(const struct wf_draft *draft, bool is_unknown)
{
    const struct wf_tensor *tensor;
    for (size_t i = draft->base->tensor_count; (tensor = wf_draft_at(draft, i)); i++)
        if (wf_draft_is_changed(draft, tensor) &&
            (!is_unknown || !(wf_is_in_head(tensor->name.unique.data) || is_language_head(tensor))))
            break;
    return tensor;
}

static bool set_class(struct wf_draft *draft, struct wf_str name, struct wf_error *error)
{
    bool drops = is_for_labels(name) && draft->model->naming != WF_NAMING_ONNX;
    const struct wf_tensor *tensor;
    for (size_t i = 0; drops && (tensor = wf_draft_at(draft, i)); i++)
        if (is_language_head(tensor))
            wf_draft_drop(draft, tensor);
    if (wf_str_starts_with(name, "For")) /* the base names no class, so model_type chooses it */
        return true;
    struct wf_buffer list = {0};
    wf_buffer_add_char(&list, '[');
    wf_escape_json(&list, name);
    wf_buffer_add_char(&list, ']');
    return set_member(draft->model, "architectures", &list, error);
}

bool wf_heads_finish(const struct wf_heads *heads, struct wf_draft *draft, struct wf_error *error)
{
    struct wf_str name;
    if (!heads->adapter)
        return true;
    if (!find_class(heads->adapter, draft, &name, error))
        return false;
    const struct wf_tensor *added = find_new(draft, false);
    if (added && wf_model_is_gguf(draft->model) &&
        !wf_draft_withhold(draft, error,
                           "the adapter adds %s, for which the base's keys have no class",
                           added->name.shown))
        return false;
    bool is_other_class = name.bytes > 0 && !wf_str_equal(name, wf_class_of(draft->base));
    const struct wf_tensor *homeless = find_new(draft, name.bytes > 0);
    bool is_from_task = task_of(heads->adapter).bytes > 0;
    if (homeless && draft->model->config && (!is_other_class || is_from_task) &&
        !wf_draft_withhold(draft, error, "the adapter adds %s, and names no class that has it",
                           homeless->name.shown))
        return false;
    return (!is_other_class || set_class(draft, name, error)) && follow_labels(draft, error) &&
           check_inner_layers(draft, name, error);
}
