"""Every tensor of a trained model, read through a real mount, against the reference's values."""

import subprocess
from collections import Counter

import gguf
import pytest
from safetensors import safe_open

from support.libggml import to_float
from support.tree import assert_same_bits, read_f32

KINDS = ["F16", "Q8_0", "Q4_K_M", "IQ4_XS"]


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
def test_gguf_equals_libggml(kind, trained_gguf, mount):
    path = trained_gguf[kind]
    tensors = (
        (tensor.name, tensor.tensor_type.name, to_float(tensor).reshape(tensor.shape[::-1]))
        for tensor in gguf.GGUFReader(path).tensors
    )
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
