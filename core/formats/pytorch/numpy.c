/* Reads numpy arrays and scalars in a pickle. Their bytes are in the pickle itself. */
#include "core/formats/pytorch/visitors.h"

#include "core/dtypes/minifloat.h"
#include "core/formats/numpy/descr.h"
#include "core/formats/pytorch/view.h"

/* Positions in an array's state, and in the arguments of _frombuffer. */
enum {
    STATE_VERSION,
    STATE_SHAPE,
    STATE_DTYPE,
    STATE_FORTRAN,
    STATE_DATA
};
enum {
    BUFFER_DATA,
    BUFFER_DTYPE,
    BUFFER_SHAPE,
    BUFFER_ORDER
};

/* A dtype is pickled as a call with a code such as "f4". Its state's second item is the order. */
static struct wf_str code_of(struct wf_py dtype)
{
    struct wf_py code = wf_py_argument(dtype, 0);
    return code.kind == WF_PY_STRING ? wf_py_text(code) : wf_str_of("");
}

static bool parse_dtype(struct wf_py dtype, struct wf_dense *array)
{
    array->big_endian = wf_py_is(wf_py_at(wf_py_state(dtype), 1), WF_PY_STRING, ">");
    return wf_numpy_set_type(array, code_of(dtype));
}

/* An array's bytes in memory. Protocols 0 to 2 encode each byte as a character, in UTF-8. */
struct pickled {
    struct wf_str text;
    bool is_encoded;
};

static bool parse_pickled(struct wf_py data, struct pickled *pickled)
{
    struct wf_str callee = wf_py_callee(data);
    *pickled = (struct pickled){wf_str_of(""), wf_str_is(callee, "_codecs.encode")};
    if (wf_str_is(callee, "__builtin__.bytes") || wf_str_is(callee, "builtins.bytes"))
        return data.object->arguments.count == 0;
    if (pickled->is_encoded) {
        if (!wf_py_is(wf_py_argument(data, 1), WF_PY_STRING, "latin1"))
            return false;
        data = wf_py_argument(data, 0);
    }
    if (data.kind != WF_PY_STRING && data.kind != WF_PY_BYTES) /* Python 2 uses strings. */
        return false;
    pickled->text = wf_py_text(data);
    return true;
}

/* Decodes up to `room` bytes. Returns how many there are in all, or SIZE_MAX if not Latin-1. */
static size_t unpack(struct pickled pickled, size_t room, uint8_t *out)
{
    size_t count = 0;
    for (size_t i = 0; i < pickled.text.bytes; count++) {
        uint8_t byte = (uint8_t)pickled.text.data[i++];
        if (pickled.is_encoded && byte >= 0x80) {
            if (byte >> 1 != 0xC2 >> 1 || i == pickled.text.bytes)
                return SIZE_MAX;
            byte = (uint8_t)(byte << 6 | (pickled.text.data[i++] & 0x3F));
        }
        if (count < room)
            out[count] = byte;
    }
    return count;
}

struct unpacked {
    struct {
        const char *text;
        size_t is_encoded;
    } key;
    struct wf_range range; /* empty if the text was not Latin-1 */
};

/* An array may have many names, but its bytes are decoded only once. Returns NULL on failure. */
static const struct wf_range *unpack_once(struct wf_walk *walk, struct pickled pickled)
{
    struct wf_torch_file *file = walk->file;
    struct unpacked fresh = {
        .key = {pickled.text.bytes ? pickled.text.data : NULL, pickled.is_encoded}};
    struct unpacked *kept =
        wf_map_get(&file->arrays_by_address, (struct wf_str){(char *)&fresh.key, sizeof fresh.key});
    if (kept)
        return &kept->range;

    size_t bytes = unpack(pickled, 0, NULL);
    bytes = bytes == SIZE_MAX ? 0 : bytes;
    uint8_t *out = wf_member_in_memory(file->source, bytes, &fresh.range, walk->error);
    if (!out)
        return NULL;
    unpack(pickled, bytes, out);
    kept = wf_arena_copy(&file->pickle.arena, &fresh, sizeof fresh);
    if (kept && wf_map_put(&file->arrays_by_address,
                           (struct wf_str){(char *)&kept->key, sizeof kept->key}, kept))
        return &kept->range;
    wf_error_set_memory(walk->error);
    return NULL;
}

