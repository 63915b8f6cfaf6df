/* Finds the settings that known.c does not list. */
#include "core/assemble/quant/assembly.h"

/* No setting that weightfs knows has a longer name or value than this. */
#define MAX_SETTING_BYTES 200

/* Writers list what is switched off as null, or as an empty list or object. */
static bool is_unset(const struct wf_json *item)
{
    return wf_json_is_null(item) ||
           ((wf_json_is_array(item) || wf_json_is_object(item)) && !wf_json_first(item));
}

/* "name=value", or only the name of a list or an object. */
static struct wf_str spell(const struct wf_json *member, char text[2 * MAX_SETTING_BYTES + 1])
{
    struct wf_str name = wf_json_name(member);
    struct wf_str value =
        wf_json_is_string(member) ? wf_json_string(member) : wf_json_spelling(member);
    if (wf_json_is_bool(member))
        value = wf_str_of(wf_json_is_true(member) ? "true" : "false");
    size_t bytes = (size_t)wf_min(name.bytes, MAX_SETTING_BYTES);
    memcpy(text, name.data, bytes);
    if (value.bytes > 0 && value.bytes <= MAX_SETTING_BYTES) {
        text[bytes++] = '=';
        memcpy(text + bytes, value.data, value.bytes);
        bytes += value.bytes;
    }
    return (struct wf_str){text, bytes};
}

/* A config repeats a setting for each of its groups or modules. */
static void add_once(struct wf_name_list *unknown, const char *setting)
{
    size_t bytes = strlen(setting);
    for (const char *at = unknown->text; bytes > 0 && (at = strstr(at, setting)); at++)
        if ((at == unknown->text || at[-1] == ' ') && (at[bytes] == ',' || at[bytes] == '\0'))
            return;
    wf_name_list_add(unknown, setting);
}

/* Whether the member itself is known. Settings within it are checked on their own. */
static bool is_known(const struct wf_json *member, struct wf_str spelled,
                     const struct wf_known *known, struct wf_name_list *unknown)
{
    struct wf_str name = wf_json_name(member);
    for (; known; known = known->also) {
        if (wf_matches(name, known->names) || wf_matches(spelled, known->values))
            return true;
        for (size_t i = 0; i < WF_COUNT(known->objects); i++) {
            if (wf_matches(name, known->objects[i].names)) {
                wf_find_unknown(member, known->objects[i].known, unknown);
                return true;
            }
        }
    }
    return false;
}

static void check_member(const struct wf_json *member, const struct wf_known *known,
                         const struct wf_known *more, struct wf_name_list *unknown)
{
    char text[2 * MAX_SETTING_BYTES + 1];
    struct wf_str spelled = spell(member, text);
    if (!is_unset(member) && !is_known(member, spelled, known, unknown) &&
        !is_known(member, spelled, more, unknown))
        add_once(unknown, WF_ESCAPED(spelled));
}

void wf_find_unknown(const struct wf_json *object, const struct wf_known *known,
                     struct wf_name_list *unknown)
{
    WF_JSON_EACH(member, wf_json_is_object(object) ? object : NULL)
        check_member(member, known, NULL, unknown);
}

/* MLX's config also lists modules without weights, and an output layer that is tied. */
static bool names_module(struct wf_assembly *assembly, struct wf_str name)
{
    if (wf_matches(name, "*.* lm_head"))
        return true;
    struct wf_buffer *weight = &assembly->scratch;
    weight->bytes = 0;
    wf_buffer_printf(weight, "%s%s.weight", assembly->checkpoint->prefix, name.data);
    return !weight->failed &&
           wf_map_get(&assembly->tensors, (struct wf_str){weight->data, weight->bytes});
}

/* The settings of one MLX module bear on it alone, so its scheme checks them. */
static void check_config(struct wf_assembly *assembly, const struct wf_json *config,
                         const struct wf_known *known, const struct wf_known *more)
{
    WF_JSON_EACH(member, wf_json_is_object(config) ? config : NULL)
        if (known != &wf_known_mlx || !names_module(assembly, wf_json_name(member)))
            check_member(member, known, more, &assembly->unknown_settings);
}

void wf_find_unknown_in_configs(struct wf_assembly *assembly)
{
    const struct wf_quant_settings *settings = &assembly->settings;
    const struct wf_known *known = wf_known_of_method(settings->method);
    bool by_autoround = wf_setting_is(WF_SETTING(&settings->main, "provider"), "auto-round") ||
                        WF_SETTING(&settings->main, "autoround_version");
    const struct wf_known *more = by_autoround ? &wf_known_autoround : NULL;
    check_config(assembly, settings->main_object, known, more);
    check_config(assembly, settings->side_object, known, more);
    check_config(assembly, settings->mlx_object, &wf_known_mlx, NULL);
    check_config(assembly, settings->comfy_file, &wf_known_comfy_file, NULL);
}
