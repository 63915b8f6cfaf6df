/* Accessors for a parsed tree. An item is a cJSON, whose fields json.c explains. */
#include "core/base/text.h"
#include "core/json/json.h"

#include <cJSON.h>
#include <math.h>

static const cJSON *node(const struct wf_json *item)
{
    return (const cJSON *)item;
}

#define DEFINE_TEST(type, test)                                                                    \
    bool wf_json_is_##type(const struct wf_json *item)                                             \
    {                                                                                              \
        return test(node(item));                                                                   \
    }

DEFINE_TEST(null, cJSON_IsNull)
DEFINE_TEST(true, cJSON_IsTrue)
DEFINE_TEST(false, cJSON_IsFalse)
DEFINE_TEST(bool, cJSON_IsBool)
DEFINE_TEST(number, cJSON_IsNumber)
DEFINE_TEST(string, cJSON_IsString)
DEFINE_TEST(array, cJSON_IsArray)
DEFINE_TEST(object, cJSON_IsObject)

const struct wf_json *wf_json_first(const struct wf_json *container)
{
    return container ? (const struct wf_json *)node(container)->child : NULL;
}

const struct wf_json *wf_json_next(const struct wf_json *item)
{
    return item ? (const struct wf_json *)node(item)->next : NULL;
}

const struct wf_json *wf_json_at(const struct wf_json *container, size_t index)
{
    const struct wf_json *item = wf_json_first(container);
    while (item && index-- > 0)
        item = wf_json_next(item);
    return item;
}

size_t wf_json_count(const struct wf_json *container)
{
    return (size_t)cJSON_GetArraySize(node(container));
}

const struct wf_json *wf_json_get(const struct wf_json *object, const char *name)
{
    const struct wf_json *found = NULL;
    struct wf_str wanted = wf_str_of(name);
    WF_JSON_EACH(member, wf_json_is_object(object) ? object : NULL)
        if (wf_str_equal(wf_json_name(member), wanted))
            found = member;
    return found;
}

struct wf_str wf_json_name(const struct wf_json *member)
{
    if (!member || !node(member)->string)
        return wf_str_of("");
    return (struct wf_str){node(member)->string, (size_t)node(member)->valueint};
}

struct wf_str wf_json_string(const struct wf_json *item)
{
    if (!item || !wf_json_is_string(item))
        return wf_str_of("");
    return (struct wf_str){node(item)->valuestring, (size_t)node(item)->valuedouble};
}

struct wf_str wf_json_spelling(const struct wf_json *item)
{
    return wf_str_of(item && wf_json_is_number(item) ? node(item)->valuestring : "");
}

double wf_json_number(const struct wf_json *item)
{
    return item && wf_json_is_number(item) ? node(item)->valuedouble : NAN;
}

bool wf_json_natural(const struct wf_json *item, uint64_t *natural)
{
    return wf_str_to_natural(wf_json_spelling(item), natural);
}

bool wf_json_integer(const struct wf_json *item, int64_t *integer)
{
    struct wf_str digits = wf_json_spelling(item);
    bool negative = wf_str_strip_prefix(&digits, "-");
    uint64_t magnitude = 0;
    if (!wf_str_to_natural(digits, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *integer = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}
