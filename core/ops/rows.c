#include "core/ops/rows.h"

#include "core/ops/computed.h"

/* Short runs that lie this close together share one read, since a system call costs more. */
#define MAX_GAP_BYTES (2 * WF_KIB)
#define STAGE_BYTES (64 * WF_KIB)
#define MAX_STAGED_RUNS 256

/* The least that can be moved: a block, or a row where a layout decodes. */
struct unit {
    uint64_t elements;
    uint64_t bytes;
};

struct rows {
    struct unit unit;
    uint64_t rounds; /* of a join; 0 for a pick */
    struct wf_pick pick;
};

static struct wf_run locate(const struct wf_tensor *tensor, uint64_t element)
{
    const struct rows *rows = tensor->layout_data;
    if (rows->rounds > 0) {
        uint64_t round_elements = tensor->elements / rows->rounds;
        uint64_t round = element / round_elements;
        element %= round_elements;
        for (const struct wf_tensor *const *input = tensor->inputs;; input++) {
            uint64_t share = (*input)->elements / rows->rounds;
            if (element < share)
                return (struct wf_run){*input, round * share + element, share - element};
            element -= share;
        }
    }
    const struct wf_pick *pick = &rows->pick;
    uint64_t skip = element % pick->run;
    struct wf_run run = {tensor->inputs[0], pick->first + skip, pick->run - skip};
    element /= pick->run;
    for (size_t i = WF_PICK_AXES; element > 0 && i-- > 0; element /= pick->axes[i].extent)
        run.first += element % pick->axes[i].extent * pick->axes[i].step;
    return run;
}

/* A run of an input's bytes. */
struct span {
    const struct wf_tensor *input;
    uint64_t start;
    uint64_t end;
};

static struct span locate_bytes(const struct wf_tensor *tensor, uint64_t offset, size_t most)
{
    struct unit unit = ((const struct rows *)tensor->layout_data)->unit;
    struct wf_run run = locate(tensor, offset / unit.bytes * unit.elements);
    uint64_t start = run.first / unit.elements * unit.bytes + offset % unit.bytes;
    uint64_t end = (run.first + run.count) / unit.elements * unit.bytes;
    return (struct span){run.tensor, start, wf_min(end, start + most)};
}

/* Widens `all` to hold `next`, if one read is good for both. */
static bool widen(struct span *all, struct span next)
{
    struct span wider = {all->input, wf_min(all->start, next.start), wf_max(all->end, next.end)};
    if (next.input != all->input || next.start > all->end + MAX_GAP_BYTES ||
        all->start > next.end + MAX_GAP_BYTES || wider.end - wider.start > STAGE_BYTES)
        return false;
    *all = wider;
    return true;
}

static bool read_staged(const struct wf_decoder *decoder, struct span all, const struct span *spans,
                        size_t count, char *out, struct wf_error *error)
{
    _Alignas(64) char stage[STAGE_BYTES];
    if (!wf_input_read_raw(decoder, all.input, all.start, (size_t)(all.end - all.start),
                           count == 1 ? out : stage, error))
        return false;
    for (size_t i = 0; count > 1 && i < count; i++)
        out = mempcpy(out, stage + (spans[i].start - all.start),
                      (size_t)(spans[i].end - spans[i].start));
    return true;
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    for (size_t done = 0; done < bytes;) {
        char *to = (char *)out + done;
        struct span spans[MAX_STAGED_RUNS];
        struct span all = {0};
        size_t count = 0;
        for (; done < bytes && count < MAX_STAGED_RUNS; count++) {
            spans[count] = locate_bytes(tensor, offset + done, bytes - done);
            if (count == 0)
                all = spans[0];
            else if (!widen(&all, spans[count]))
                break;
            done += (size_t)(spans[count].end - spans[count].start);
        }
        if (!read_staged(decoder, all, spans, count, to, error))
            return false;
    }
    return true;
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    for (size_t done = 0, taken; done < count; done += taken) {
        struct wf_run run = locate(tensor, first + done);
        taken = (size_t)wf_min(run.count, count - done);
        if (!wf_input_read_f32(decoder, run.tensor, run.first, taken, out + done, error))
            return false;
    }
    return true;
}

