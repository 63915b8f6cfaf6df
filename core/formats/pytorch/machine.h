/* The state of a pickle's stack machine, and the steps that its opcodes are made of. */
#ifndef WF_PYTORCH_MACHINE_H
#define WF_PYTORCH_MACHINE_H

#include "core/formats/pytorch/object.h"
#include "core/io/stream.h"

/* Enough for about 650,000 tensors in one file. */
#define WF_MAX_PICKLE_MEMORY_BYTES (512 * WF_MIB)

/* Zero all but the first three fields. A step that overruns the stream may set no error. */
struct wf_machine {
    struct wf_pickle *pickle;
    struct wf_stream *stream;
    struct wf_error *error;
    uint64_t opcode_position;
    struct wf_buffer stack; /* of struct wf_py */
    struct wf_buffer marks; /* of size_t: the depth of the stack at each */
    struct wf_buffer memo;  /* of struct wf_py */
    size_t used_bytes;
};

/* For a `count` of values: all since the last mark, which goes too. */
#define WF_TO_MARK UINT8_MAX

void wf_machine_free(struct wf_machine *machine);

/* Returns false, with "damaged pickle at byte N: PROBLEM". */
bool wf_machine_fail(const struct wf_machine *machine, const char *problem);

/* Counts bytes towards WF_MAX_PICKLE_MEMORY_BYTES. */
bool wf_machine_charge(struct wf_machine *machine, size_t bytes);

/* Zeroed memory in the pickle's arena, within that limit. */
void *wf_machine_alloc(struct wf_machine *machine, size_t bytes);

/* Appends to one of the buffers, within the same limit. */
bool wf_machine_append(struct wf_machine *machine, struct wf_buffer *buffer, const void *data,
                       size_t bytes);

bool wf_machine_push(struct wf_machine *machine, struct wf_py value);
bool wf_machine_mark(struct wf_machine *machine);

/* How many values lie above the last mark. */
size_t wf_machine_depth(const struct wf_machine *machine);

bool wf_machine_peek(const struct wf_machine *machine, struct wf_py *top);

/* Takes values off the stack, as a tuple that is valid until the next push. */
bool wf_machine_pop(struct wf_machine *machine, size_t count, struct wf_py *values);

/* Puts the top of the stack in the memo, and pushes what the memo has. */
bool wf_machine_remember(struct wf_machine *machine, uint64_t index);
bool wf_machine_recall(struct wf_machine *machine, uint64_t index);

#endif
