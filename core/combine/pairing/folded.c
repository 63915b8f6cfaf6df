/*
 * An exporter folds a BatchNorm into the convolution before it. This does the same to the other
 * model, with the exporter's arithmetic:
 *
 *     scale = gamma / sqrt(variance + epsilon)
 *     weight * scale, and (bias - mean) * scale + beta
 */
#include "core/base/text.h"
#include "core/combine/pairing/matching.h"
#include "core/ops/computed.h"

#include <math.h>

#define KEY_BYTES (2 * WF_NAME_MAX_BYTES)
#define CHANNELS_AT_ONCE 256

/* The inputs of the op. A layer without a bias has no input at VALUES for its folded bias. */
enum input {
    GAMMA,
    VARIANCE,
    MEAN,
    BETA,
    VALUES,
};

static const char *const endings[VALUES] = {"weight", "running_var", "running_mean", "bias"};

/* No checkpoint stores it. torch's default is first, and Keras's and YOLO's second. */
static const float epsilons[] = {1e-5F, 1e-3F, 1e-4F, 1e-6F};

struct folding {
    float epsilon;
    bool is_bias;
};

static bool read_folded(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct folding *folding = tensor->op_data;
    const struct wf_tensor *const *inputs = tensor->inputs;
    uint64_t width = tensor->elements / inputs[GAMMA]->elements;
    memset(out, 0, count * sizeof *out);
    if (tensor->input_count > VALUES &&
        !wf_input_read_f32(decoder, inputs[VALUES], first, count, out, error))
        return false;
    for (size_t done = 0; done < count;) {
        float norm[VALUES][CHANNELS_AT_ONCE];
        uint64_t channel = (first + done) / width;
        size_t channels = wf_min((first + count - 1) / width + 1 - channel, CHANNELS_AT_ONCE);
        for (int i = 0; i < (folding->is_bias ? VALUES : MEAN); i++)
            if (!wf_input_read_f32(decoder, inputs[i], channel, channels, norm[i], error))
                return false;
        for (size_t i = 0; i < channels; i++) {
            float scale = norm[GAMMA][i] / sqrtf(norm[VARIANCE][i] + folding->epsilon);
            for (size_t end = wf_min(count, (channel + i + 1) * width - first); done < end; done++)
                out[done] = folding->is_bias ? (out[done] - norm[MEAN][i]) * scale + norm[BETA][i]
                                             : out[done] * scale;
        }
    }
    return true;
}

/* A layer with a bias in the ONNX model, whose weight has a partner. */
struct layer {
    struct wf_pair *weight; /* NULL once a BatchNorm is folded into it */
    /* One of these two is NULL: the other model's layer may have no bias. */
    struct wf_pair *bias;
    struct wf_leftover *new_bias;
};

struct norm {
    struct wf_leftover *parts[VALUES];
    struct wf_str module; /* without its dot */
};

struct folder {
    struct wf_matching *matching;
    unsigned s; /* the side that has the BatchNorms */
    struct layer *layers;
    size_t layer_count;
    struct wf_map by_name; /* the layers, by the name of the weight on side `s` */
    size_t folded;
};

static struct wf_tensor *new_folded(const struct folder *folder, const struct norm *norm,
                                    const struct wf_tensor *values, struct folding folding)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_folded};
    const struct wf_tensor *inputs[VALUES + 1] = {[VALUES] = values};
    for (int i = 0; i < VALUES; i++)
        inputs[i] = norm->parts[i]->tensor;
    return wf_computed_new(folder->matching->pairing.owner, values ? values : inputs[BETA], &op,
                           &folding, sizeof folding, inputs, VALUES + (values != NULL),
                           folder->matching->error);
}

/* The distance between the first values of two tensors. It is negative if reading fails. */
static double distance_of_heads(const struct wf_matching *matching, const struct wf_tensor *a,
                                const struct wf_tensor *b)
{
    float values[2][4096];
    size_t count = wf_min(a->elements, WF_COUNT(values[0]));
    if (!matching->decoder || a->unreadable || b->unreadable)
        return 0;
    if (!wf_tensor_read_f32(matching->decoder, a, 0, count, values[0], matching->error) ||
        !wf_tensor_read_f32(matching->decoder, b, 0, count, values[1], matching->error))
        return -1;
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow((double)values[0][i] - values[1][i], 2);
    return sum;
}

