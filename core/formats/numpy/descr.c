#include "core/formats/numpy/descr.h"

static const struct {
    const char *code;
    const char *shown;
    uint8_t bytes;
} types[] = {
    {"f4", "F32", 4}, {"f8", "F64", 8}, {"f2", "F16", 2}, {"b1", "BOOL", 1},   {"i1", "I8", 1},
    {"i2", "I16", 2}, {"i4", "I32", 4}, {"i8", "I64", 8}, {"u1", "U8", 1},     {"u2", "U16", 2},
    {"u4", "U32", 4}, {"u8", "U64", 8}, {"c8", "C64", 8}, {"c16", "C128", 16},
};

bool wf_numpy_set_type(struct wf_dense *array, struct wf_str code)
{
    for (size_t i = 0; i < WF_COUNT(types); i++) {
        if (wf_str_is(code, types[i].code)) {
            array->dtype_name = types[i].shown;
            array->item_bytes = types[i].bytes;
            return true;
        }
    }
    return false;
}
