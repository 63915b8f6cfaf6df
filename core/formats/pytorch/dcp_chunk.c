#include "core/formats/pytorch/dcp_chunk.h"

#include "core/formats/pytorch/archive.h"
#include "core/formats/pytorch/tensor.h"
#include "core/ops/read.h"

#include <inttypes.h>
#include <stdlib.h>

/* torch writes no comment, so the end record of each zip comes last. */
#define END_RECORD_BYTES 22
#define SIGNATURE_BYTES 4

#define FOREIGN "the file is damaged, or from another run than its .metadata"

/* The chunks' own model is finished by the time they are read, so another owns what is found. */
struct wf_dcp_chunks {
    pthread_mutex_t lock;
    struct wf_model *found;
};

struct chunk {
    struct wf_dcp_chunks *chunks;
    const struct wf_tensor *_Atomic found;
};

static void free_chunks(void *object)
{
    struct wf_dcp_chunks *chunks = object;
    wf_model_close(chunks->found);
    pthread_mutex_destroy(&chunks->lock);
    free(chunks);
}

struct wf_dcp_chunks *wf_dcp_chunks_new(struct wf_model *model, struct wf_error *error)
{
    struct wf_dcp_chunks *chunks = wf_alloc(sizeof *chunks, error);
    if (!chunks)
        return NULL;
    pthread_mutex_init(&chunks->lock, NULL);
    if (!wf_arena_own(&model->arena, chunks, free_chunks))
        return wf_check_memory(NULL, error);
    chunks->found = wf_model_new(error);
    return chunks->found ? chunks : NULL;
}

bool wf_dcp_read_zip(struct wf_zip *zip, struct wf_error *error)
{
    const struct wf_source *source = zip->source;
    char start[SIGNATURE_BYTES] = "";
    char end[SIGNATURE_BYTES] = "";
    if (source->bytes >= END_RECORD_BYTES &&
        !(wf_source_read(source, 0, sizeof start, start, NULL, error) &&
          wf_source_read(source, source->bytes - END_RECORD_BYTES, sizeof end, end, NULL, error)))
        return false;
    if (memcmp(start, "PK\3\4", sizeof start) != 0 || memcmp(end, "PK\5\6", sizeof end) != 0)
        return wf_fail(error, "no zip of torch.save starts and ends there; " FOREIGN);
    return wf_zip_read(zip, error) &&
           (wf_zip_is_stored(zip) ||
            wf_fail(error, "it is compressed, which weightfs does not read"));
}

static bool is_as_described(const struct wf_tensor *found, const struct wf_tensor *tensor)
{
    return strcmp(found->dtype_name, tensor->dtype_name) == 0 && found->rank == tensor->rank &&
           memcmp(found->shape, tensor->shape, tensor->rank * sizeof *tensor->shape) == 0;
}

static bool keep_view(const struct wf_tensor *tensor, const struct wf_torch_file *file,
                      struct wf_error *error)
{
    struct chunk *chunk = (struct chunk *)tensor->op_data;
    struct wf_torch_view view;
    const char *flaw;
    if (!wf_torch_parse_view(file, file->pickle.root, &view, &flaw))
        return wf_fail(error, "%s", flaw ? flaw : "it is not a plain tensor");
    if (file->big_endian)
        return wf_fail(error, "it is big-endian, which weightfs does not read in a chunk");

    pthread_mutex_lock(&chunk->chunks->lock);
    const struct wf_tensor *found =
        wf_torch_new_tensor(chunk->chunks->found, tensor->name.stored, &view, error);
    pthread_mutex_unlock(&chunk->chunks->lock);
    if (found)
        chunk->found = found;
    return found != NULL;
}

/* Threads that race each parse the zip, and find the same. */
static bool parse(const struct wf_tensor *tensor, const struct wf_cancel *cancel,
                  struct wf_error *error)
{
    uint64_t zip_bytes = tensor->raw_bytes + tensor->wrapping_bytes;
    struct wf_slice slice =
        wf_slice_of((struct wf_range){tensor->source, tensor->offset, zip_bytes});
    slice.cancel = cancel;
    struct wf_zip zip = {.source = &slice.source};
    struct wf_torch_file file = {0};
    bool ok = wf_dcp_read_zip(&zip, error) && wf_torch_read_archive(&file, &zip, error) &&
              keep_view(tensor, &file, error);
    wf_torch_free_pickle(&file);
    wf_imports_free(&file.imports);
    wf_zip_free(&zip);
    return ok;
}

static const struct wf_tensor *find(const struct wf_tensor *tensor, const struct wf_cancel *cancel,
                                    struct wf_error *error)
{
    const struct chunk *chunk = tensor->op_data;
    if (chunk->found || parse(tensor, cancel, error)) {
        if (is_as_described(chunk->found, tensor))
            return chunk->found;
        wf_error_set(error, "it has another shape or dtype; " FOREIGN);
    }
    wf_error_prefix(error, "the slice of tensor %s at byte %" PRIu64,
                    WF_ESCAPED(tensor->name.stored), tensor->offset);
    return NULL;
}

bool wf_dcp_chunk_check(const struct wf_tensor *tensor, struct wf_error *error)
{
    return find(tensor, NULL, error) != NULL;
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct wf_tensor *found = find(tensor, decoder->cancel, error);
    return found ? wf_input_read_raw(decoder, found, offset, bytes, out, error)
                 : wf_fail_in(error, "%s", tensor->source->path);
}

bool wf_dcp_chunk_defer(struct wf_model *model, struct wf_dcp_chunks *chunks,
                        struct wf_tensor *tensor, uint64_t zip_bytes, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = read_raw};
    struct chunk *chunk = wf_model_alloc(model, 1, sizeof *chunk, error);
    if (!chunk)
        return false;
    chunk->chunks = chunks;
    tensor->wrapping_bytes = zip_bytes - tensor->raw_bytes;
    tensor->op = &op;
    tensor->op_data = chunk;
    return true;
}
