"""Tensors that no name pairs, and that `weightfs diff` pairs by their values."""

import numpy as np
import pytest

from support.figures import diff_json, diff_rows, statuses
from support.onnx_files import model_of, node, write_onnx
from support.program import run
from support.safetensors_files import write_weights

generator = np.random.default_rng(4)
LARGE = generator.standard_normal((90, 100), np.float32)


@pytest.fixture
def write(tmp_path):
    return lambda name, arrays: write_weights(tmp_path / name, arrays)


def test_only_the_one_match_in_shape_and_values_is_renamed(write):
    late = LARGE.copy()
    late[-1, -1] += 1
    pairs = {
        "equal": (LARGE, LARGE, True),
        "same_start": (late, late, True),
        "other_dtype": (np.float16([1, -0.0, np.nan]), np.float64([1, 0, -np.nan]), True),
        "other_end": (LARGE * 2, late * 2, False),
        "other_shape": (LARGE[:2], LARGE[:2].reshape(100, 2), False),
        "past_f32": (np.int64([1 << 40]), np.int64([(1 << 40) + 1]), False),
        "twin": (np.ones(5, "f4"), np.ones(5, "f4"), False),
        "empty": (np.ones(0, "f4"), np.ones(0, "f4"), False),
    }
    a = write("a", {f"a_{name}": pair[0] for name, pair in pairs.items()})
    b = write("b", {f"b_{name}": pair[1] for name, pair in pairs.items()} | {"t": np.ones(5, "f4")})
    rows = diff_rows(a, b)
    for name, (_, _, is_renamed) in pairs.items():
        row = rows[f"a_{name}"]
        expected = ("renamed", f"b_{name}") if is_renamed else ("only_a", "-")
        assert (row["status"], row["stored_b"]) == expected
    assert b"a_equal -> b_equal" in run("diff", a, b, status=1).stdout
    assert "renamed" not in statuses(diff_rows(a, b, "--names", "stored")).values()


def test_a_renamed_tensor_is_a_difference_unless_an_exporter_made_the_name_up(write, tmp_path):
    source = write("source", {"fc.weight": LARGE})
    diff_rows(source, write("other", {"dense.kernel": LARGE}), status=1)
    graph = model_of([node("MatMul", ["x", "val_7"], ["y"], "MatMul_3")], {"val_7": LARGE.T})
    [comparison] = diff_json(source, write_onnx(tmp_path / "m.onnx", graph), status=0)
    assert [(each["name"], each["status"]) for each in comparison["tensors"]] == [
        ("fc.weight", "renamed")
    ]
