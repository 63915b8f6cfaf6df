/* The opcodes of pickle protocols 0 to 5. Python's `pickletools` module describes each. */
#include "core/formats/pytorch/pickle.h"

#include "core/base/cursor.h"
#include "core/base/limits.h"
#include "core/formats/pytorch/lines.h"

#include <inttypes.h>

#define HIGHEST_PROTOCOL 5
#define STOP '.'

/* Bytes up to the size of a numpy scalar are copied. Longer ones stay in the file. */
#define MAX_KEPT_BYTES 16

struct opcode {
    /* `operand` is the integer that follows the opcode, if any, and else the row's `constant`. */
    wf_opcode *run;
    uint8_t operand_bytes;
    uint8_t constant;
    uint8_t lines; /* how many lines of text `run` reads */
};

static bool has(struct wf_stream *stream, uint64_t bytes)
{
    if (bytes > wf_stream_left(stream))
        wf_stream_skip(stream, bytes);
    return !stream->overrun;
}

static bool skip(struct wf_stream *stream, uint64_t bytes)
{
    wf_stream_skip(stream, bytes);
    return !stream->overrun;
}

static bool copy(struct wf_stream *stream, size_t bytes, void *out)
{
    for (size_t done = 0, step; done < bytes; done += step) {
        step = (size_t)wf_min(bytes - done, WF_STREAM_WINDOW_BYTES);
        struct wf_str taken = wf_cursor_take(wf_stream_need(stream, step), step);
        memcpy((char *)out + done, taken.data, taken.bytes);
    }
    return !stream->overrun;
}

static uint64_t take_uint(struct wf_stream *stream, size_t bytes)
{
    return wf_cursor_uint(wf_stream_need(stream, bytes), bytes);
}

static bool check_protocol(struct wf_machine *machine, uint64_t protocol)
{
    return protocol <= HIGHEST_PROTOCOL ||
           wf_fail(machine->error, "pickle protocol %" PRIu64 "; the highest known is %d", protocol,
                   HIGHEST_PROTOCOL);
}

static bool check_frame(struct wf_machine *machine, uint64_t bytes)
{
    return has(machine->stream, bytes);
}

/* Numbers */

static bool push_none(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return wf_machine_push(machine, (struct wf_py){.kind = WF_PY_NONE});
}

static bool push_bool(struct wf_machine *machine, uint64_t truth)
{
    return wf_machine_push(machine, (struct wf_py){.kind = WF_PY_BOOL, .natural = truth});
}

static bool push_integer(struct wf_machine *machine, uint64_t bits)
{
    return wf_machine_push(machine, (struct wf_py){.kind = WF_PY_INTEGER, .natural = bits});
}

static bool push_i32(struct wf_machine *machine, uint64_t bits)
{
    return push_integer(machine, (uint64_t)(int64_t)(int32_t)bits);
}

static bool push_natural(struct wf_machine *machine, uint64_t natural)
{
    return wf_machine_push(machine, wf_py_of_natural(natural));
}

static bool push_huge(struct wf_machine *machine)
{
    return wf_machine_push(machine, WF_PY_HUGE_INTEGER);
}

static bool push_float(struct wf_machine *machine, uint64_t big_endian_bits)
{
    uint64_t bits = __builtin_bswap64(big_endian_bits);
    return wf_machine_push(machine, (struct wf_py){.kind = WF_PY_FLOAT, .natural = bits});
}

/* A long is two's complement in the fewest bytes. From 2^63 on, a ninth byte holds the sign. */
static bool push_long(struct wf_machine *machine, uint64_t bytes)
{
    uint8_t digits[sizeof(uint64_t) + 1] = {0};
    if (bytes > sizeof digits)
        return skip(machine->stream, bytes) && push_huge(machine);
    if (!copy(machine->stream, (size_t)bytes, digits))
        return false;
    if (bytes == 0 || bytes == sizeof digits)
        return digits[sizeof(uint64_t)] ? push_huge(machine)
                                        : push_natural(machine, wf_load_u64(digits));
    struct wf_cursor cursor = wf_cursor_over(digits, sizeof digits);
    return push_integer(machine, (uint64_t)wf_cursor_int(&cursor, (size_t)bytes));
}

/* Strings and names */

static bool push_text(struct wf_machine *machine, enum wf_py_kind kind, uint64_t bytes)
{
    if (!has(machine->stream, bytes))
        return false;
    char *text = wf_machine_alloc(machine, (size_t)bytes);
    struct wf_py value = {.kind = kind, .count = (uint32_t)bytes, .text = text};
    if (!text) /* `run` goes on counting memory from the next opcode. */
        wf_stream_skip(machine->stream, bytes);
    return text && copy(machine->stream, (size_t)bytes, text) && wf_machine_push(machine, value);
}