/* Returns the folded weight, with the epsilon that brings it nearest to the exported one. */
static const struct wf_tensor *fold_weight(const struct folder *folder, const struct norm *norm,
                                           struct wf_pair *pair)
{
    const struct wf_tensor *best = NULL;
    double least = INFINITY;
    for (size_t i = 0; i < WF_COUNT(epsilons) && least > 0; i++) {
        const struct wf_tensor *folded = new_folded(folder, norm, *wf_pair_side(pair, folder->s),
                                                    (struct folding){epsilons[i], false});
        if (!folded)
            return NULL;
        double distance =
            distance_of_heads(folder->matching, folded, *wf_pair_side(pair, !folder->s));
        if (distance < 0)
            return NULL;
        if (!best || distance < least) {
            best = folded;
            least = distance;
        }
    }
    return best;
}

static bool fits(const struct folder *folder, const struct norm *norm, const struct layer *layer)
{
    if (!layer || !layer->weight)
        return false;
    uint64_t channels = layer->weight->a->shape[0];
    const struct wf_tensor *bias = layer->bias ? *wf_pair_side(layer->bias, folder->s) : NULL;
    for (int i = 0; i < VALUES; i++) {
        const struct wf_tensor *part = norm->parts[i]->tensor;
        if (!part || !part->has_f32 || part->elements != channels)
            return false;
    }
    return bias ? bias->has_f32 && bias->elements == channels : layer->new_bias->tensor != NULL;
}

static bool fold(struct folder *folder, const struct norm *norm, struct layer *layer)
{
    struct wf_matching *matching = folder->matching;
    struct wf_pairing *pairing = &matching->pairing;
    const struct wf_tensor *folded = fold_weight(folder, norm, layer->weight);
    const struct wf_tensor **weight = wf_pair_side(layer->weight, folder->s);
    if (!(*weight = wf_stand_in(pairing, folded, *weight, *weight, matching->error)))
        return false;

    const struct wf_tensor *old = layer->bias ? *wf_pair_side(layer->bias, folder->s) : NULL;
    const struct wf_tensor *origin = old ? old : norm->parts[BETA]->tensor;
    struct folding folding = {((const struct folding *)folded->op_data)->epsilon, true};
    const struct wf_tensor *bias = wf_stand_in(pairing, new_folded(folder, norm, old, folding),
                                               origin, origin, matching->error);
    if (!bias)
        return false;
    if (old)
        *wf_pair_side(layer->bias, folder->s) = bias;
    else
        wf_add_pair(matching, folder->s, bias, wf_take(matching, !folder->s, layer->new_bias));
    layer->weight->is_folded = true;
    (old ? layer->bias : &pairing->pairs[pairing->count - 1])->is_folded = true;
    for (int i = 0; i < VALUES; i++)
        wf_take(matching, folder->s, norm->parts[i]);
    layer->weight = NULL;
    folder->folded++;
    return true;
}

/* `parts` has the pair or the leftover of each tensor of the ONNX model. */
static bool add_layer(struct folder *folder, struct wf_pair *pair, const struct layer *parts)
{
    const struct wf_side *onnx = &folder->matching->pairing.sides[!folder->s];
    const struct wf_tensor *bias = wf_role_of(onnx, *wf_pair_side(pair, !folder->s))->bias;
    if (!bias || pair->a->rank < 2 || pair->a->elements == 0 || !pair->a->has_f32 ||
        !pair->b->has_f32 || wf_pair_fit(*pair) != WF_FIT_WHOLE)
        return true;
    struct layer layer = parts[bias->sequence];
    if (!layer.bias && !layer.new_bias)
        return true;
    layer.weight = pair;
    folder->layers[folder->layer_count] = layer;
    return wf_map_put(&folder->by_name, wf_str_of((*wf_pair_side(pair, folder->s))->name.shown),
                      &folder->layers[folder->layer_count++]);
}

static bool find_layers(struct folder *folder)
{
    struct wf_matching *matching = folder->matching;
    struct wf_pairing *pairing = &matching->pairing;
    const struct wf_model *onnx = pairing->sides[!folder->s].onnx;
    struct layer *parts = wf_arena_alloc(&matching->scratch, onnx->tensor_count + 1, sizeof *parts);
    folder->layers = wf_arena_alloc(&matching->scratch, pairing->count + 1, sizeof *parts);
    if (!parts || !folder->layers)
        return false;
    const struct wf_tensor *stored;
    WF_EACH_LEFTOVER(item, &matching->rest[!folder->s]) {
        if ((stored = wf_pairing_origin(onnx, item->tensor)))
            parts[stored->sequence] = (struct layer){.new_bias = item};
    }
    for (struct wf_pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++)
        if ((stored = wf_pairing_origin(onnx, *wf_pair_side(pair, !folder->s))))
            parts[stored->sequence] = (struct layer){.bias = pair};
    for (size_t i = 0; i < pairing->count; i++)
        if (!add_layer(folder, &pairing->pairs[i], parts))
            return false;
    return true;
}

