"""Changes that are made under Hugging Face's names go back to where the base stores the values."""

import re

import numpy as np
import pytest
from onnx import helper, numpy_helper

from support.adapters import random_factors, values_of, write_peft
from support.gguf_files import Tensor, write_gguf
from support.onnx_files import write_onnx
from support.pairs import PAIRS, take_apart, write_pair
from support.program import refusal


@pytest.mark.parametrize("name", PAIRS)
def test_the_inverse_of_each_rule_gives_the_converters_tensors(name, tmp_path):
    """The base is all zeros, and the adapter replaces each tensor by the original's."""
    converted, _ = write_pair(name, tmp_path)
    keys, tensors = take_apart(converted)
    expected = values_of(converted)
    blank = [
        tensor if "rope_" in name else Tensor.of(name, np.zeros_like(expected[name]))
        for name, tensor in tensors.items()
    ]
    base = write_gguf(tmp_path / "blank.gguf", keys, blank)

    original = values_of(converted, "--names", "hf")
    matrix = min(n for n, t in original.items() if t.ndim == 2 and re.search(r"\.0\..*weight", n))
    shape = original[matrix].shape[:: -1 if name == "gpt2" else 1]
    factors = random_factors({matrix.removesuffix(".weight"): shape}, 1)
    adapter = write_peft(tmp_path / "adapter", original | {n: 0 * t for n, t in factors.items()})

    actual = values_of(base, "--lora", adapter)
    assert set(actual) == set(expected)
    for name, values in actual.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-6, atol=2e-7, strict=True)


@pytest.mark.parametrize("adapted", ["a", "b"])
def test_onnx_weights_that_share_one_tensor(adapted, tmp_path):
    """The file has no place for one of them to change without the other."""
    weight = np.eye(3, dtype=np.float32)
    copy = helper.make_node("Identity", ["a.weight"], ["b.weight"])
    graph = helper.make_graph([copy], "g", [], [], [numpy_helper.from_array(weight, "a.weight")])
    base = write_onnx(tmp_path / "m.onnx", helper.make_model(graph))
    adapter = write_peft(tmp_path / "adapter", random_factors({adapted: (3, 3)}, 1))
    assert "as one tensor" in refusal(base, "--lora", adapter)
    merged = values_of(base, "--names", "hf", "--lora", adapter)
    assert [name for name in merged if (merged[name] != weight).any()] == [f"{adapted}.weight"]