static bool push_bytes(struct wf_machine *machine, uint64_t bytes)
{
    if (bytes <= MAX_KEPT_BYTES)
        return push_text(machine, WF_PY_BYTES, bytes);
    /* A length that overflows 32 bits is over the limit of a pickle too, so `run` refuses it. */
    struct wf_py value = {WF_PY_LONG_BYTES, (uint32_t)bytes,
                          .natural = wf_stream_offset(machine->stream)};
    return skip(machine->stream, bytes) && wf_machine_push(machine, value);
}

static bool push_string(struct wf_machine *machine, uint64_t bytes)
{
    if (bytes > WF_MAX_PICKLE_STRING_BYTES)
        return skip(machine->stream, bytes) && wf_machine_push(machine, WF_PY_HUGE_STRING);
    return push_text(machine, WF_PY_STRING, bytes);
}

static bool global_from_stack(struct wf_machine *machine, uint64_t count)
{
    struct wf_py parts;
    if (!wf_machine_pop(machine, (size_t)count, &parts))
        return false;
    if (parts.items[0].kind != WF_PY_STRING || parts.items[1].kind != WF_PY_STRING)
        return wf_machine_fail(machine, "the name of a global is not a string");
    return wf_machine_push_global(machine, wf_py_text(parts.items[0]), wf_py_text(parts.items[1]));
}

static bool push_extension(struct wf_machine *machine, uint64_t code)
{
    if (machine->imports->extensions++ == 0)
        machine->imports->first_extension = code;
    return wf_machine_push(machine, wf_py_opaque("copyreg extension"));
}

/* Protocol 5 can pass buffers beside the pickle. No file holds those. */
static bool push_buffer(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return wf_machine_push(machine, wf_py_opaque("out-of-band buffer"));
}

/* Containers. `count` is how many values an opcode takes off the stack. */

/* Returns the place at which a tuple names a class to be made without arguments, or UINT32_MAX. */
static uint32_t place_of_class(struct wf_py tuple)
{
    struct wf_py first = wf_py_at(tuple, 0);
    struct wf_py base = wf_py_at(tuple, 1);
    /* These are a module's id in the older format, and the arguments of _rebuild_from_type. */
    if (wf_py_is(first, WF_PY_STRING, "module") ||
        (first.kind == WF_PY_GLOBAL &&
         wf_str_starts_with(wf_py_text(first), "torch._utils._rebuild_")))
        return 1;
    /* These are the arguments of copyreg._reconstructor. */
    bool has_base = wf_py_is(base, WF_PY_GLOBAL, "__builtin__.object") ||
                    wf_py_is(base, WF_PY_GLOBAL, "__builtin__.dict");
    return has_base && tuple.count == 3 ? 0 : UINT32_MAX;
}

/* Whatever gets a container may call the globals in it. */
static void note_contained(struct wf_py values, uint32_t except)
{
    for (uint32_t i = 0; i < values.count; i++)
        if (i != except)
            wf_import_mark_may_get_payload(values.items[i]);
}

static bool make_tuple(struct wf_machine *machine, uint64_t count)
{
    struct wf_py tuple;
    if (!wf_machine_pop(machine, (size_t)count, &tuple))
        return false;
    if (tuple.count > 0) {
        note_contained(tuple, place_of_class(tuple));
        void *items = wf_machine_alloc(machine, tuple.count * sizeof *tuple.items);
        if (!items)
            return false;
        tuple.items = memcpy(items, tuple.items, tuple.count * sizeof *tuple.items);
    }
    return wf_machine_push(machine, tuple);
}

static bool extend(struct wf_machine *machine, struct wf_py target, struct wf_py values)
{
    if (values.count == 0)
        return true;
    if (target.kind == WF_PY_DICT && values.count % 2 != 0)
        return wf_machine_fail(machine, "a key has no value");

    note_contained(values, UINT32_MAX);
    struct wf_py_object *object = target.object;
    if (values.count > object->capacity - object->count) {
        uint32_t capacity = (uint32_t)wf_max(object->count + values.count, 2 * object->capacity);
        struct wf_py *items = wf_machine_alloc(machine, capacity * sizeof *items);
        if (!items)
            return false;
        if (object->count > 0)
            memcpy(items, object->items, object->count * sizeof *items);
        object->items = items;
        object->capacity = capacity;
    }
    memcpy(object->items + object->count, values.items, values.count * sizeof *values.items);
    object->count += values.count;
    return true;
}

