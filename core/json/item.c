/* Reading a parsed tree, with the notes that json.c has left in its items. */
#include "core/json/json.h"

#include <ctype.h>

const cJSON *wf_json_get(const cJSON *object, const char *name)
{
    const cJSON *found = NULL;
    struct wf_str wanted = wf_str_of(name);
    if (cJSON_IsObject(object))
        for (const cJSON *member = object->child; member; member = member->next)
            if (wf_str_equal(wf_json_name(member), wanted))
                found = member;
    return found;
}

struct wf_str wf_json_name(const cJSON *member)
{
    if (!member || !member->string)
        return wf_str_of("");
    return (struct wf_str){member->string, (size_t)member->valueint};
}

struct wf_str wf_json_string(const cJSON *item)
{
    if (!item || !cJSON_IsString(item))
        return wf_str_of("");
    return (struct wf_str){item->valuestring, (size_t)item->valuedouble};
}

struct wf_str wf_json_spelling(const cJSON *item)
{
    return wf_str_of(item && cJSON_IsNumber(item) ? item->valuestring : "");
}

static bool parse_digits(const char *digits, uint64_t *natural)
{
    uint64_t value = 0;
    for (const char *digit = digits; *digit; digit++)
        if (!isdigit((unsigned char)*digit) || !wf_multiply(value, 10, &value) ||
            !wf_add(value, (uint64_t)(*digit - '0'), &value))
            return false;
    if (*digits)
        *natural = value;
    return *digits != '\0';
}

bool wf_json_natural(const cJSON *item, uint64_t *natural)
{
    return parse_digits(wf_json_spelling(item).data, natural);
}

bool wf_json_integer(const cJSON *item, int64_t *integer)
{
    const char *spelling = wf_json_spelling(item).data;
    bool negative = spelling[0] == '-';
    uint64_t magnitude = 0;
    if (!parse_digits(spelling + negative, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *integer = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}