static bool add_array(struct wf_walk *walk, struct wf_py dtype, struct wf_py shape, bool is_fortran,
                      struct wf_py data)
{
    struct wf_dense array = {.rank = wf_py_items(shape).count};
    struct wf_str code = code_of(dtype);
    if (wf_str_starts_with(code, "O"))
        return walk->visit(walk, data);
    if (wf_str_starts_with(code, "U") || wf_str_starts_with(code, "S"))
        return wf_walk_remark(walk, WF_REMARK_UNREAD, wf_str_of("numpy arrays of strings"));
    if (!parse_dtype(dtype, &array))
        return wf_walk_flaw(walk, "it is a numpy array of a type that is not a plain number");
    if (array.rank <= WF_MAX_RANK && !wf_py_as_naturals(shape, array.rank, array.shape))
        return wf_walk_flaw(walk, WF_TORCH_MALFORMED);

    struct pickled pickled;
    struct wf_range storage = {walk->file->source, data.natural, data.count};
    if (data.kind != WF_PY_LONG_BYTES && !parse_pickled(data, &pickled))
        return wf_walk_flaw(walk, "it is a numpy array whose bytes are malformed, or a string of "
                                  "more than the limit of 64 MiB");
    struct wf_str name;
    if (walk->is_dry)
        return wf_walk_name_tensor(walk, &name);
    if (data.kind != WF_PY_LONG_BYTES) {
        const struct wf_range *kept = unpack_once(walk, pickled);
        if (!kept)
            return false;
        storage = *kept;
    }
    wf_dense_pack(&array, is_fortran);
    if (!wf_dense_place(&array, storage, 0))
        return wf_walk_flaw(walk, WF_TORCH_TOO_SHORT);
    return wf_walk_name_tensor(walk, &name) &&
           wf_walk_list(walk, wf_dense_new(walk->file->model, name, &array, walk->error));
}

bool wf_torch_visit_array(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py state = wf_torch_unwrap(value).state;
    if (wf_py_items(state).count != STATE_DATA + 1)
        return wf_walk_flaw(walk, WF_TORCH_MALFORMED);
    struct wf_py fortran = wf_py_at(state, STATE_FORTRAN);
    return add_array(walk, wf_py_at(state, STATE_DTYPE), wf_py_at(state, STATE_SHAPE),
                     fortran.kind != WF_PY_NONE && fortran.natural, wf_py_at(state, STATE_DATA));
}

bool wf_torch_visit_buffer_array(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py arguments = wf_torch_unwrap(value).arguments;
    struct wf_py order = wf_py_at(arguments, BUFFER_ORDER);
    if (!wf_py_is(order, WF_PY_STRING, "C") && !wf_py_is(order, WF_PY_STRING, "F"))
        return wf_walk_flaw(walk, "it is a numpy array in neither C nor Fortran order");
    return add_array(walk, wf_py_at(arguments, BUFFER_DTYPE), wf_py_at(arguments, BUFFER_SHAPE),
                     wf_py_is(order, WF_PY_STRING, "F"), wf_py_at(arguments, BUFFER_DATA));
}

static const struct {
    const char *code;
    enum wf_type type;
} key_types[] = {
    {"f8", WF_F64}, {"f4", WF_F32}, {"b1", WF_BOOL}, {"i8", WF_I64}, {"i4", WF_I32}, {"i2", WF_I16},
    {"i1", WF_I8},  {"u8", WF_U64}, {"u4", WF_U32},  {"u2", WF_U16}, {"u1", WF_U8},
};

bool wf_torch_visit_scalar(struct wf_walk *walk, struct wf_py value)
{
    struct wf_py dtype = wf_py_argument(value, 0);
    struct wf_dense type;
    struct pickled pickled;
    uint8_t bytes[sizeof(double)];
    if (parse_dtype(dtype, &type) && type.item_bytes <= sizeof bytes &&
        parse_pickled(wf_py_argument(value, 1), &pickled) &&
        pickled.text.bytes <= 2 * sizeof bytes &&
        unpack(pickled, sizeof bytes, bytes) == type.item_bytes) {
        struct wf_cursor cursor = {bytes, type.item_bytes, .big_endian = type.big_endian};
        if (wf_str_is(code_of(dtype), "f2"))
            return wf_walk_add_key(
                walk, (struct wf_value){
                          WF_F32, .f32 = wf_f16_to_f32((uint16_t)wf_cursor_uint(&cursor, 2))});
        for (size_t i = 0; i < WF_COUNT(key_types); i++)
            if (wf_str_is(code_of(dtype), key_types[i].code))
                return wf_walk_add_key(walk, wf_value_decode(&cursor, key_types[i].type, 0));
    }
    return wf_walk_remark(walk, WF_REMARK_UNREAD,
                          wf_str_of("numpy scalars that are not real numbers"));
}
