/*
 * libweightfs: a model's tensors, and the tree that weightfs would mount, with no mount.
 * Compile with `pkg-config --cflags --libs weightfs`.
 *
 * Errors   A call that fails returns NULL or -1, sets errno, and leaves one sentence for
 *          weightfs_error. The library never prints or exits.
 * Threads  Any call may be made from any thread, and threads may share any handle. Only closing a
 *          handle must wait until no other call uses it.
 * fork     Open handles work in the parent and in the child. fork pauses the reads in progress.
 * Reads    A read fills its whole range with the model's original data, or fails. A large one runs
 *          on as many threads as the option `threads` allows.
 *
 * The library leaves the locale, signal handlers and resource limits alone.
 */
#ifndef WEIGHTFS_H
#define WEIGHTFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct weightfs_model weightfs_model;
typedef struct weightfs_tensor weightfs_tensor;
typedef struct weightfs_file weightfs_file;

/* Such as "0.2.0". */
const char *weightfs_version(void);

/* Why this thread's last call failed, as one printable line. It lasts until the next failure. */
const char *weightfs_error(void);

/*
 * Makes this thread's long reads and diffs interruptible. Every 25 ms or so they call
 * `is_requested` on this thread, and fail with EINTR if it returns nonzero. NULL turns that off.
 */
void weightfs_set_interrupt(int (*is_requested)(void *argument), void *argument);

/* Frees a string that a call has returned for the caller to free. Takes NULL. */
void weightfs_free(char *text);

/*
 * Opens a path or URL, and reads only its headers. `options` is NULL, or a list that ends with
 * NULL. Each is one option of the program's -o, with no quoting, such as "lora=./adapter".
 */
weightfs_model *weightfs_open(const char *operand, const char *const *options);

/* Close the model's files first. Its tensors and strings end with it. Takes NULL. */
void weightfs_close(weightfs_model *model);

/* The tensors are in the order of the tree. An index past the last fails with ENOENT. */
size_t weightfs_tensor_count(const weightfs_model *model);
const weightfs_tensor *weightfs_tensor_at(const weightfs_model *model, size_t index);

/* Takes the name of a folder in tensors/. Fails with ENOENT. */
const weightfs_tensor *weightfs_tensor_find(const weightfs_model *model, const char *name);

/* The name of its folder in tensors/, which is escaped and safe to print. */
const char *weightfs_tensor_name(const weightfs_tensor *tensor);

/* The name as the model has it. It may hold any byte, and does not end with NUL. */
const char *weightfs_tensor_stored_name(const weightfs_tensor *tensor, size_t *bytes);

/* Such as "Q4_K". */
const char *weightfs_tensor_dtype(const weightfs_tensor *tensor);

/* Gives the rank, and returns that many extents, in numpy's order. */
const uint64_t *weightfs_tensor_shape(const weightfs_tensor *tensor, size_t *rank);

uint64_t weightfs_tensor_raw_bytes(const weightfs_tensor *tensor);

/*
 * Read a range of a tensor's values, or of its stored bytes, and return 0. They fail with EINVAL
 * for a range past the end, and with EIO if the data cannot be read. The first fails with ENOENT
 * if the tensor has no f32. After a failure, `out` holds nothing of use.
 */
int weightfs_read_f32(weightfs_model *model, const weightfs_tensor *tensor, uint64_t first,
                      size_t count, float *out);
int weightfs_read_raw(weightfs_model *model, const weightfs_tensor *tensor, uint64_t offset,
                      size_t bytes, void *out);

/* The names in a folder of the tree, such as "views" or "", each with a newline. Free it. */
char *weightfs_list(weightfs_model *model, const char *path);

/* Opens a file of the tree, such as "metadata.json", "warnings.txt" or "views/gguf/Q8_0.gguf". */
weightfs_file *weightfs_file_open(weightfs_model *model, const char *path);

uint64_t weightfs_file_size(const weightfs_file *file);

/* Returns how many bytes it has read, which is fewer than `bytes` only at the end of the file. */
int64_t weightfs_file_read(weightfs_file *file, uint64_t offset, size_t bytes, void *out);

/* Takes NULL. */
void weightfs_file_close(weightfs_file *file);

/*
 * Compares the model `a` with each of the list `b`, which ends with NULL and may be empty if an
 * option changes `a`. Returns the text of `weightfs diff --json`; free it. A tolerance below 0 is
 * like giving none. That the models differ is no failure.
 */
char *weightfs_diff(const char *a, const char *const *b, const char *const *options,
                    double tolerance);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