static const struct wf_layout of_blocks = {.read_raw = read_raw};
static const struct wf_layout of_values = {.read_raw = read_raw, .read_f32 = read_f32};

bool wf_rows_locate(const struct wf_tensor *tensor, uint64_t element, struct wf_run *run)
{
    if (tensor->layout != &of_blocks && tensor->layout != &of_values)
        return false;
    *run = locate(tensor, element);
    return true;
}

static struct unit unit_of(const struct wf_tensor *tensor)
{
    if (tensor->dtype)
        return (struct unit){tensor->dtype->block_elements, tensor->dtype->block_bytes};
    uint64_t row = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    uint64_t rows = tensor->elements / row;
    return tensor->raw_bytes % rows == 0 ? (struct unit){row, tensor->raw_bytes / rows}
                                         : (struct unit){tensor->elements, tensor->raw_bytes};
}

static struct wf_tensor *new_rows(struct wf_model *model, const struct wf_tensor *const *inputs,
                                  size_t count, struct rows rows, const uint64_t *shape,
                                  uint32_t rank, struct wf_error *error)
{
    struct wf_tensor *tensor = wf_model_new_view(model, inputs[0], shape, rank, error);
    if (!tensor || (count > 1 && !wf_model_set_inputs(model, tensor, inputs, count, error)))
        return NULL;
    rows.unit = unit_of(inputs[0]);
    tensor->raw_bytes = tensor->elements / rows.unit.elements * rows.unit.bytes;
    if (tensor->elements == rows.pick.run)
        tensor->offset += rows.pick.first / rows.unit.elements * rows.unit.bytes;
    else
        tensor->source = NULL;
    tensor->layout = tensor->dtype ? &of_blocks : &of_values;
    tensor->layout_data = wf_arena_copy(&model->arena, &rows, sizeof rows);
    if (tensor->layout_data)
        return tensor;
    wf_error_set_memory(error);
    return NULL;
}

struct wf_tensor *wf_rows_pick(struct wf_model *model, const struct wf_tensor *input,
                               struct wf_pick pick, const uint64_t *shape, uint32_t rank,
                               struct wf_error *error)
{
    uint64_t unit = unit_of(input).elements;
    bool cuts_blocks = pick.first % unit != 0 || pick.run % unit != 0;
    for (size_t i = 0; i < WF_PICK_AXES; i++)
        cuts_blocks |= pick.axes[i].step % unit != 0;
    if (cuts_blocks)
        input = wf_computed_map(model, input, NULL, error);
    return input ? new_rows(model, &input, 1, (struct rows){.pick = pick}, shape, rank, error)
                 : NULL;
}

static bool is_stored_alike(const struct wf_tensor *a, const struct wf_tensor *b)
{
    return strcmp(a->dtype_name, b->dtype_name) == 0 && a->dtype == b->dtype &&
           a->big_endian == b->big_endian && unit_of(a).elements == unit_of(b).elements &&
           unit_of(a).bytes == unit_of(b).bytes;
}

struct wf_tensor *wf_rows_join(struct wf_model *model, const struct wf_tensor *const *inputs,
                               size_t count, uint64_t rounds, const uint64_t *shape, uint32_t rank,
                               struct wf_error *error)
{
    bool keeps_blocks = true;
    for (size_t i = 0; i < count; i++)
        keeps_blocks &= is_stored_alike(inputs[0], inputs[i]) &&
                        inputs[i]->elements / rounds % unit_of(inputs[i]).elements == 0;

    const struct wf_tensor *computed[WF_MAX_JOINED];
    for (size_t i = 0; !keeps_blocks && i < count; i++) {
        computed[i] = wf_computed_map(model, inputs[i], NULL, error);
        if (!computed[i])
            return NULL;
    }
    return new_rows(model, keeps_blocks ? inputs : computed, count, (struct rows){.rounds = rounds},
                    shape, rank, error);
}
