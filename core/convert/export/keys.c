#include "core/convert/export/keys.h"

#include "core/base/text.h"
#include "core/convert/pooling.h"

#include <float.h>
#include <math.h>

/* By the last word of a key. Any other is a u32, or in a list an i32. */
#define FLOAT_WORDS "base bias epsilon factor fast kqv multiplier scale slow softcapping"
#define BOOL_WORDS "causal finetuned norm pattern residual rms truncate"

/* llama.cpp samples with these unless its user says otherwise. */
static const struct {
    const char *member;
    const char *key;
    enum wf_type type;
} sampling[] = {
    {"generation_config.top_k", "general.sampling.top_k", WF_I32},
    {"generation_config.top_p", "general.sampling.top_p", WF_F32},
    {"generation_config.min_p", "general.sampling.min_p", WF_F32},
    {"generation_config.temperature", "general.sampling.temp", WF_F32},
    {"generation_config.repetition_penalty", "general.sampling.penalty_repeat", WF_F32},
};

static enum wf_type type_of(const struct wf_key_writer *writer)
{
    struct wf_str word = writer->key;
    wf_str_strip_suffix(&word, "_swa");
    for (size_t i = word.bytes; i-- > 0;)
        if (word.data[i] == '.' || word.data[i] == '_') {
            word = wf_str_from(word, i + 1);
            break;
        }
    if (wf_is_among(word, BOOL_WORDS) || wf_str_is(writer->key, "attention.recurrent_layers"))
        return WF_BOOL;
    if (wf_is_among(word, "layout type"))
        return WF_STRING;
    return wf_is_among(word, FLOAT_WORDS) ? WF_F32 : writer->length.bytes > 0 ? WF_I32 : WF_U32;
}

/* Returns false if the result does not fit the type. */
static bool to_value(struct wf_result result, enum wf_type type, struct wf_value *value)
{
    double number = result.number;
    *value = (struct wf_value){.type = type};
    if (type == WF_STRING) {
        value->string = result.text;
        return result.type == WF_RESULT_STRING;
    }
    if (!wf_result_is_number(result) || fabs(number) > FLT_MAX)
        return false;
    if (type == WF_F32)
        value->f32 = (float)number;
    else if (type == WF_BOOL)
        value->natural = number != 0;
    else if (number >= 0 && number <= INT32_MAX && number == floor(number))
        value->natural = (uint64_t)number;
    else
        return false;
    return true;
}

static bool misfit(const struct wf_key_writer *writer, struct wf_result result,
                   struct wf_error *error)
{
    struct wf_str member = writer->formula ? result.text : writer->member;
    if (result.type == WF_RESULT_STRING && writer->formula)
        member.bytes = 0;
    return wf_fail(error, "the config has no usable %s for the key %s",
                   member.bytes > 0 ? WF_ESCAPED(member) : "value", WF_ESCAPED(writer->key));
}

/* A count that is equal in all layers is written once, as the converter does. */
static bool make_list(struct wf_model *gguf, const struct wf_terms *terms,
                      const struct wf_key_writer *writer, struct wf_value *value,
                      struct wf_error *error)
{
    bool is_by_layer = wf_str_is(writer->length, "[]");
    uint32_t count = is_by_layer ? terms->layers : (uint32_t)(writer->length.data[1] - '0');
    struct wf_value first = *value;
    size_t width = wf_type_bytes(first.type);
    uint8_t *bytes = wf_model_alloc(gguf, count, width, error);
    bool are_equal = true;
    for (uint32_t i = 0; bytes && i < count; i++) {
        struct wf_result result = wf_terms_key(terms, writer, i);
        if (!to_value(result, first.type, value))
            return misfit(writer, result, error);
        are_equal &= value->natural == first.natural;
        for (size_t j = 0; j < width; j++)
            bytes[i * width + j] = (uint8_t)(value->natural >> 8 * j);
    }
    if (is_by_layer && are_equal && first.type == WF_I32)
        value->type = WF_U32;
    else if (bytes)
        *value = wf_value_array(first.type, count, bytes, count * width);
    return bytes != NULL;
}

static bool add_key(struct wf_model *gguf, struct wf_str key, struct wf_value value,
                    struct wf_error *error)
{
    const char *name =
        wf_model_printf(gguf, error, "%s.%s", WF_ESCAPED(gguf->architecture), WF_ESCAPED(key));
    if (value.type == WF_STRING) /* it may lie among the members, which do not last */
        value.string.data = wf_model_copy(gguf, value.string.data, value.string.bytes, error);
    return name && (value.type != WF_STRING || value.string.data) &&
           wf_model_add_key(gguf, wf_str_of(name), value, error);
}

static bool write_key(struct wf_model *gguf, const struct wf_terms *terms,
                      const struct wf_key_writer *writer, struct wf_error *error)
{
    bool is_list = writer->length.bytes > 0;
    struct wf_result result = wf_terms_key(terms, writer, is_list ? 0 : WF_NO_NUMBER);
    struct wf_value value;
    if (result.type == WF_RESULT_OMITTED)
        return true;
    return (to_value(result, type_of(writer), &value) || misfit(writer, result, error)) &&
           (!is_list || make_list(gguf, terms, writer, &value, error)) &&
           add_key(gguf, writer->key, value, error);
}

static bool add_general(struct wf_model *gguf, const struct wf_model *checkpoint,
                        struct wf_error *error)
{
    bool ok =
        wf_model_add_key(gguf, wf_str_of("general.architecture"), wf_text_value(gguf->architecture),
                         error) &&
        wf_model_add_key(gguf, wf_str_of("general.type"), wf_text_value(wf_str_of("model")), error);
    for (size_t i = 0; ok && i < WF_COUNT(sampling); i++) {
        const struct wf_value *stated = wf_model_value(checkpoint, sampling[i].member);
        struct wf_value value;
        if (to_value(wf_result_of(stated, wf_str_of("")), sampling[i].type, &value))
            ok = wf_model_add_key(gguf, wf_str_of(sampling[i].key), value, error);
    }
    return ok;
}

bool wf_export_keys(struct wf_model *gguf, const struct wf_terms *terms, struct wf_error *error)
{
    const struct wf_model *checkpoint = terms->checkpoint->model;
    bool ok = add_general(gguf, checkpoint, error);
    for (size_t i = 0; ok && i < terms->writer_count; i++)
        ok = write_key(gguf, terms, &terms->writers[i], error);
    struct wf_value pooling = {.type = WF_U32};
    return ok && wf_pooling_read(checkpoint, &pooling.natural, error) &&
           (pooling.natural == 0 || add_key(gguf, wf_str_of("pooling_type"), pooling, error));
}
