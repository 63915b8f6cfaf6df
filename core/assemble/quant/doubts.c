#include "core/assemble/quant/doubts.h"

/* No setting that weightfs knows has a longer name or value than this. */
#define MAX_SETTING_BYTES 200

void wf_doubts_put(struct wf_doubts *doubts, struct wf_map *map, struct wf_str key,
                   const void *value)
{
    doubts->out_of_memory |= !wf_map_put(map, key, (void *)value);
}

/*
 * Drops the words with a dot or a digit from a reason, so that modules with one kind of fault share
 * a warning.
 */
static void kind_of(const char *reason, char kind[WF_MESSAGE_BYTES])
{
    while (*reason) {
        size_t bytes = strcspn(reason, " ");
        if (strcspn(reason, " .0123456789") == bytes) {
            memcpy(kind, reason, bytes);
            kind += bytes;
        }
        reason += bytes + (reason[bytes] == ' ');
    }
    *kind = '\0';
}

void wf_doubts_refuse(struct wf_doubts *doubts, struct wf_str stem, const struct wf_tensor *tensor,
                      const char *reason)
{
    if (!wf_str_strip_suffix(&stem, ".weight_packed") && !wf_str_strip_suffix(&stem, "._weight"))
        wf_str_strip_suffix(&stem, ".weight");
    if (wf_map_get(&doubts->refused, stem))
        return;
    wf_doubts_put(doubts, &doubts->refused, stem, tensor);

    struct wf_refusal refusal = {
        .stem = stem, .path = tensor->source ? tensor->source->path : wf_doubts_path(doubts)};
    kind_of(reason, refusal.kind);
    for (size_t i = 0; i < doubts->refusal_count; i++) {
        if (strcmp(doubts->refusals[i].kind, refusal.kind) == 0 || i + 1 == WF_MAX_REFUSALS) {
            wf_name_list_add(&doubts->refusals[i].others, WF_ESCAPED(stem));
            return;
        }
    }
    wf_error_set(&refusal.reason, "%s", reason);
    doubts->refusals[doubts->refusal_count++] = refusal;
}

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

static void note_unknown(struct wf_doubts *doubts, struct wf_str setting)
{
    if (wf_map_get(&doubts->unknown, setting))
        return;
    setting.data = wf_arena_copy(&doubts->arena, setting.data, setting.bytes);
    doubts->out_of_memory |= !setting.data;
    if (!setting.data)
        return;
    wf_doubts_put(doubts, &doubts->unknown, setting, doubts);
    wf_name_list_add(&doubts->unknown_list, WF_ESCAPED(setting));
}

/* A config also lists modules without weights, and an output layer that is tied. */
static bool names_module(struct wf_doubts *doubts, struct wf_str name)
{
    if (wf_matches(name, "*.* lm_head"))
        return true;
    const char *weight =
        wf_arena_printf(&doubts->arena, "%s%s.weight", doubts->checkpoint->prefix, name.data);
    doubts->out_of_memory |= !weight;
    return weight && wf_map_get(doubts->tensors, wf_str_of(weight));
}

/* Whether the member itself is known. Settings within it are checked on their own. */
static bool is_known(struct wf_doubts *doubts, const struct wf_json *member, struct wf_str spelled,
                     const struct wf_known *known)
{
    struct wf_str name = wf_json_name(member);
    for (; known; known = known->also) {
        if (wf_matches(name, known->names) || wf_matches(spelled, known->values))
            return true;
        const struct wf_known *inner = NULL;
        for (size_t i = 0; i < WF_COUNT(known->objects); i++)
            if (wf_matches(name, known->objects[i].names))
                inner = known->objects[i].known;
        if (known->modules && names_module(doubts, name))
            inner = known->modules;
        if (inner) {
            wf_doubts_check_object(doubts, member, inner);
            return true;
        }
    }
    return false;
}

static void check_members(struct wf_doubts *doubts, const struct wf_json *object,
                          const struct wf_known *known, const struct wf_known *more)
{
    if (!wf_json_is_object(object))
        return;
    WF_JSON_EACH(member, object) {
        char text[2 * MAX_SETTING_BYTES + 1];
        struct wf_str spelled = spell(member, text);
        if (!is_unset(member) && !is_known(doubts, member, spelled, known) &&
            !is_known(doubts, member, spelled, more))
            note_unknown(doubts, spelled);
    }
}

void wf_doubts_check_object(struct wf_doubts *doubts, const struct wf_json *object,
                            const struct wf_known *known)
{
    check_members(doubts, object, known, NULL);
}

void wf_doubts_check_configs(struct wf_doubts *doubts, const struct wf_quant_settings *settings)
{
    const struct wf_known *known = wf_known_of_method(settings->method);
    bool by_autoround = wf_setting_is(WF_SETTING(&settings->main, "provider"), "auto-round") ||
                        WF_SETTING(&settings->main, "autoround_version");
    const struct wf_known *more = by_autoround ? &wf_known_autoround : NULL;
    check_members(doubts, settings->main_object, known, more);
    check_members(doubts, settings->side_object, known, more);
    check_members(doubts, settings->mlx_object, &wf_known_mlx, NULL);
}

void wf_doubts_report(const struct wf_doubts *doubts)
{
    struct wf_model *notes = doubts->checkpoint->side_files.notes;
    for (size_t i = 0; i < doubts->refusal_count; i++) {
        const struct wf_refusal *refusal = &doubts->refusals[i];
        wf_model_warn(notes, refusal->path,
                      "%s is quantized and shown as stored, so its values are not the weights: "
                      "%s%s%s",
                      WF_ESCAPED(refusal->stem), refusal->reason.text,
                      refusal->others.count > 0 ? "; also shown as stored: " : "",
                      refusal->others.text);
    }
    if (doubts->unknown_list.count == 0)
        return;
    wf_model_forbid_conversion(notes, "some settings of its quantization are not understood");
    wf_model_warn(
        notes, wf_doubts_path(doubts),
        "settings of the quantization are not understood, so the values are perhaps not the "
        "weights: %s",
        doubts->unknown_list.text);
}

const char *wf_doubts_path(const struct wf_doubts *doubts)
{
    const char *folder = doubts->checkpoint->side_files.folder;
    return folder && doubts->model->source_count > 1 ? folder : doubts->model->sources[0]->path;
}

void wf_doubts_free(struct wf_doubts *doubts)
{
    wf_map_free(&doubts->refused);
    wf_map_free(&doubts->used_keys);
    wf_map_free(&doubts->unknown);
    wf_arena_free(&doubts->arena);
}