static bool make_object(struct wf_machine *machine, enum wf_py_kind kind, uint64_t count)
{
    struct wf_py values;
    struct wf_py made = {.kind = kind, .object = wf_machine_alloc(machine, sizeof *made.object)};
    return made.object && wf_machine_pop(machine, (size_t)count, &values) &&
           extend(machine, made, values) && wf_machine_push(machine, made);
}

static bool make_list(struct wf_machine *machine, uint64_t count)
{
    return make_object(machine, WF_PY_LIST, count);
}

static bool make_dict(struct wf_machine *machine, uint64_t count)
{
    return make_object(machine, WF_PY_DICT, count);
}

static bool make_set(struct wf_machine *machine, uint64_t count)
{
    return make_object(machine, WF_PY_SET, count);
}

static bool add_to_top(struct wf_machine *machine, uint64_t count, bool with_keys)
{
    struct wf_py values;
    struct wf_py target;
    if (!wf_machine_pop(machine, (size_t)count, &values) || !wf_machine_peek(machine, &target))
        return false;
    if (target.kind == WF_PY_OPAQUE) {
        note_contained(values, UINT32_MAX);
        return true;
    }
    if (!wf_py_identity(target))
        return wf_machine_fail(machine, "items are added to what is not a container");
    target.object->has_keys |= with_keys;
    return extend(machine, target, values);
}

static bool add_items(struct wf_machine *machine, uint64_t count)
{
    return add_to_top(machine, count, false);
}

static bool set_items(struct wf_machine *machine, uint64_t count)
{
    return add_to_top(machine, count, true);
}

static bool discard(struct wf_machine *machine, uint64_t count)
{
    struct wf_py values;
    return wf_machine_pop(machine, (size_t)count, &values);
}

/* Calls, which are only recorded */

static bool push_call(struct wf_machine *machine, struct wf_py callable, struct wf_py arguments)
{
    struct wf_py_object *call = wf_machine_alloc(machine, sizeof *call);
    if (!call)
        return false;
    call->callable = callable;
    call->arguments = arguments;
    return wf_machine_push(machine, (struct wf_py){.kind = WF_PY_CALL, .object = call});
}

static bool make_call(struct wf_machine *machine, uint64_t count)
{
    struct wf_py parts;
    if (!wf_machine_pop(machine, (size_t)count, &parts))
        return false;
    if (parts.items[1].kind != WF_PY_TUPLE)
        return wf_machine_fail(machine, "the arguments of a call are not a tuple");
    bool has_keywords = parts.count > 2;
    if (parts.items[1].count > 0 || has_keywords)
        wf_import_mark_may_get_payload(parts.items[0]);
    return push_call(machine, parts.items[0], parts.items[1]);
}

/* Makes an instance of an old-style Python 2 class. If `named`, its name follows the opcode. */
static bool make_instance(struct wf_machine *machine, uint64_t named)
{
    struct wf_py parts;
    if ((named && !wf_line_global(machine, 0)) || !wf_machine_pop(machine, WF_TO_MARK, &parts))
        return false;
    note_contained(parts, UINT32_MAX); /* The class is among them. */
    return push_call(machine, wf_py_opaque("instance"), (struct wf_py){.kind = WF_PY_TUPLE});
}

static bool set_state(struct wf_machine *machine, uint64_t count)
{
    struct wf_py values;
    struct wf_py target;
    if (!wf_machine_pop(machine, (size_t)count, &values) || !wf_machine_peek(machine, &target))
        return false;
    note_contained(values, UINT32_MAX);
    if (target.kind != WF_PY_CALL) {
        wf_import_mark_may_get_payload(target); /* This sets attributes of the global itself. */
        return true;
    }
    struct wf_py *state = wf_machine_alloc(machine, sizeof *state);
    if (state)
        *state = values.items[0];
    target.object->state = state;
    return state != NULL;
}

static bool make_persistent(struct wf_machine *machine, uint64_t count)
{
    struct wf_py parts;
    return wf_machine_pop(machine, (size_t)count, &parts) &&
           wf_machine_push_persistent(machine, parts.items[0]);
}

/* The stack and the memo */

static bool mark(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return wf_machine_mark(machine);
}

static bool pop_value_or_mark(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return discard(machine, wf_machine_depth(machine) > 0 ? 1 : WF_TO_MARK);
}

