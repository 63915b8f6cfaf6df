#include "core/formats/pytorch/element.h"

static const struct wf_torch_element elements[] = {
    {"float32", "FloatStorage", "F32", .bytes = 4, .signs = WF_SIGNS_REAL, .export_id = 7},
    {"bfloat16", "BFloat16Storage", "BF16", .bytes = 2, .signs = WF_SIGNS_REAL, .export_id = 13},
    {"float16", "HalfStorage", "F16", .bytes = 2, .signs = WF_SIGNS_REAL, .export_id = 6},
    {"float64", "DoubleStorage", "F64", .bytes = 8, .signs = WF_SIGNS_REAL, .export_id = 8},
    {"int64", "LongStorage", "I64", .bytes = 8, .export_id = 5},
    {"int32", "IntStorage", "I32", .bytes = 4, .export_id = 4},
    {"int16", "ShortStorage", "I16", .bytes = 2, .export_id = 3},
    {"int8", "CharStorage", "I8", .bytes = 1, .export_id = 2},
    {"uint8", "ByteStorage", "U8", .bytes = 1, .export_id = 1},
    {"uint8", "UntypedStorage", "U8", .bytes = 1},
    {"uint16", NULL, "U16", .bytes = 2, .export_id = 28},
    {"uint32", NULL, "U32", .bytes = 4, .export_id = 34},
    {"uint64", NULL, "U64", .bytes = 8, .export_id = 35},
    {"bool", "BoolStorage", "BOOL", .bytes = 1, .export_id = 12},
    {"float8_e4m3fn", NULL, "F8_E4M3", .bytes = 1, .signs = WF_SIGNS_REAL, .export_id = 29},
    {"float8_e5m2", NULL, "F8_E5M2", .bytes = 1, .signs = WF_SIGNS_REAL, .export_id = 30},
    {"float8_e4m3fnuz", NULL, "F8_E4M3FNUZ", .bytes = 1, .export_id = 31},
    {"float8_e5m2fnuz", NULL, "F8_E5M2FNUZ", .bytes = 1, .export_id = 32},
    {"float8_e8m0fnu", NULL, "F8_E8M0", .bytes = 1, .export_id = 33},
    {"float4_e2m1fn_x2", NULL, "F4", .bytes = 1, .holds_pair = true},
    {"complex32", NULL, "C32", .bytes = 4, .signs = WF_SIGNS_COMPLEX, .export_id = 9},
    {"complex64", "ComplexFloatStorage", "C64", .bytes = 8, .signs = WF_SIGNS_COMPLEX,
     .export_id = 10},
    {"complex128", "ComplexDoubleStorage", "C128", .bytes = 16, .signs = WF_SIGNS_COMPLEX,
     .export_id = 11},
    {"bits8", NULL, "BITS8", .bytes = 1},
    {"bits16", NULL, "BITS16", .bytes = 2},
    {"bits1x8", NULL, "BITS1X8", .bytes = 1},
    {"bits2x4", NULL, "BITS2X4", .bytes = 1},
    {"bits4x2", NULL, "BITS4X2", .bytes = 1},

    {"qint8", "QInt8Storage", "QINT8", .bytes = 1, .codes = "I8"},
    {"quint8", "QUInt8Storage", "QUINT8", .bytes = 1, .codes = "U8"},
    {"qint32", "QInt32Storage", "QINT32", .bytes = 4, .codes = "I32"},
    {"quint4x2", "QUInt4x2Storage", "QUINT4X2", .bytes = 1, .codes = "U8", .code_bits = 4},
    {"quint2x4", "QUInt2x4Storage", "QUINT2X4", .bytes = 1, .codes = "U8", .code_bits = 2},
};

/* Drops the module, which differs between releases: torch, torch.cuda or torch.storage. */
static struct wf_str name_within_torch(struct wf_py global)
{
    bool is_named = global.kind == WF_PY_GLOBAL || global.kind == WF_PY_OPAQUE; /* see lines.c */
    if (!is_named || !wf_str_starts_with(wf_py_text(global), "torch."))
        return wf_str_of("");
    const char *name = (const char *)memrchr(global.text, '.', global.count) + 1;
    return (struct wf_str){name, (size_t)(global.text + global.count - name)};
}

const struct wf_torch_element *wf_torch_element_of_dtype(struct wf_py global)
{
    struct wf_str name = name_within_torch(global);
    for (size_t i = 0; i < WF_COUNT(elements); i++)
        if (wf_str_is(name, elements[i].dtype))
            return &elements[i];
    return NULL;
}

const struct wf_torch_element *wf_torch_element_of_storage(struct wf_py global)
{
    struct wf_str name = name_within_torch(global);
    for (size_t i = 0; i < WF_COUNT(elements); i++)
        if (elements[i].storage && wf_str_is(name, elements[i].storage))
            return &elements[i];
    return NULL;
}

const struct wf_torch_element *wf_torch_element_of_export_id(uint64_t id)
{
    for (size_t i = 0; id > 0 && i < WF_COUNT(elements); i++)
        if (elements[i].export_id == id)
            return &elements[i];
    return NULL;
}
