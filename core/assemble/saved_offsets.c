#include "core/assemble/saved_offsets.h"

#include "core/base/limits.h"
#include "core/ops/boxes.h"

#include <inttypes.h>

#define KEY "DCP_SHARDING_INFO"

/* The extents that a language model's config gives, by the ends of the tensors' names. */
static const struct {
    const char *end;
    uint32_t axis;
    const char *setting;
} known_extents[] = {
    {"embed_tokens.weight", 0, "vocab_size"},
    {"word_embeddings.weight", 0, "vocab_size"},
    {"wte.weight", 0, "vocab_size"},
    {"lm_head.weight", 0, "vocab_size"},
    {"input_layernorm.weight", 0, "hidden_size"},
    {"self_attn.o_proj.weight", 0, "hidden_size"},
    {"mlp.up_proj.weight", 0, "intermediate_size"},
    {"mlp.up_proj.weight", 1, "hidden_size"},
    {"mlp.down_proj.weight", 1, "intermediate_size"},
};

/* An empty slice lies at the end of its tensor, or has offsets that mean nothing. */
static bool read_offsets(const struct wf_json *list, const struct wf_tensor *slice,
                         uint64_t *offsets)
{
    bool is_valid = wf_json_is_array(list) && wf_json_count(list) == slice->rank;
    for (uint32_t i = 0; is_valid && i < slice->rank; i++)
        is_valid =
            wf_json_natural(wf_json_at(list, i), &offsets[i]) && offsets[i] <= WF_MAX_ELEMENTS;
    if (!is_valid)
        memset(offsets, 0, slice->rank * sizeof *offsets);
    return is_valid || slice->elements == 0;
}

static struct wf_sliced *sliced_of(struct wf_saved_offsets *slices, const struct wf_tensor *slice)
{
    struct wf_sliced *sliced = wf_map_get(&slices->by_name, slice->name.stored);
    if (sliced)
        return sliced;
    sliced = wf_arena_alloc(&slices->arena, 1, sizeof *sliced);
    if (!sliced || !wf_map_put(&slices->by_name, slice->name.stored, sliced))
        return NULL;
    sliced->path = wf_tensor_path(slice);
    *(slices->last ? &slices->last->next : &slices->first) = sliced;
    return slices->last = sliced;
}

static bool add_slice(struct wf_saved_offsets *slices, const struct wf_tensor *slice,
                      const struct wf_json *info, struct wf_error *error)
{
    uint64_t *offsets = wf_arena_alloc(&slices->arena, slice->rank, sizeof *offsets);
    struct wf_sliced *sliced = offsets ? sliced_of(slices, slice) : NULL;
    if (!sliced)
        return wf_fail_memory(error);
    if (!read_offsets(info, slice, offsets))
        return wf_fail(error, KEY " has no valid offsets for tensor %s",
                       WF_ESCAPED(slice->name.stored));
    wf_buffer_add(&sliced->tiles, &(struct wf_tile){slice, offsets}, sizeof(struct wf_tile));
    sliced->count++;
    return !sliced->tiles.failed || wf_fail_memory(error);
}

bool wf_saved_offsets_read(struct wf_saved_offsets *slices, struct wf_model *file,
                           struct wf_error *error)
{
    const struct wf_value *text = wf_model_value(file, KEY);
    if (strcmp(file->format, "safetensors") != 0 || !text || text->type != WF_STRING)
        return wf_fail(error, "it is named as a rank's safetensors file, but has no " KEY
                              " in its header; -o single shows one file");
    struct wf_arena arena = {0};
    struct wf_map offsets = {0};
    const struct wf_json *root = wf_json_parse(text->string, &arena, error);
    bool ok = root || wf_fail_in(error, KEY);
    WF_JSON_EACH(member, root) {
        const struct wf_json *list = wf_json_get(member, "saved_offsets");
        ok = ok && (!list || wf_map_put(&offsets, wf_json_name(member), (void *)list) ||
                    wf_fail_memory(error));
    }
    for (uint32_t i = 0; ok && i < file->tensor_count; i++)
        ok = add_slice(slices, file->tensors[i],
                       wf_map_get(&offsets, file->tensors[i]->name.stored), error);
    file->tensor_count = 0;
    wf_model_remove_keys(file, KEY);
    wf_map_free(&offsets);
    wf_arena_free(&arena);
    return ok;
}

bool wf_saved_offsets_join(struct wf_saved_offsets *slices, struct wf_model *model,
                           struct wf_error *error)
{
    for (struct wf_sliced *sliced = slices->first; sliced; sliced = sliced->next) {
        const struct wf_tile *tiles = (const void *)sliced->tiles.data;
        uint64_t shape[WF_MAX_RANK] = {0};
        for (const struct wf_tile *tile = tiles; tile < tiles + sliced->count; tile++)
            for (uint32_t i = 0; i < tile->values->rank; i++)
                shape[i] = wf_max(shape[i], tile->offsets[i] + tile->values->shape[i]);
        struct wf_tensor *whole = wf_join(
            model, &(struct wf_tiling){shape, tiles->values->rank, tiles, sliced->count}, error);
        if (!whole || !wf_model_list_tensor(model, whole, error))
            return false;
        sliced->whole = whole;
    }
    return true;
}

/* A tower for images or sound may have the same names with sizes of its own. */
static bool is_of_language_model(struct wf_str name)
{
    return !wf_str_contains(name, "vis") && !wf_str_contains(name, "audio");
}

bool wf_saved_offsets_check_sizes(const struct wf_saved_offsets *slices,
                                  const struct wf_json *config, bool *is_proven,
                                  struct wf_error *error)
{
    const struct wf_json *text = wf_json_get(config, "text_config");
    *is_proven = false;
    if (wf_json_get(config, "quantization_config")) /* Packed weights have other shapes. */
        return true;
    for (size_t i = 0; i < WF_COUNT(known_extents); i++) {
        uint32_t axis = known_extents[i].axis;
        uint64_t stated;
        if (!wf_json_natural(wf_json_get(text ? text : config, known_extents[i].setting), &stated))
            continue;
        for (const struct wf_sliced *sliced = slices->first; sliced; sliced = sliced->next) {
            const struct wf_tensor *whole = sliced->whole;
            const struct wf_tile *tile = (const void *)sliced->tiles.data;
            if (axis >= whole->rank ||
                !wf_str_ends_with(whole->name.stored, known_extents[i].end) ||
                !is_of_language_model(whole->name.stored))
                continue;
            if (whole->shape[axis] < stated)
                return wf_fail(error,
                               "the last rank's file is missing: tensor %s ends at %" PRIu64
                               ", and the config's %s is %" PRIu64,
                               WF_ESCAPED(whole->name.stored), whole->shape[axis],
                               known_extents[i].setting, stated);
            *is_proven |= whole->shape[axis] == stated && tile->values->shape[axis] < stated;
        }
    }
    return true;
}

void wf_saved_offsets_free(struct wf_saved_offsets *slices)
{
    for (struct wf_sliced *sliced = slices->first; sliced; sliced = sliced->next)
        wf_buffer_free(&sliced->tiles);
    wf_map_free(&slices->by_name);
    wf_arena_free(&slices->arena);
}
