#include "core/combine/lora/keys.h"

#include <math.h>

double wf_number_of(const struct wf_value *value)
{
    uint64_t natural;
    if (!value)
        return NAN;
    if (wf_value_as_natural(value, &natural))
        return (double)natural;
    if (value->type == WF_F32 || value->type == WF_F64)
        return value->type == WF_F32 ? value->f32 : value->f64;
    return wf_type_is_signed(value->type) ? (double)value->integer : NAN;
}

struct wf_str wf_text_of(const struct wf_value *value)
{
    return value && value->type == WF_STRING ? value->string : wf_str_of("");
}

bool wf_is_off(const struct wf_value *value)
{
    if (!value)
        return true;
    if (value->type == WF_JSON)
        return wf_str_is(value->string, "null") || wf_str_is(value->string, "{}");
    return value->type == WF_ARRAY ? value->array.count == 0
                                   : value->type == WF_BOOL && !value->natural;
}

struct wf_array wf_array_of(const struct wf_value *value)
{
    return value && value->type == WF_ARRAY ? value->array : (struct wf_array){0};
}

bool wf_object_of(const struct wf_value *value, struct wf_arena *arena,
                  const struct wf_json **object, struct wf_error *error)
{
    bool is_object = value && value->type == WF_JSON && wf_str_starts_with(value->string, "{");
    *object = is_object ? wf_json_parse(value->string, arena, error) : NULL;
    return *object || !is_object;
}
