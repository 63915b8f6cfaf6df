#include "core/open/llama_parts.h"

#include "core/base/map.h"
#include "core/base/text.h"
#include "core/open/shards.h"
#include "core/ops/boxes.h"
#include "core/ops/sample.h"

#include <inttypes.h>

#define META_START "consolidated."
#define EMBEDDINGS "tok_embeddings.weight"
#define SINGLE_HINT "use -o single to open one part alone"
#define MAX_PARTS 100 /* Meta's names have two digits. */

extern const struct wf_format wf_format_legacy;

enum cut {
    COPIED,
    BY_ROWS,
    BY_KEY_HEADS, /* by rows, but with more parts than heads, neighbours have the same head */
    BY_COLUMNS,
    BY_EITHER, /* by columns in Llama 1 and 2, and by rows in Llama 3 */
};

static const struct {
    const char *end;
    enum cut cut;
} cuts[] = {
    {".attention.wq.weight", BY_ROWS},
    {".attention.wk.weight", BY_KEY_HEADS},
    {".attention.wv.weight", BY_KEY_HEADS},
    {".attention.wo.weight", BY_COLUMNS},
    {".feed_forward.w1.weight", BY_ROWS},
    {".feed_forward.w2.weight", BY_COLUMNS},
    {".feed_forward.w3.weight", BY_ROWS},
    {"output.weight", BY_ROWS},
    {EMBEDDINGS, BY_EITHER},
    {"norm.weight", COPIED},
    {"rope.freqs", COPIED},
};

struct parts {
    struct wf_search *search;
    const struct wf_file_set *set;
    uint64_t width;     /* of the model */
    uint64_t key_heads; /* 0 where unknown */
    uint64_t head_width;

    uint32_t tensor_count; /* of each part */
    struct wf_map slices;  /* by name, the tensors of all parts */
};

static bool is_metas(const char *name)
{
    return wf_glob_matches(META_START "[0-9][0-9].pth", name, 0);
}

/* Returns the number of a part, and takes it off the name of a ggml file. */
static uint64_t take_number(struct wf_str *name)
{
    uint64_t number = 0;
    const char *dot = strrchr(name->data, '.');
    if (is_metas(name->data))
        wf_str_to_natural((struct wf_str){name->data + strlen(META_START), 2}, &number);
    else if (dot && wf_str_to_natural(wf_str_of(dot + 1), &number))
        name->bytes = (size_t)(dot - name->data);
    return number;
}

static const char *name_of_part(struct wf_search *search, const char *name, size_t index)
{
    struct wf_str stem = wf_str_of(name);
    take_number(&stem);
    if (is_metas(name))
        return wf_search_printf(search, META_START "%02zu.pth", index);
    return index == 0 ? wf_search_printf(search, "%.*s", (int)stem.bytes, name)
                      : wf_search_printf(search, "%.*s.%zu", (int)stem.bytes, name, index);
}

static const char *path_of_part(struct wf_search *search, const char *path, size_t index)
{
    const char *own = wf_path_name(path);
    const char *name = name_of_part(search, own, index);
    return name ? wf_search_printf(search, "%.*s%s", (int)(own - path), path, name) : NULL;
}

const char *wf_llama_first_part(struct wf_search *search, const char *name,
                                const struct wf_format *format)
{
    bool is_ggmls = format == &wf_format_legacy && wf_glob_matches("*.[1-7]", name, 0);
    return is_ggmls || is_metas(name) ? name_of_part(search, name, 0) : name;
}

static const struct wf_tensor *find_matrix(const struct wf_model *model, const char *name)
{
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (tensor->rank == 2 && tensor->elements > 0 && wf_str_is(tensor->name.stored, name))
            return tensor;
    }
    return NULL;
}

/* No file counts the parts, but a matrix whose whole width is known does. */
static uint64_t count_by_columns(const struct wf_tensor *slice, uint64_t width)
{
    return slice && width > 0 && width % slice->shape[1] == 0 ? width / slice->shape[1] : 1;
}

static uint64_t count_ggmls(struct parts *parts, const struct wf_model *part)
{
    const struct wf_value *width = wf_model_value(part, "hparams.n_embd");
    if (!width || !wf_value_as_natural(width, &parts->width))
        return 1;
    uint64_t count = count_by_columns(find_matrix(part, EMBEDDINGS), parts->width);
    return count == 2 || count == 4 || count == 8 ? count : 1;
}

