/* Opening a model, and what its headers say. */
#include "core/open/steps.h"
#include "fs/library/handles.h"

#include <stdlib.h>

const char *weightfs_version(void)
{
    return WF_VERSION;
}

void weightfs_free(char *text)
{
    free(text);
}

char *wf_give_text(struct wf_buffer *text, bool ok)
{
    wf_buffer_add_char(text, '\0');
    if (ok && !text->failed)
        return text->data;
    struct wf_error error;
    wf_error_set_memory(&error);
    wf_buffer_free(text);
    return ok ? wf_call_report(&error) : NULL;
}

static void free_model(weightfs_model *handle)
{
    wf_tree_close(handle->tree);
    wf_model_close(handle->model);
    wf_context_free(handle->runtime.context);
    free(handle);
}

weightfs_model *weightfs_open(const char *operand, const char *const *options)
{
    struct wf_error error;
    weightfs_model *handle = wf_alloc(sizeof *handle, &error);
    if (!handle)
        return wf_call_report(&error);
    struct wf_options parsed = wf_options_default();
    if (wf_options_apply_each(&parsed, options, &error))
        handle->runtime.context = wf_context_new(&parsed.context, &error);
    struct wf_context *context = handle->runtime.context;
    if (context)
        handle->model = wf_steps_apply(
            context, wf_model_open(context, operand, &parsed.open, &error), &parsed.open, &error);
    wf_options_free(&parsed);
    if (handle->model)
        handle->tree = wf_tree_open(context, handle->model, &error);
    if (handle->tree) {
        wf_forkable_add(&handle->runtime);
        return handle;
    }
    free_model(handle);
    return wf_call_report(&error);
}

void weightfs_close(weightfs_model *model)
{
    if (!model)
        return;
    wf_forkable_remove(&model->runtime);
    free_model(model);
}

size_t weightfs_tensor_count(const weightfs_model *model)
{
    return model->model->tensor_count;
}

const weightfs_tensor *weightfs_tensor_at(const weightfs_model *model, size_t index)
{
    if (index < model->model->tensor_count)
        return (const weightfs_tensor *)model->model->tensors[index];
    return wf_call_report(&(struct wf_error){ENOENT, "the model has no such tensor"});
}

const weightfs_tensor *weightfs_tensor_find(const weightfs_model *model, const char *name)
{
    uint32_t index;
    bool is_found = wf_model_find_tensor(model->model, name, &index);
    return weightfs_tensor_at(model, is_found ? index : SIZE_MAX);
}

const char *weightfs_tensor_name(const weightfs_tensor *tensor)
{
    return wf_tensor_of(tensor)->name.shown;
}

const char *weightfs_tensor_stored_name(const weightfs_tensor *tensor, size_t *bytes)
{
    *bytes = wf_tensor_of(tensor)->name.unique.bytes;
    return *bytes > 0 ? wf_tensor_of(tensor)->name.unique.data : "";
}

const char *weightfs_tensor_dtype(const weightfs_tensor *tensor)
{
    return wf_tensor_of(tensor)->dtype_name;
}

const uint64_t *weightfs_tensor_shape(const weightfs_tensor *tensor, size_t *rank)
{
    *rank = wf_tensor_of(tensor)->rank;
    return wf_tensor_of(tensor)->shape;
}

uint64_t weightfs_tensor_raw_bytes(const weightfs_tensor *tensor)
{
    return wf_tensor_of(tensor)->raw_bytes;
}