static bool duplicate(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_py top;
    return wf_machine_peek(machine, &top) && wf_machine_push(machine, top);
}

static bool keep_top(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return wf_machine_peek(machine, &(struct wf_py){0});
}

static bool memoize(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return wf_machine_remember(machine, machine->memo.bytes / sizeof(struct wf_py));
}

static const struct opcode opcodes[UINT8_MAX + 1] = {
    [0x80] = {check_protocol, .operand_bytes = 1}, /* PROTO */
    [0x95] = {check_frame, .operand_bytes = 8},    /* FRAME */

    ['N'] = {.run = push_none},                 /* NONE */
    [0x88] = {push_bool, .constant = true},     /* NEWTRUE */
    [0x89] = {push_bool, .constant = false},    /* NEWFALSE */
    ['K'] = {push_integer, .operand_bytes = 1}, /* BININT1 */
    ['M'] = {push_integer, .operand_bytes = 2}, /* BININT2 */
    ['J'] = {push_i32, .operand_bytes = 4},     /* BININT */
    [0x8A] = {push_long, .operand_bytes = 1},   /* LONG1 */
    [0x8B] = {push_long, .operand_bytes = 4},   /* LONG4 */
    ['I'] = {wf_line_integer, .lines = 1},      /* INT */
    ['L'] = {wf_line_integer, .lines = 1},      /* LONG */
    ['F'] = {wf_line_float, .lines = 1},        /* FLOAT */
    ['G'] = {push_float, .operand_bytes = 8},   /* BINFLOAT */

    ['S'] = {wf_line_quoted, .lines = 1},          /* STRING */
    ['V'] = {wf_line_unicode, .lines = 1},         /* UNICODE */
    ['U'] = {push_string, .operand_bytes = 1},     /* SHORT_BINSTRING */
    ['T'] = {push_string, .operand_bytes = 4},     /* BINSTRING */
    [0x8C] = {push_string, .operand_bytes = 1},    /* SHORT_BINUNICODE */
    ['X'] = {push_string, .operand_bytes = 4},     /* BINUNICODE */
    [0x8D] = {push_string, .operand_bytes = 8},    /* BINUNICODE8 */
    ['C'] = {push_bytes, .operand_bytes = 1},      /* SHORT_BINBYTES */
    ['B'] = {push_bytes, .operand_bytes = 4},      /* BINBYTES */
    [0x8E] = {push_bytes, .operand_bytes = 8},     /* BINBYTES8 */
    [0x96] = {push_bytes, .operand_bytes = 8},     /* BYTEARRAY8 */
    [0x97] = {.run = push_buffer},                 /* NEXT_BUFFER */
    [0x98] = {.run = keep_top},                    /* READONLY_BUFFER */
    ['c'] = {wf_line_global, .lines = 2},          /* GLOBAL */
    [0x93] = {global_from_stack, .constant = 2},   /* STACK_GLOBAL */
    [0x82] = {push_extension, .operand_bytes = 1}, /* EXT1 */
    [0x83] = {push_extension, .operand_bytes = 2}, /* EXT2 */
    [0x84] = {push_extension, .operand_bytes = 4}, /* EXT4 */

    [')'] = {make_tuple, .constant = 0},          /* EMPTY_TUPLE */
    [0x85] = {make_tuple, .constant = 1},         /* TUPLE1 */
    [0x86] = {make_tuple, .constant = 2},         /* TUPLE2 */
    [0x87] = {make_tuple, .constant = 3},         /* TUPLE3 */
    ['t'] = {make_tuple, .constant = WF_TO_MARK}, /* TUPLE */
    [']'] = {make_list, .constant = 0},           /* EMPTY_LIST */
    ['l'] = {make_list, .constant = WF_TO_MARK},  /* LIST */
    ['}'] = {make_dict, .constant = 0},           /* EMPTY_DICT */
    ['d'] = {make_dict, .constant = WF_TO_MARK},  /* DICT */
    [0x8F] = {make_set, .constant = 0},           /* EMPTY_SET */
    [0x91] = {make_set, .constant = WF_TO_MARK},  /* FROZENSET */
    ['a'] = {add_items, .constant = 1},           /* APPEND */
    ['e'] = {add_items, .constant = WF_TO_MARK},  /* APPENDS */
    ['s'] = {set_items, .constant = 2},           /* SETITEM */
    ['u'] = {set_items, .constant = WF_TO_MARK},  /* SETITEMS */
    [0x90] = {add_items, .constant = WF_TO_MARK}, /* ADDITEMS */

    ['R'] = {make_call, .constant = 2},                    /* REDUCE */
    [0x81] = {make_call, .constant = 2},                   /* NEWOBJ */
    [0x92] = {make_call, .constant = 3},                   /* NEWOBJ_EX */
    ['o'] = {make_instance, .constant = false},            /* OBJ */
    ['i'] = {make_instance, .constant = true, .lines = 2}, /* INST */
    ['b'] = {set_state, .constant = 1},                    /* BUILD */
    ['P'] = {wf_line_persistent_id, .lines = 1},           /* PERSID */
    ['Q'] = {make_persistent, .constant = 1},              /* BINPERSID */

    ['('] = {.run = mark},                             /* MARK */
    ['0'] = {.run = pop_value_or_mark},                /* POP */
    ['1'] = {discard, .constant = WF_TO_MARK},         /* POP_MARK */
    ['2'] = {.run = duplicate},                        /* DUP */
    [0x94] = {.run = memoize},                         /* MEMOIZE */
    ['p'] = {wf_line_remember, .lines = 1},            /* PUT */
    ['q'] = {wf_machine_remember, .operand_bytes = 1}, /* BINPUT */
    ['r'] = {wf_machine_remember, .operand_bytes = 4}, /* LONG_BINPUT */
    ['g'] = {wf_line_recall, .lines = 1},              /* GET */
    ['h'] = {wf_machine_recall, .operand_bytes = 1},   /* BINGET */
    ['j'] = {wf_machine_recall, .operand_bytes = 4},   /* LONG_BINGET */
};