static uint64_t natural_of(const struct wf_json *params, const char *name)
{
    uint64_t natural;
    return wf_json_natural(wf_json_get(params, name), &natural) ? natural : 0;
}

/* The heads together are as wide as the model, unless params.json gives their width. */
static bool count_metas(struct parts *parts, const struct wf_model *part, uint64_t *count)
{
    struct wf_search *search = parts->search;
    const struct wf_tensor *output = find_matrix(part, "layers.0.attention.wo.weight");
    if (!output)
        return true;
    struct wf_side_files files = {
        search->store, search->options->single ? NULL : parts->set->folder, &search->scratch,
        wf_model_new(search->error), parts->set->paths[0]};
    const struct wf_json *params;
    bool ok = files.notes && wf_side_file_load(&files, "params.json", &params, search->error);
    wf_model_close(files.notes); /* Its warnings come when the file gives its keys. */
    if (!ok)
        return false;

    uint64_t heads = natural_of(params, "n_heads");
    uint64_t all_heads;
    parts->width = output->shape[0];
    if (!wf_multiply(heads, natural_of(params, "head_dim"), &all_heads) || all_heads == 0)
        all_heads = parts->width;
    parts->key_heads = natural_of(params, "n_kv_heads");
    parts->head_width = heads > 0 ? all_heads / heads : 0;
    *count = count_by_columns(output, all_heads);
    return true;
}

