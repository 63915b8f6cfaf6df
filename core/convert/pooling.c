#include "core/convert/pooling.h"

#include "core/convert/scope.h"
#include "core/convert/settings.h"

/* By pooling_type, from 1. */
static const char *const modes[] = {"mean_tokens", "cls_token", "lasttoken"};
static const char *const newer_modes[] = {"mean", "cls", "lasttoken"};

static double number_in(const struct wf_model *model, const char *key)
{
    struct wf_scope scope = {.model = model, .layer = WF_NO_NUMBER};
    return wf_scope_number(&scope, model->architecture, wf_str_of(key)).number;
}

bool wf_is_pooled(const struct wf_model *model)
{
    double type = number_in(model, "pooling_type");
    return type == 1 || type == 2 || type == 3;
}

void wf_pooling_write(const struct wf_model *model, struct wf_buffer *modules,
                      struct wf_buffer *pooling)
{
    if (!wf_is_pooled(model))
        return;
    wf_buffer_add_text(modules, "[\n"
                                "  {\"idx\": 0, \"name\": \"0\", \"path\": \"\",\n"
                                "   \"type\": \"sentence_transformers.models.Transformer\"},\n"
                                "  {\"idx\": 1, \"name\": \"1\", \"path\": \"1_Pooling\",\n"
                                "   \"type\": \"sentence_transformers.models.Pooling\"}\n"
                                "]\n");
    wf_buffer_printf(pooling, "{\n  \"word_embedding_dimension\": %.0f",
                     number_in(model, "embedding_length"));
    for (size_t i = 0; i < WF_COUNT(modes); i++)
        wf_buffer_printf(pooling, ",\n  \"pooling_mode_%s\": %s", modes[i],
                         number_in(model, "pooling_type") == (double)i + 1 ? "true" : "false");
    wf_buffer_add_text(pooling, "\n}\n");
}

static const struct wf_json *parse_side_file(const struct wf_model *model, const char *name,
                                             struct wf_arena *arena, struct wf_error *error)
{
    struct wf_buffer text;
    if (!wf_read_side_file(model, name, NULL, &text, error))
        return NULL;
    const struct wf_json *json =
        wf_json_parse((struct wf_str){text.data, text.bytes}, arena, error);
    wf_buffer_free(&text);
    if (!json)
        wf_error_prefix(error, "%s", name);
    return json;
}

/* 0 unless the config has exactly one mode, which GGUF has too. */
static uint64_t type_in(const struct wf_json *config)
{
    uint64_t type = 0;
    unsigned count = 0;
    WF_JSON_EACH(member, config) {
        struct wf_str name = wf_json_name(member);
        bool is_newer = wf_str_is(name, "pooling_mode");
        if (!is_newer && !(wf_str_strip_prefix(&name, "pooling_mode_") && wf_json_is_true(member)))
            continue;
        count++;
        for (size_t i = 0; i < WF_COUNT(modes); i++)
            if (is_newer ? wf_str_is(wf_json_string(member), newer_modes[i])
                         : wf_str_is(name, modes[i]))
                type = i + 1;
    }
    return count == 1 ? type : 0;
}

static bool read_module(const struct wf_model *model, const struct wf_json *module, uint64_t *type,
                        struct wf_arena *arena, struct wf_error *error)
{
    struct wf_str kind = wf_json_string(wf_json_get(module, "type"));
    if (wf_str_ends_with(kind, ".Transformer") || wf_str_ends_with(kind, ".Normalize"))
        return true;
    if (!wf_str_ends_with(kind, ".Pooling") || *type != 0)
        return wf_fail(error, "GGUF cannot hold the module %s of " WF_HF_MODULES, WF_ESCAPED(kind));
    const char *folder = wf_json_string(wf_json_get(module, "path")).data;
    const char *path = wf_check_memory(wf_arena_printf(arena, "%s/" WF_HF_CONFIG, folder), error);
    const struct wf_json *config = path ? parse_side_file(model, path, arena, error) : NULL;
    *type = type_in(config);
    return config &&
           (*type != 0 || wf_fail(error, "GGUF cannot hold the pooling_mode of %s", path));
}

bool wf_pooling_read(const struct wf_model *checkpoint, uint64_t *type, struct wf_error *error)
{
    struct wf_arena arena = {0};
    const struct wf_json *modules = parse_side_file(checkpoint, WF_HF_MODULES, &arena, error);
    bool ok = modules || error->code == ENOENT;
    *type = 0;
    WF_JSON_EACH(module, modules)
        ok = ok && read_module(checkpoint, module, type, &arena, error);
    wf_arena_free(&arena);
    return ok;
}
