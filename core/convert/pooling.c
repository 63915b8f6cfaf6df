#include "core/convert/pooling.h"

#include "core/convert/scope.h"

/* By pooling_type, from 1. */
static const char *const modes[] = {"mean_tokens", "cls_token", "lasttoken"};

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
