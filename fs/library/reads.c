/* The library's reads. Each is cut into pieces, which threads read straight into its buffer. */
#include "fs/library/handles.h"

/* A smaller piece is not worth a thread. A larger one would leave the other threads waiting. */
#define MIN_PIECE_BYTES (512 * WF_KIB)
#define MAX_PIECE_BYTES (4 * WF_MIB)

struct reading {
    weightfs_model *owner;
    const struct wf_tensor *tensor; /* NULL for a file */
    bool is_raw;
    struct wf_node file;
    struct wf_read rest; /* in bytes, also for f32: what earlier attempts have left to read */

    size_t piece_bytes;
    pthread_mutex_t lock; /* guards the next two */
    size_t first_failure; /* as an offset into `rest` */
    struct wf_error *error;
};

static bool read_range(const struct reading *reading, struct wf_read *read, struct wf_error *error)
{
    if (!reading->tensor)
        return wf_tree_read(reading->owner->tree, reading->file, read, error);
    if (reading->is_raw)
        return wf_tensor_read_raw(read->decoder, reading->tensor, read->offset, read->bytes,
                                  read->out, error);
    return wf_tensor_read_f32(read->decoder, reading->tensor, read->offset / sizeof(float),
                              read->bytes / sizeof(float), (float *)(void *)read->out, error);
}

static bool read_piece(void *context, size_t index)
{
    struct reading *reading = context;
    const struct wf_read *rest = &reading->rest;
    size_t at = index * reading->piece_bytes;
    struct wf_read piece = {rest->offset + at,
                            (size_t)wf_min(reading->piece_bytes, rest->bytes - at), rest->out + at,
                            rest->decoder};
    struct wf_error error;
    if ((index == 0 || wf_cancel_check(rest->decoder->cancel, &error)) &&
        read_range(reading, &piece, &error))
        return true;
    pthread_mutex_lock(&reading->lock);
    if (at < reading->first_failure) {
        reading->first_failure = at;
        *reading->error = error;
    }
    pthread_mutex_unlock(&reading->lock);
    return false;
}

/* Tells a server what is coming. A part of a computed tensor is left to the guess of read-ahead. */
static void announce(const struct reading *reading)
{
    const struct wf_tensor *tensor = reading->tensor;
    if (reading->is_raw)
        wf_input_expect(tensor, reading->rest.offset, reading->rest.bytes);
    else if (reading->rest.bytes / sizeof(float) == tensor->elements)
        wf_tensor_expect(tensor, false);
}

static bool read_rest(void *argument, const struct wf_cancel *cancel, struct wf_error *error)
{
    struct reading *reading = argument;
    struct wf_decoder decoder = reading->owner->runtime.context->decoder;
    decoder.cancel = cancel;
    /* The other kinds of file are text, or run their own passes on all cores. */
    unsigned threads =
        reading->tensor || wf_node_cost(reading->file) == WF_COST_BULK ? decoder.threads : 1;
    size_t bytes = reading->rest.bytes;
    reading->piece_bytes =
        (size_t)wf_min(wf_round_up(bytes / threads / 2 + 1, MIN_PIECE_BYTES), MAX_PIECE_BYTES);
    reading->rest.decoder = &decoder;
    reading->first_failure = bytes;
    reading->error = error;
    if (reading->tensor && bytes > MIN_PIECE_BYTES)
        announce(reading);
    bool ok = wf_parallel_for((size_t)wf_divide_up(bytes, reading->piece_bytes), threads,
                              read_piece, reading);
    size_t done = reading->first_failure;
    reading->rest = (struct wf_read){reading->rest.offset + done, bytes - done,
                                     .out = reading->rest.out + done};
    return ok;
}

static int read_tensor(weightfs_model *model, const struct wf_tensor *tensor, bool is_raw,
                       uint64_t first, size_t count, void *out)
{
    struct wf_error error;
    uint64_t total = is_raw ? tensor->raw_bytes : tensor->elements;
    size_t unit = is_raw ? 1 : sizeof(float);
    if (!is_raw && !tensor->has_f32) {
        wf_error_set(&error, "tensor %s is %s, and has no f32; the model's warnings say why",
                     tensor->name.shown, tensor->dtype_name);
        error.code = ENOENT;
    } else if (first > total || count > total - first) {
        wf_error_set_errno(&error, EINVAL, "the range passes the end of %s", tensor->name.shown);
    } else {
        struct reading reading = {model, tensor, is_raw,
                                  .rest = {first * unit, count * unit, .out = out},
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
        return count == 0 || wf_call(read_rest, &reading) ? 0 : -1;
    }
    wf_call_report(&error);
    return -1;
}

int weightfs_read_f32(weightfs_model *model, const weightfs_tensor *tensor, uint64_t first,
                      size_t count, float *out)
{
    return read_tensor(model, wf_tensor_of(tensor), false, first, count, out);
}

int weightfs_read_raw(weightfs_model *model, const weightfs_tensor *tensor, uint64_t offset,
                      size_t bytes, void *out)
{
    return read_tensor(model, wf_tensor_of(tensor), true, offset, bytes, out);
}

int64_t weightfs_file_read(weightfs_file *file, uint64_t offset, size_t bytes, void *out)
{
    bytes = (size_t)wf_min(bytes, file->bytes - wf_min(offset, file->bytes));
    struct reading reading = {file->owner, .file = file->node, .rest = {offset, bytes, .out = out},
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    return bytes == 0 || wf_call(read_rest, &reading) ? (int64_t)bytes : -1;
}
