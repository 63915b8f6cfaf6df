/* views/model.gguf: a GGUF of any version and number of parts, with its changes, as one file. */
#include "fs/tree/gguf.h"
#include "fs/tree/kind.h"

/* A pipeline has the view if any of its components is a GGUF. */
static bool is_meant_to_have_one(const struct wf_model *model)
{
    if (model->base)
        return model->naming == WF_NAMING_GGUF && !model->warnings.why_no_conversion;
    bool found = wf_model_is_gguf(model);
    for (uint32_t i = 0; !found && i < model->tensor_count; i++)
        found = model->tensors[i]->in_gguf;
    return found;
}

static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    if (!is_meant_to_have_one(file->model) ||
        wf_gguf_file_open(file->state, file->model, file->common, error))
        return true;
    if (error->code == ENOMEM)
        return false;
    wf_file_warn_absent(file, "model.gguf", error);
    return true;
}

static void close_state(void *state)
{
    wf_gguf_file_close(state);
}

static bool exists(const struct wf_file *file)
{
    return ((const struct wf_gguf_file *)file->state)->tensors != NULL;
}

static bool is_slow(const struct wf_file *file)
{
    return ((const struct wf_gguf_file *)file->state)->is_computed;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    return wf_gguf_file_size(file->state, file, bytes, error);
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    return wf_gguf_file_read(file->state, read, error);
}

const struct wf_kind wf_kind_model_gguf = {
    .name = "model.gguf",
    .state = &(const struct wf_state){sizeof(struct wf_gguf_file), open_state, close_state},
    .exists = exists,
    .cost = WF_COST_BULK,
    .is_slow = is_slow,
    .size = size,
    .read = read_range,
};
