/* views/imports.txt: the globals that the model's pickles name, once each and in byte order. */
#include "fs/tree/kind.h"

#include <stdlib.h>

static int compare_names(const void *a, const void *b)
{
    const struct wf_str *left = a;
    const struct wf_str *right = b;
    int order = memcmp(left->data, right->data, (size_t)wf_min(left->bytes, right->bytes));
    return order != 0 ? order : (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

/* The state is a buffer of struct wf_str. */
static bool sort_names(const struct wf_file *file, struct wf_error *error)
{
    struct wf_buffer *names = file->state;
    for (struct wf_str rest = {file->model->imports.data, file->model->imports.bytes};
         rest.bytes > 0;) {
        struct wf_str name = wf_str_take_until(&rest, '\n');
        wf_buffer_add(names, &name, sizeof name);
    }
    if (names->bytes > 0)
        qsort(names->data, names->bytes / sizeof(struct wf_str), sizeof(struct wf_str),
              compare_names);
    return !names->failed || wf_fail_memory(error);
}

static void free_names(void *state)
{
    wf_buffer_free(state);
}

static bool exists(const struct wf_file *file)
{
    return file->model->has_pickles;
}

static bool render(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    const struct wf_buffer *state = file->state;
    const struct wf_str *names = (const void *)state->data;
    size_t count = state->bytes / sizeof *names;
    size_t i = (size_t)place->step++;
    if (i < count && (i == 0 || !wf_str_equal(names[i], names[i - 1]))) {
        wf_buffer_add(out, names[i].data, names[i].bytes);
        wf_buffer_add_char(out, '\n');
    }
    return i + 1 < count;
}

const struct wf_kind wf_kind_imports = {
    .name = "imports.txt",
    .state = &(const struct wf_state){sizeof(struct wf_buffer), sort_names, free_names},
    .exists = exists,
    .render = render,
};