/* The layer whose name is the norm's, with `word` in place of the `bytes` bytes at `at`. */
static struct layer *layer_named(const struct folder *folder, struct wf_str module, size_t at,
                                 size_t bytes, const char *word)
{
    char name[KEY_BYTES];
    struct wf_str after = wf_str_from(module, at + bytes);
    (void)wf_snprintf(name, sizeof name, "%.*s%s%.*s.weight", (int)at, module.data, word,
                      (int)after.bytes, after.data);
    return wf_map_get(&folder->by_name, wf_str_of(name));
}

/* bn1 follows conv1, and in a Sequential 4 follows 3. */
static struct layer *layer_by_name(const struct folder *folder, const struct norm *norm)
{
    static const char *const words[][2] = {
        {"normalization", "convolution"},
        {"batch_norm", "conv"},
        {"batchnorm", "conv"},
        {"norm", "conv"},
        {"bn", "conv"},
        {"bn", "fc"},
    };
    struct wf_str module = norm->module;
    for (size_t at = module.bytes; at-- > 0;)
        for (size_t i = 0; i < WF_COUNT(words); i++) {
            struct layer *layer =
                wf_str_starts_with(wf_str_from(module, at), words[i][0])
                    ? layer_named(folder, module, at, strlen(words[i][0]), words[i][1])
                    : NULL;
            if (fits(folder, norm, layer))
                return layer;
        }
    const char *dot = memrchr(module.data, '.', module.bytes);
    size_t at = dot ? (size_t)(dot + 1 - module.data) : 0;
    uint64_t number;
    char previous[24];
    if (!wf_str_to_natural(wf_str_from(module, at), &number))
        return NULL;
    (void)wf_snprintf(previous, sizeof previous, "%llu", (unsigned long long)number - 1);
    return layer_named(folder, module, at, module.bytes - at, previous);
}

/* Otherwise it is the first layer of the same parent that fits and has gained a bias. */
static struct layer *layer_by_parent(const struct folder *folder, const struct norm *norm,
                                     uint64_t *budget)
{
    const char *dot = memrchr(norm->module.data, '.', norm->module.bytes);
    size_t parent_bytes = dot ? (size_t)(dot + 1 - norm->module.data) : 0;
    for (size_t i = 0; i<folder->layer_count && * budget> 0; i++, --*budget) {
        struct layer *layer = &folder->layers[i];
        if (layer->new_bias && fits(folder, norm, layer) &&
            strncmp((*wf_pair_side(layer->weight, folder->s))->name.shown, norm->module.data,
                    parent_bytes) == 0)
            return layer;
    }
    return NULL;
}

static bool find_norm(const struct wf_map *by_key, struct wf_str name, struct norm *norm)
{
    if (!wf_str_strip_suffix(&name, ".running_var"))
        return false;
    norm->module = name;
    for (int i = 0; i < VALUES; i++) {
        char key[KEY_BYTES];
        (void)wf_snprintf(key, sizeof key, "%.*s.%s", (int)name.bytes, name.data, endings[i]);
        if (!(norm->parts[i] = wf_map_get(by_key, wf_str_of(key))))
            return false;
    }
    return true;
}

static bool fold_all(struct folder *folder)
{
    struct wf_leftovers *rest = &folder->matching->rest[folder->s];
    struct wf_map by_key = {0};
    uint64_t budget = 10000000; /* Real models need a thousandth of these steps. */
    bool ok = (wf_index_leftovers(rest, wf_str_of(""), &by_key) && find_layers(folder)) ||
              wf_fail_memory(folder->matching->error);
    for (int round = 0; round < 2; round++)
        WF_EACH_LEFTOVER(item, rest) {
            struct norm norm;
            if (!ok || !find_norm(&by_key, item->key, &norm))
                continue;
            struct layer *layer =
                round == 0 ? layer_by_name(folder, &norm) : layer_by_parent(folder, &norm, &budget);
            ok = !fits(folder, &norm, layer) || fold(folder, &norm, layer);
        }
    wf_map_free(&by_key);
    return ok;
}

bool wf_fold_batch_norms(struct wf_matching *matching)
{
    bool ok = true;
    for (unsigned s = 0; ok && s < 2; s++) {
        struct folder folder = {.matching = matching, .s = s};
        ok = !matching->pairing.sides[!s].onnx || matching->rest[s].left == 0 || fold_all(&folder);
        if (folder.folded > 0)
            wf_buffer_printf(&matching->pairing.notes,
                             "%c has BatchNorms folded into the layers before them, so %c's are "
                             "folded too (%zu).\n",
                             "AB"[!s], "AB"[s], folder.folded);
        wf_map_free(&folder.by_name);
    }
    return ok;
}
