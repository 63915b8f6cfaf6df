#include "core/ops/figures.h"

enum state {
    UNKNOWN,
    COMPUTING,
    KNOWN,
};

struct wf_figures {
    wf_figure_finder *find;
    size_t bytes;
    char *values;
    _Atomic uint8_t states[];
};

struct wf_figures *wf_figures_new(struct wf_model *model, uint64_t count, size_t bytes,
                                  wf_figure_finder *find, struct wf_error *error)
{
    struct wf_figures *figures = wf_model_alloc(model, sizeof *figures + count, 1, error);
    if (!figures)
        return NULL;
    figures->find = find;
    figures->bytes = bytes;
    figures->values = wf_model_alloc(model, count, bytes, error);
    return figures->values ? figures : NULL;
}

const void *wf_figure_get(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          struct wf_figures *figures, uint64_t index, const void *hint,
                          struct wf_error *error)
{
    _Atomic uint8_t *state = &figures->states[index];
    void *figure = figures->values + index * figures->bytes;
    while (*state != KNOWN) {
        if (atomic_compare_exchange_strong(state, &(uint8_t){UNKNOWN}, COMPUTING)) {
            bool ok = figures->find(decoder, tensor, index, hint, figure, error);
            *state = ok ? KNOWN : UNKNOWN;
            return ok ? figure : NULL;
        }
        if (!wf_cancel_check(decoder->cancel, error))
            return NULL;
        wf_pause();
    }
    return figure;
}
