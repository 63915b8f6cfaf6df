#include "core/open/training.h"

#include "core/base/text.h"

extern wf_training_finder wf_dcp_find, wf_rank_files_find, wf_distributed_safetensors_find,
    wf_zero_find;

static wf_training_finder *const finders[] = {
    wf_dcp_find, wf_rank_files_find, wf_distributed_safetensors_find, wf_zero_find, NULL,
};

/* A trainer that has saved these beside its ranks' files means them to be the model. */
static const char whole_weights[] =
    "model.safetensors model.safetensors.index.json pytorch_model.bin "
    "pytorch_model.bin.index.json adapter_model.safetensors adapter_model.bin";

static bool find(struct wf_search *search, const struct wf_training_place *place,
                 struct wf_file_set *set)
{
    for (wf_training_finder *const *finder = finders; *finder && set->count == 0; finder++)
        if (!(*finder)(search, place, set))
            return false;
    return true;
}

bool wf_training_find_in(struct wf_search *search, const char *folder, struct wf_file_set *set)
{
    struct wf_training_place place = {.folder = folder};
    *set = (struct wf_file_set){0};
    if (!wf_search_list(search, folder, &place.listing))
        return false;
    for (size_t i = 0; i < place.listing.count; i++)
        if (wf_is_among(wf_str_of(place.listing.names[i]), whole_weights))
            return true;
    return find(search, &place, set);
}

bool wf_training_find_around(struct wf_search *search, const char *path, struct wf_file_set *set)
{
    struct wf_training_place place = {wf_search_parent(search, path), .path = path};
    *set = (struct wf_file_set){0};
    return place.folder && find(search, &place, set);
}
