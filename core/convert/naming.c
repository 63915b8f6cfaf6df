#include "core/convert/naming.h"

bool wf_naming_give_up(struct wf_model *model, const struct wf_error *why, struct wf_error *error)
{
    if (why->code == ENOMEM)
        return wf_fail_memory(error);
    wf_model_warn(model, model->sources[0]->path, "%s", why->text);
    if (!model->unmapped)
        model->unmapped = wf_arena_copy(&model->arena, why->text, strlen(why->text));
    return model->unmapped || wf_fail_memory(error);
}