static bool are_alike(const struct wf_tensor *a, const struct wf_tensor *b)
{
    return a->dtype && a->dtype == b->dtype && a->big_endian == b->big_endian &&
           a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

static bool add_slice(struct parts *parts, const struct wf_tensor *slice, size_t index)
{
    struct wf_error *error = parts->search->error;
    const struct wf_tensor **slices = wf_map_get(&parts->slices, slice->name.stored);
    if (!slices && index == 0) {
        slices = wf_search_alloc(parts->search, parts->set->count, sizeof *slices);
        if (!slices || !wf_map_put(&parts->slices, slice->name.stored, slices))
            return wf_fail_memory(error);
    }
    if (slices && !slices[index] && are_alike(index > 0 ? slices[0] : slice, slice)) {
        slices[index] = slice;
        return true;
    }
    return wf_fail(error,
                   "its tensor %s has no match of that shape and type in the first part, so they "
                   "are parts of different models; " SINGLE_HINT,
                   WF_ESCAPED(slice->name.stored));
}

/* The first part alone keeps its keys and its list of tensors. */
static bool visit_part(struct wf_model *part, const struct wf_format *format, size_t index,
                       void *context, struct wf_error *error)
{
    (void)format;
    struct parts *parts = context;
    if (index == 0)
        parts->tensor_count = part->tensor_count;
    if (part->tensor_count != parts->tensor_count)
        return wf_fail(error,
                       "it has %u tensors and the first part has %u, so one is cut short or "
                       "belongs to another model; " SINGLE_HINT,
                       part->tensor_count, parts->tensor_count);
    for (uint32_t i = 0; i < part->tensor_count; i++)
        if (!add_slice(parts, part->tensors[i], index))
            return false;
    if (index > 0)
        part->tensor_count = part->key_count = 0;
    return true;
}

static struct wf_tensor *join_slices(const struct parts *parts, struct wf_model *model,
                                     const struct wf_tensor **slices, enum cut cut)
{
    const struct wf_tensor *first = slices[0];
    size_t count = parts->set->count;
    if (cut == BY_KEY_HEADS && parts->key_heads > 0 && count % parts->key_heads == 0 &&
        first->shape[0] == parts->head_width) {
        for (size_t i = 0; i < parts->key_heads; i++)
            slices[i] = slices[i * (count / parts->key_heads)];
        count = (size_t)parts->key_heads;
    }
    bool by_columns = cut == BY_COLUMNS || (cut == BY_EITHER && first->shape[1] != parts->width);
    uint64_t shape[] = {first->shape[0], first->shape[1]};
    if (!wf_multiply(shape[by_columns], count, &shape[by_columns]))
        shape[by_columns] = UINT64_MAX; /* which passes the limit on elements */
    struct wf_tensor *whole =
        wf_concat(model, slices, count, by_columns ? shape[0] : 1, shape, 2, parts->search->error);
    for (size_t i = 0; whole && i < count; i++)
        whole->has_f32 &= slices[i]->has_f32;
    return whole;
}

static bool join_tensor(const struct parts *parts, struct wf_model *model,
                        struct wf_tensor **tensor)
{
    const struct wf_tensor *first = *tensor;
    size_t row = 0;
    while (row < WF_COUNT(cuts) && !wf_str_ends_with(first->name.stored, cuts[row].end))
        row++;
    if (row < WF_COUNT(cuts) && cuts[row].cut == COPIED && first->rank == 1)
        return true;
    if (row == WF_COUNT(cuts) || cuts[row].cut == COPIED || first->rank != 2 ||
        first->elements == 0 || first->shape[1] % first->dtype->block_elements != 0)
        return wf_fail(parts->search->error,
                       "%s: tensor %s is none of a plain Llama's, so it is not known how to join "
                       "its slices; " SINGLE_HINT,
                       parts->set->paths[0], WF_ESCAPED(first->name.stored));
    *tensor =
        join_slices(parts, model, wf_map_get(&parts->slices, first->name.stored), cuts[row].cut);
    return *tensor != NULL;
}

/* A base model and its chat model have the same shapes, but their norms tell them apart. */
static bool compare_norms(const struct parts *parts, struct wf_model *model)
{
    const struct wf_tensor **copies = wf_map_get(&parts->slices, wf_str_of("norm.weight"));
    for (size_t i = 1; copies && i < parts->set->count; i++) {
        bool are_equal = true;
        if (!copies[0]->unreadable && !copies[i]->unreadable &&
            !wf_tensors_look_equal(copies[0], copies[i], &are_equal, parts->search->error))
            return false;
        if (!are_equal)
            wf_model_warn(model, parts->set->paths[i],
                          "its norm.weight differs from the first part's, which is shown. Is it a "
                          "part of another model?");
    }
    return true;
}

static bool load_parts(struct parts *parts, struct wf_model *model)
{
    bool ok = wf_shards_load(parts->search, parts->set, model, visit_part, parts);
    for (uint32_t i = 0; ok && i < model->tensor_count; i++)
        ok = join_tensor(parts, model, &model->tensors[i]);
    ok = ok && compare_norms(parts, model);
    wf_map_free(&parts->slices);
    return ok;
}

/* A numbered file past the last part shows that the count is wrong, or that the file is a stray. */
static bool check_count(struct wf_search *search, const char *path, uint64_t count)
{
    struct wf_str name = wf_str_of(wf_path_name(path));
    if (count > MAX_PARTS)
        return wf_fail(search->error, "%s: more parts than the limit of %u", path, MAX_PARTS);
    const char *next = take_number(&name) >= count ? path : path_of_part(search, path, count);
    if (!next)
        return false;
    return wf_search_is_missing(search, next) ||
           wf_fail(search->error,
                   "%s: by the shapes of its tensors the model has %" PRIu64
                   " part%s, so %s does not belong to it, or it is no plain Llama; " SINGLE_HINT,
                   path, count, count == 1 ? "" : "s", wf_path_name(next));
}

bool wf_llama_parts_join(struct wf_search *search, struct wf_file_set *set, struct wf_model **model)
{
    const char *path = set->paths[0];
    struct parts parts = {search, set, .width = 0};
    bool is_meta = is_metas(wf_path_name(path));
    uint64_t count = wf_str_starts_with(wf_str_of((*model)->format), "gg") && !is_meta
                         ? count_ggmls(&parts, *model)
                         : 1;
    if (is_meta && !count_metas(&parts, *model, &count))
        return false;
    if (count > 1 && search->options->single) {
        wf_model_mark_partial(*model, WF_PARTIAL_SLICES);
        wf_model_warn(
            *model, path,
            "this is one of %" PRIu64 " parts, and each matrix is a slice of the whole one", count);
    }
    if (search->options->single || (count == 1 && !is_meta))
        return true;
    if (!check_count(search, path, count))
        return false;
    if (count == 1)
        return true;

    *set = (struct wf_file_set){set->folder, wf_search_alloc(search, count, sizeof *set->paths),
                                .count = (size_t)count};
    for (size_t i = 0; set->paths && i < count; i++)
        if (!(set->paths[i] = path_of_part(search, path, i)))
            return false;
    if (!set->paths || !wf_file_set_check_present(search, set, path))
        return false;
    wf_model_close(*model);
    *model = wf_model_new(search->error);
    return *model && load_parts(&parts, *model);
}