/* Skips an opcode, and charges about as much memory as running it would have taken. */
static bool only_count(struct wf_machine *machine, const struct opcode *opcode, uint64_t operand)
{
    wf_opcode *const step = opcode->run;
    size_t bytes = sizeof(struct wf_py);
    for (int i = 0; i < opcode->lines; i++)
        if (!wf_line_skip(machine))
            return false;
    if (step == push_string || step == push_bytes || step == push_long) {
        bytes += step == push_string && operand <= WF_MAX_PICKLE_STRING_BYTES ? (size_t)operand : 0;
        wf_stream_skip(machine->stream, operand);
    } else if (step == make_list || step == make_dict || step == make_set || step == make_call) {
        bytes += sizeof(struct wf_py_object);
    }
    return wf_machine_charge(machine, bytes);
}

/* If memory runs out, the other opcodes are only counted, so that a limit is reported. */
static bool run(struct wf_machine *machine)
{
    struct wf_stream *stream = machine->stream;
    uint64_t start = wf_stream_offset(stream);
    bool is_counting = false;
    while (wf_stream_offset(stream) - start <= WF_MAX_HEADER_BYTES) {
        machine->opcode_position = wf_stream_offset(stream);
        uint8_t code = (uint8_t)take_uint(stream, 1);
        const struct opcode *opcode = &opcodes[code];
        uint64_t operand =
            opcode->operand_bytes ? take_uint(stream, opcode->operand_bytes) : opcode->constant;
        if (stream->overrun)
            return false;
        if (code == STOP) {
            machine->pickle->bytes = wf_stream_offset(stream) - start;
            return !is_counting && wf_machine_peek(machine, &machine->pickle->root);
        }
        if (!opcode->run)
            return wf_fail(machine->error,
                           "damaged pickle at byte %" PRIu64
                           ": 0x%02x is not an opcode of protocols 0 to %d",
                           machine->opcode_position, code, HIGHEST_PROTOCOL);
        if (is_counting ? only_count(machine, opcode, operand) : opcode->run(machine, operand))
            continue;
        if (is_counting || stream->overrun || machine->error->code != ENOMEM)
            return false;
        is_counting = true;
    }
    return wf_fail(machine->error, "the pickle is longer than the limit of 1 GiB");
}

bool wf_pickle_read(struct wf_pickle *pickle, struct wf_stream *stream, struct wf_imports *imports,
                    struct wf_error *error)
{
    struct wf_machine machine = {pickle, stream, imports, .error = error};
    imports->has_pickles = true;
    bool ok = run(&machine);
    wf_machine_free(&machine);
    if (!stream->overrun)
        return ok;
    return wf_stream_check(stream, error) &&
           wf_fail(error, "truncated: the pickle ends early, at byte %" PRIu64, stream->end);
}

void wf_pickle_free(struct wf_pickle *pickle)
{
    wf_buffer_free(&pickle->persistent);
    wf_arena_free(&pickle->arena);
    *pickle = (struct wf_pickle){0};
}
