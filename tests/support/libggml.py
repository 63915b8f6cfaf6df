"""libggml through ctypes, as an oracle and as a peer."""

import ctypes
import functools
import os
from pathlib import Path

import numpy as np

from support.program import ROOT

TOOLS = Path(os.environ.get("WEIGHTFS_TOOLS", ROOT / ".tools")).resolve()
LIBRARY = TOOLS / "ggml/lib/libggml-base.so"
LLAMA_BIN = TOOLS / "ggml/bin"


class TypeTraits(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("block_elements", ctypes.c_int64),
        ("block_interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    )


class InitParameters(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


@functools.cache
def library():
    ggml = ctypes.CDLL(str(LIBRARY))
    ggml.ggml_get_type_traits.restype = ctypes.POINTER(TypeTraits)
    ggml.gguf_init_from_file.restype = ctypes.c_void_p
    ggml.gguf_init_from_file.argtypes = (ctypes.c_char_p, InitParameters)
    ggml.gguf_free.argtypes = (ctypes.c_void_p,)
    return ggml


def to_float(tensor):
    """The values of a gguf-py tensor, flat, in a fresh array."""
    traits = library().ggml_get_type_traits(int(tensor.tensor_type)).contents
    if traits.name == b"f32":
        return np.array(tensor.data).ravel()
    values = np.empty(tensor.n_elements, np.float32)
    traits.to_float(tensor.data.ctypes.data, values.ctypes.data, values.size)
    return values


def quantize(values, kind, importance=None):
    """The bytes that ggml_quantize_chunk makes of a float32 matrix."""
    rows, columns = map(ctypes.c_int64, values.shape)
    out = np.empty(values.nbytes, np.uint8)
    source, target = (ctypes.c_void_p(array.ctypes.data) for array in (values, out))
    weights = None if importance is None else ctypes.c_void_p(importance.ctypes.data)
    size = library().ggml_quantize_chunk(
        int(kind), source, target, ctypes.c_int64(0), rows, columns, weights
    )
    return out[:size].tobytes()


def open_header(path):
    """Returns what close_header frees."""
    context = library().gguf_init_from_file(os.fsencode(path), InitParameters(True, None))
    assert context, f"libggml refuses {path}"
    return context


def close_header(context):
    library().gguf_free(context)
