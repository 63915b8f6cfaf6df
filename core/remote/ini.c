#include "core/remote/ini.h"

#include "core/base/text.h"

struct parser {
    struct wf_env *env;
    struct wf_ini *ini;
    struct wf_map sections;
    struct wf_ini_section *section;
    struct wf_str *value; /* that of the last key, which lines with a deeper indent continue */
    size_t indent;
};

static struct wf_str take_line(struct wf_str *rest)
{
    struct wf_str line = {rest->data, 0};
    while (line.bytes < rest->bytes && !strchr("\r\n", line.data[line.bytes]))
        line.bytes++;
    *rest = wf_str_from(*rest, line.bytes);
    wf_str_strip_prefix(rest, "\r");
    wf_str_strip_prefix(rest, "\n");
    return line;
}

static bool is_blank_or_comment(struct wf_str trimmed)
{
    return trimmed.bytes == 0 || strchr("#;", *trimmed.data);
}

static void free_values(void *section)
{
    wf_map_free(&((struct wf_ini_section *)section)->values);
}

static bool start_section(struct parser *parser, struct wf_str name)
{
    struct wf_env *env = parser->env;
    bool is_defaults = wf_str_is(name, "DEFAULT");
    parser->value = NULL;
    if ((parser->section = wf_map_get(&parser->sections, name)))
        return is_defaults || wf_fail(env->error, "this section is there twice");
    struct wf_ini_section *section = wf_arena_alloc(env->arena, 1, sizeof *section);
    if (!section || !wf_arena_own(env->arena, section, free_values) ||
        !wf_map_put(&parser->sections, name, section))
        return wf_fail_memory(env->error);
    *section =
        (struct wf_ini_section){wf_env_copy(env, name), parser->ini->last, .ini = parser->ini};
    *(is_defaults ? &parser->ini->defaults : &parser->ini->last) = parser->section = section;
    return true;
}

static bool add_key(struct parser *parser, struct wf_str line)
{
    struct wf_env *env = parser->env;
    size_t end = strcspn(line.data, "=:\r\n");
    if (!parser->section || end == 0 || end >= line.bytes)
        return wf_fail(env->error, "expected %s", parser->section ? "KEY = VALUE" : "a [section]");
    struct wf_str key = wf_str_trim((struct wf_str){line.data, end});
    char *lower = wf_arena_copy(env->arena, key.data, key.bytes);
    parser->value = wf_arena_alloc(env->arena, 1, sizeof *parser->value);
    if (!lower || !parser->value)
        return wf_fail_memory(env->error);
    for (char *each = lower; *each; each++)
        *each = wf_to_lower(*each);
    if (wf_map_get(&parser->section->values, wf_str_of(lower)))
        return wf_fail(env->error, "this key is there twice");
    *parser->value = wf_str_from(line, end + 1);
    return wf_map_put(&parser->section->values, wf_str_of(lower), parser->value) ||
           wf_fail_memory(env->error);
}

static bool add_line(struct parser *parser, struct wf_str whole)
{
    struct wf_str line = wf_str_trim(whole);
    if (is_blank_or_comment(line))
        return true;
    size_t indent = (size_t)(line.data - whole.data);
    if (parser->value && indent > parser->indent) {
        parser->value->bytes = (size_t)(line.data - parser->value->data) + line.bytes;
        return true;
    }
    parser->indent = indent;
    const char *end = *line.data == '[' ? memrchr(line.data, ']', line.bytes) : NULL;
    return end ? start_section(parser,
                               (struct wf_str){line.data + 1, (size_t)(end - line.data - 1)})
               : add_key(parser, line);
}

const struct wf_ini *wf_ini_read(struct wf_env *env, const char *path)
{
    static const struct wf_ini empty;
    struct parser parser = {env, .ini = wf_arena_alloc(env->arena, 1, sizeof *parser.ini)};
    wf_env_checked(env, (const char *)parser.ini);
    struct wf_str rest = wf_str_of(wf_env_file(env, path));
    for (size_t number = 1; rest.bytes > 0 && !env->failed; number++)
        if (!add_line(&parser, take_line(&rest)))
            env->failed = !wf_fail_in(env->error, "%s, line %zu", path, number);
    wf_map_free(&parser.sections);
    return env->failed ? &empty : parser.ini;
}

static const struct wf_str *find_value(const struct wf_ini_section *section, const char *key)
{
    if (!section)
        return NULL;
    const struct wf_str *value = wf_map_get(&section->values, wf_str_of(key));
    const struct wf_ini_section *defaults = section->ini->defaults;
    return value || !defaults ? value : wf_map_get(&defaults->values, wf_str_of(key));
}

const char *wf_ini_get(struct wf_env *env, const struct wf_ini_section *section, const char *key)
{
    const struct wf_str *value = find_value(section, key);
    return value ? wf_env_copy(env, wf_str_trim(*value)) : NULL;
}

const char *wf_ini_get_nested(struct wf_env *env, const struct wf_ini_section *section,
                              const char *outer, const char *key)
{
    const struct wf_str *value = find_value(section, outer);
    struct wf_str rest = value ? *value : wf_str_of("");
    const char *found = NULL;
    bool is_valid = wf_str_trim(take_line(&rest)).bytes == 0;
    while (is_valid && rest.bytes > 0) {
        struct wf_str line = wf_str_trim(take_line(&rest));
        is_valid = is_blank_or_comment(line) || wf_str_contains(line, "=");
        if (wf_str_is(wf_str_trim(wf_str_take_until(&line, '=')), key))
            found = wf_env_copy(env, wf_str_trim(line));
    }
    if (!is_valid && !env->failed)
        env->failed =
            !wf_fail(env->error, "in [%s], expected indented lines of KEY = VALUE below \"%s =\"",
                     section->name, outer);
    return found;
}
