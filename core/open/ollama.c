/*
 * Ollama's store:
 *
 *     manifests/HOST/NAMESPACE/MODEL/TAG    JSON, with a media type and a digest for each layer
 *     blobs/sha256-HEX
 *
 * The weights are one `model` layer, a GGUF, or else many `tensor` layers, each a safetensors file.
 * A manifest may instead list other manifests, which are blobs: one for each of Ollama's runners.
 */
#include "core/open/layouts.h"
#include "core/open/load.h"

#include <linux/limits.h>

#define MEDIA_PREFIX "application/vnd.ollama.image."
#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64

bool wf_ollama_is_manifest(const struct wf_json *root)
{
    return wf_json_get(wf_json_at(wf_json_get(root, "layers"), 0), "mediaType") ||
           wf_json_get(wf_json_at(wf_json_get(root, "manifests"), 0), "digest");
}

/* Returns the layer's kind, such as "model" or "projector". */
static const char *kind_of(const struct wf_json *layer)
{
    struct wf_str type = wf_json_string(wf_json_get(layer, "mediaType"));
    return wf_str_starts_with(type, MEDIA_PREFIX) ? type.data + strlen(MEDIA_PREFIX) : "";
}

static bool holds_weights(const char *kind)
{
    static const char *const kinds[] = {"model", "tensor", "projector", "adapter", "draft"};
    for (size_t i = 0; i < WF_COUNT(kinds); i++)
        if (strcmp(kind, kinds[i]) == 0)
            return true;
    return false;
}

/* Returns the nearest folder named `blobs` in the manifest's folder or above it. */
static const char *find_blobs(struct wf_search *search, const char *manifest_path)
{
    char real[PATH_MAX];
    const char *folder = wf_search_parent(search, manifest_path);
    const char *starts[] = {folder, manifest_path}; /* The manifest may be a link. */
    for (size_t i = 0; folder && search->store->ops->resolve && i < WF_COUNT(starts); i++) {
        if (!search->store->ops->resolve(starts[i], real, search->error))
            return NULL;
        for (char *end = real + strlen(real); end; end = strrchr(real, '/')) {
            *end = '\0';
            const char *blobs = wf_search_printf(search, "%s/blobs", real);
            if (!blobs || wf_search_is_folder(search, blobs))
                return blobs;
        }
    }
    if (folder)
        wf_error_set(search->error,
                     "%s: an Ollama manifest, but the folder blobs is missing above it",
                     manifest_path);
    return NULL;
}

static const char *blob_of(struct wf_search *search, const char *manifest_path, const char *blobs,
                           const struct wf_json *layer)
{
    struct wf_str digest = wf_json_string(wf_json_get(layer, "digest"));
    size_t prefix_bytes = strlen(DIGEST_PREFIX);
    if (wf_str_starts_with(digest, DIGEST_PREFIX) && digest.bytes == prefix_bytes + DIGEST_DIGITS &&
        strspn(digest.data + prefix_bytes, "0123456789abcdefABCDEF") == DIGEST_DIGITS)
        return wf_search_printf(search, "%s/sha256-%s", blobs, digest.data + prefix_bytes);
    wf_error_set(search->error,
                 "%s: the digest \"%.200s\" is not " DIGEST_PREFIX " and %d hex digits",
                 manifest_path, digest.data, DIGEST_DIGITS);
    return NULL;
}

static bool has_model_layer(const struct wf_json *layers)
{
    WF_JSON_EACH(layer, layers)
        if (strcmp(kind_of(layer), "model") == 0)
            return true;
    return false;
}

static bool gather_layers(struct wf_search *search, const char *path, const char *blobs,
                          const struct wf_json *layers, struct wf_file_set *set)
{
    bool wants_one = has_model_layer(layers);
    WF_JSON_EACH(layer, layers) {
        const char *kind = kind_of(layer);
        if (!holds_weights(kind))
            continue;
        const char *blob = blob_of(search, path, blobs, layer);
        if (!blob)
            return false;
        if (strcmp(kind, "adapter") == 0 && !wf_step_next(search->options, WF_STEP_LORA, NULL))
            wf_model_mark_partial(
                search->model, "Ollama applies an adapter to it; give that layer's blob as --lora");
        if (strcmp(kind, wants_one ? "model" : "tensor") != 0 || (wants_one && set->count > 0))
            wf_model_warn(search->model, path, "the %s layer is not shown; to see it, open %s",
                          kind, blob);
        else if (wf_search_is_missing(search, blob))
            return wf_fail(search->error, "%s: the blob %s is missing; run `ollama pull` again",
                           path, blob);
        else
            set->paths[set->count++] = blob;
    }
    return set->count > 0 ||
           wf_fail(search->error, "%s: the Ollama manifest has no model layer", path);
}

/* Reads the first manifest of a list that has been pulled, and warns of the others. */
static const struct wf_json *choose_manifest(struct wf_search *search, const char *path,
                                             const char *blobs, const struct wf_json *list)
{
    const char *chosen = NULL;
    WF_JSON_EACH(entry, list) {
        const char *blob = blob_of(search, path, blobs, entry);
        if (!blob)
            return NULL;
        if (wf_search_is_missing(search, blob))
            continue;
        if (chosen)
            wf_model_warn(search->model, path,
                          "the model for the runner \"%s\" is not shown; to see it, open %s",
                          WF_ESCAPED(wf_json_string(wf_json_get(entry, "runner"))), blob);
        else
            chosen = blob;
    }
    if (chosen)
        return wf_search_read_json(search, chosen, &search->model->access);
    wf_error_set(search->error,
                 "%s: the manifests that it lists are missing; run `ollama pull` again", path);
    return NULL;
}

bool wf_ollama_load(struct wf_search *search, const char *path, const struct wf_json *manifest)
{
    const char *blobs = find_blobs(search, path);
    if (blobs && !wf_json_first(wf_json_get(manifest, "layers")))
        manifest = choose_manifest(search, path, blobs, wf_json_get(manifest, "manifests"));
    if (!blobs || !manifest)
        return false;
    const struct wf_json *layers = wf_json_get(manifest, "layers");
    struct wf_file_set set = {
        .paths = wf_search_alloc(search, wf_json_count(layers), sizeof *set.paths),
    };
    return set.paths && gather_layers(search, path, blobs, layers, &set) &&
           wf_file_set_load(search, &set, "");
}
