#include "core/formats/pytorch/machine.h"

#include <inttypes.h>

/* Picklers number memo entries in sequence, so a valid index is below the number of bytes read. */
#define MEMO_SLACK 256

/* This fills the gaps in the memo. No opcode makes a global without a name. */
static const struct wf_py unset = {.kind = WF_PY_GLOBAL};

void wf_machine_free(struct wf_machine *machine)
{
    wf_buffer_free(&machine->stack);
    wf_buffer_free(&machine->marks);
    wf_buffer_free(&machine->memo);
    wf_buffer_free(&machine->line);
}

bool wf_machine_fail(const struct wf_machine *machine, const char *problem)
{
    return wf_fail(machine->error, "damaged pickle at byte %" PRIu64 ": %s",
                   machine->opcode_position, problem);
}

bool wf_machine_charge(struct wf_machine *machine, size_t bytes)
{
    size_t limit = (size_t)wf_max(machine->pickle->memory_limit, WF_MAX_PICKLE_MEMORY_BYTES);
    if (bytes > limit - machine->used_bytes)
        return wf_fail(machine->error,
                       "the pickle's objects take more memory than the limit of %zu MiB",
                       limit / WF_MIB);
    machine->used_bytes += bytes;
    return true;
}

void *wf_machine_alloc(struct wf_machine *machine, size_t bytes)
{
    if (!wf_machine_charge(machine, bytes))
        return NULL;
    void *memory = wf_arena_alloc(&machine->pickle->arena, bytes, 1);
    if (!memory)
        wf_error_set_memory(machine->error);
    return memory;
}

bool wf_machine_append(struct wf_machine *machine, struct wf_buffer *buffer, const void *data,
                       size_t bytes)
{
    size_t capacity = buffer->capacity;
    wf_buffer_add(buffer, data, bytes);
    if (buffer->failed) /* Report the limit instead, if doubling would have passed it. */
        return wf_machine_charge(machine, capacity) && wf_fail_memory(machine->error);
    return wf_machine_charge(machine, buffer->capacity - capacity);
}

static struct wf_py *values_in(const struct wf_buffer *buffer)
{
    return (struct wf_py *)(void *)buffer->data;
}

static size_t count_in(const struct wf_buffer *buffer)
{
    return buffer->bytes / sizeof(struct wf_py);
}

bool wf_machine_push(struct wf_machine *machine, struct wf_py value)
{
    return wf_machine_append(machine, &machine->stack, &value, sizeof value);
}

bool wf_machine_push_global(struct wf_machine *machine, struct wf_str module, struct wf_str name)
{
    struct wf_py global;
    return wf_imports_add(machine->imports, module, name, &global, machine->error) &&
           wf_machine_push(machine, global);
}

bool wf_machine_push_persistent(struct wf_machine *machine, struct wf_py id)
{
    if (id.kind != WF_PY_TUPLE)
        return wf_machine_push(machine, wf_py_opaque("persistent id"));
    id.kind = WF_PY_PERSISTENT;
    return wf_machine_append(machine, &machine->pickle->persistent, &id, sizeof id) &&
           wf_machine_push(machine, id);
}

bool wf_machine_mark(struct wf_machine *machine)
{
    size_t depth = count_in(&machine->stack);
    return wf_machine_append(machine, &machine->marks, &depth, sizeof depth);
}

size_t wf_machine_depth(const struct wf_machine *machine)
{
    size_t floor = 0;
    if (machine->marks.bytes > 0)
        memcpy(&floor, machine->marks.data + machine->marks.bytes - sizeof floor, sizeof floor);
    return count_in(&machine->stack) - floor;
}

bool wf_machine_peek(const struct wf_machine *machine, struct wf_py *top)
{
    *top = (struct wf_py){0};
    if (wf_machine_depth(machine) == 0)
        return wf_machine_fail(machine, "a value is missing");
    *top = values_in(&machine->stack)[count_in(&machine->stack) - 1];
    return true;
}

bool wf_machine_pop(struct wf_machine *machine, size_t count, struct wf_py *values)
{
    *values = (struct wf_py){.kind = WF_PY_TUPLE};
    size_t depth = wf_machine_depth(machine);
    if (count == WF_TO_MARK) {
        if (machine->marks.bytes == 0)
            return wf_machine_fail(machine, "a mark is missing");
        machine->marks.bytes -= sizeof depth;
        count = depth;
    }
    if (count > depth)
        return wf_machine_fail(machine, "a value is missing");
    machine->stack.bytes -= count * sizeof *values;
    values->count = (uint32_t)count;
    if (count > 0)
        values->items = values_in(&machine->stack) + count_in(&machine->stack);
    return true;
}

bool wf_machine_remember(struct wf_machine *machine, uint64_t index)
{
    struct wf_buffer *memo = &machine->memo;
    struct wf_py top;
    if (!wf_machine_peek(machine, &top))
        return false;
    if (index > machine->opcode_position + MEMO_SLACK)
        return wf_machine_fail(machine, "a memo index is far out of sequence");
    while (count_in(memo) <= index)
        if (!wf_machine_append(machine, memo, &unset, sizeof unset))
            return false;
    values_in(memo)[index] = top;
    return true;
}

bool wf_machine_recall(struct wf_machine *machine, uint64_t index)
{
    const struct wf_buffer *memo = &machine->memo;
    struct wf_py value = index < count_in(memo) ? values_in(memo)[index] : unset;
    if (value.kind == WF_PY_GLOBAL && !value.text)
        return wf_machine_fail(machine, "it refers to a memo entry that it has not stored");
    return wf_machine_push(machine, value);
}
