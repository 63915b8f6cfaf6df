/* The stack machine that runs a pickle: its state, and the operations that opcodes are made of. */
#ifndef WF_PYTORCH_MACHINE_H
#define WF_PYTORCH_MACHINE_H

#include "core/formats/pytorch/imports.h"
#include "core/io/stream.h"

/* This is enough for about 650,000 tensors in one file. */
#define WF_MAX_PICKLE_MEMORY_BYTES (512 * WF_MIB)

/* A longer string is a pickled array rather than text, and is skipped. */
#define WF_MAX_PICKLE_STRING_BYTES (64 * WF_MIB)

#define WF_PY_HUGE_STRING wf_py_opaque("str of more than 64 MiB")
#define WF_PY_HUGE_INTEGER wf_py_opaque("int of more than 64 bits")

/* The caller sets the first four fields. A call that overruns the stream may set no error. */
struct wf_machine {
    struct wf_pickle *pickle;
    struct wf_stream *stream;
    struct wf_imports *imports;
    struct wf_error *error;
    uint64_t opcode_position;
    struct wf_buffer stack; /* of struct wf_py */
    struct wf_buffer marks; /* of size_t: the depth of the stack at each */
    struct wf_buffer memo;  /* of struct wf_py */
    struct wf_buffer line;  /* the operand of an opcode of lines.h */
    size_t used_bytes;
};

typedef bool wf_opcode(struct wf_machine *machine, uint64_t operand);

/* As a `count` of values, this means all since the last mark. The mark is popped too. */
#define WF_TO_MARK UINT8_MAX

void wf_machine_free(struct wf_machine *machine);

/* Returns false, with "damaged pickle at byte N: PROBLEM". */
bool wf_machine_fail(const struct wf_machine *machine, const char *problem);

/* Counts bytes towards the pickle's limit on memory. */
bool wf_machine_charge(struct wf_machine *machine, size_t bytes);

/* Returns zeroed memory in the pickle's arena, and counts it towards that limit. */
void *wf_machine_alloc(struct wf_machine *machine, size_t bytes);

/* Appends to one of the machine's buffers, and counts its growth towards that limit. */
bool wf_machine_append(struct wf_machine *machine, struct wf_buffer *buffer, const void *data,
                       size_t bytes);

bool wf_machine_push(struct wf_machine *machine, struct wf_py value);
bool wf_machine_push_global(struct wf_machine *machine, struct wf_str module, struct wf_str name);

/* Pushes a reference to what is stored outside the pickle. `id` is a tuple if torch made it. */
bool wf_machine_push_persistent(struct wf_machine *machine, struct wf_py id);

bool wf_machine_mark(struct wf_machine *machine);

/* Returns how many values lie above the last mark. */
size_t wf_machine_depth(const struct wf_machine *machine);

bool wf_machine_peek(const struct wf_machine *machine, struct wf_py *top);

/* Takes values off the stack, as a tuple that is valid until the next push. */
bool wf_machine_pop(struct wf_machine *machine, size_t count, struct wf_py *values);

/* The first stores the top of the stack in the memo, and the second pushes a stored value. */
bool wf_machine_remember(struct wf_machine *machine, uint64_t index);
bool wf_machine_recall(struct wf_machine *machine, uint64_t index);

#endif
