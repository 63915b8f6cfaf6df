/* views/model.f32.safetensors, and the same for bf16 and f16. */
#include "fs/tree/safetensors.h"
#include "fs/tree/kind.h"

struct state {
    bool exists;
    struct wf_safetensors whole;
};

static struct state *state_of(const struct wf_file *file)
{
    return file->state;
}

static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    struct state *state = state_of(file);
    state->exists = wf_safetensors_open(&state->whole, file->model, file->common, error);
    if (!state->exists && error->code == ENOMEM)
        return false;
    if (!state->exists)
        wf_file_warn_absent(file, "model.*.safetensors", error);
    return true;
}

static void close_state(void *state)
{
    wf_safetensors_close(&((struct state *)state)->whole);
}

static bool exists(const struct wf_file *file)
{
    return state_of(file)->exists;
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    return wf_safetensors_size(&state_of(file)->whole, file, bytes, error);
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    return wf_safetensors_read(&state_of(file)->whole, file, read, error);
}

static const struct wf_state shared_state = {sizeof(struct state), open_state, close_state};

#define VIEW(file_name, precision)                                                                 \
    {                                                                                              \
        .name = (file_name), .state = &shared_state, .variant = (precision), .exists = exists,     \
        .cost = WF_COST_BULK, .size = size, .read = read_range                                     \
    }

const struct wf_kind wf_kind_model_f32 = VIEW("model.f32.safetensors", WF_AS_F32);
const struct wf_kind wf_kind_model_bf16 = VIEW("model.bf16.safetensors", WF_AS_BF16);
const struct wf_kind wf_kind_model_f16 = VIEW("model.f16.safetensors", WF_AS_F16);
