"""Every tensor of a trained model, read through a real mount, against the reference's values."""

import ctypes
import subprocess
from collections import Counter

import gguf
import numpy as np
import pytest
from safetensors import safe_open

from support.tree import assert_same_bits, read_f32

KINDS = ["F16", "Q8_0", "Q4_K_M", "IQ4_XS"]


class TypeTraits(ctypes.Structure):
    """The start of ggml's `struct ggml_type_traits`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("block_elements", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    )


@pytest.fixture(scope="module")
def to_float(llama_bin):
    library = ctypes.CDLL(llama_bin.parent / "lib/libggml-base.so")
    library.ggml_get_type_traits.restype = ctypes.POINTER(TypeTraits)

    def decode(tensor):
        if tensor.tensor_type == gguf.GGMLQuantizationType.F32:
            return tensor.data
        values = np.empty(tensor.shape[::-1].tolist(), np.float32)
        traits = library.ggml_get_type_traits(int(tensor.tensor_type)).contents
        traits.to_float(tensor.data.ctypes.data, values.ctypes.data, values.size)
        return values

    return decode


def compare(root, title, reference, tensors):
    """`tensors` yields the name, dtype and values of all that the reference finds in the file."""
    names, dtypes, elements = set(), Counter(), 0
    for name, dtype, values in tensors:
        folder = root / "tensors" / name
        assert (folder / "dtype").read_text() == f"{dtype}\n"
        assert_same_bits(read_f32(folder), values)
        names.add(name)
        dtypes[dtype] += 1
        elements += values.size
    assert names
    assert names == {folder.name for folder in (root / "tensors").iterdir()}
    counts = ", ".join(f"{count} {dtype}" for dtype, count in dtypes.most_common())
    print(f"\n{title}: {len(names)} tensors ({counts}), {elements} values equal {reference}")


@pytest.mark.parametrize("kind", KINDS)
def test_gguf_equals_libggml(kind, trained_gguf, to_float, mount):
    path = trained_gguf[kind]
    tensors = ((t.name, t.tensor_type.name, to_float(t)) for t in gguf.GGUFReader(path).tensors)
    compare(mount(path), path.name, "libggml's", tensors)


def test_safetensors_equals_its_library(trained_model, mount):
    path = trained_model / "model.safetensors"
    with safe_open(path, "pt") as file:
        tensors = (
            (name, file.get_slice(name).get_dtype(), file.get_tensor(name).float().numpy())
            for name in file.offset_keys()
        )
        compare(mount(path), path.name, "safetensors'", tensors)


def test_the_conversion_is_a_working_model(trained_gguf, llama_bin):
    model = trained_gguf["Q8_0"]
    command = [llama_bin / "llama-simple", "-m", model, "-n", "4", "The capital of France is"]
    assert b"Paris" in subprocess.run(command, capture_output=True, check=True).stdout
