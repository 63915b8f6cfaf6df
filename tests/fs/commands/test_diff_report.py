"""The plain report of `weightfs diff`."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from support.gguf_files import Tensor, write_gguf
from support.program import run

ONES = np.ones(4, np.float32)


@pytest.fixture
def report(tmp_path):
    def report(a, b, *arguments, keys=({}, {})):
        """Returns the report for two models with these tensors and keys."""
        models = [
            write_gguf(tmp_path / side, own, [Tensor.of(*item) for item in arrays.items()])
            for side, arrays, own in zip("ab", (a, b), keys, strict=True)
        ]
        return run("diff", *arguments, *models, status=1).stdout.decode()

    return report


def grid_of(text):
    rows = text.split("rel_l2\n")[1].split("Legend")[0].splitlines()
    return {row.split()[0]: row.split()[1] for row in rows if row.startswith("  ")}


def test_the_grid_has_a_cell_for_each_layer_and_role(report):
    a = {f"h.{i}.{role}.weight": ONES for i in range(6) for role in ("q", "e.0.up", "e.11.up")}
    b = a | {f"h.{i}.q.weight": ONES * np.float32(1 + i / 8) for i in range(5)}
    b |= {"h.1.e.11.up.weight": ONES * np.nan, "h.2.e.0.up.weight": ONES[:2], "head": -ONES}
    del b["h.5.q.weight"]
    assert grid_of(report(a, b)) == {"e.N.up": "··!!ss······", "q": "··░░▒▒▓▓██--", "head": "+"}


def test_a_deep_model_shares_columns_and_long_lists_are_cut(report):
    a = {f"blk.{i}.w": ONES for i in range(126)}
    b = a | {f"blk.{i}.w": 2 * ONES for i in range(101, 126)}
    text = report(a, b)
    assert grid_of(text) == {"w": "·" * 50 + "█" * 13}
    assert "and 15 more, which --all lists" in text
    assert [text.count(".w  F32"), report(a, b, "--all").count(".w  F32")] == [10, 25]


def test_the_error_of_each_dtype(report):
    a = {"x": np.float32([3, 4]), "y": np.float32([12]), "z": np.float32([2])}
    b = {"x": np.float16([3, 4]), "y": np.float16([13]), "z": np.int8([1])}
    rows = report(a, b).split("By dtype:\n")[1].split("\n\n")[0].splitlines()[1:]
    assert [[row.split()[i] for i in (0, 3, 4, -1)] for row in rows] == [
        [f"{1 / 13:.3g}", "2", "3", "F16"],
        ["0.5", "1", "1", "I8"],
    ]


def test_an_embedding_that_gained_rows(report):
    a, b = np.float32([[3, 4], [0, 0]]), np.float32([[3, 4], [0, 1], [9, 9]])
    assert "in the 2 rows that both have: rel_l2 0.2, max_abs 1," in report({"e": a}, {"e": b})
    assert "in the 2 rows that both have: rel_l2 0.196," in report({"e": b}, {"e": a})
    assert "\tshape\tF32\tF32\tnan\tnan\tnan\tnan\tnan\t" in report({"e": a}, {"e": b}, "--tsv")
    assert "rows" not in report({"e": a}, {"e": b.T.copy()})


def test_long_values_show_where_they_first_differ(report):
    text, tokens = "é" * 300 + "\n{}" + "z" * 300, [f"t{i}" for i in range(1000)]
    a = {"template": text.format("old"), "tokens": tokens, "longer": tokens, "deep": ["", text]}
    b = {"template": text.format("new"), "tokens": [*tokens[:700], "x", "y", *tokens[702:]]}
    b |= {"longer": [*tokens, "<pad>"], "deep": ["", text.format("deep")]}
    found = report({}, {}, keys=(a, b))
    for part in ["é\\noldz", "é\\nnewz", "differ at offset 601, in line 2", "é\\ndeepz"]:
        assert part in found
    assert '[..., "t700", ...] (1000 elements)\n' in found
    assert (
        '[..., "x", ...] (1000 elements)\n    2 of 1000 elements differ, first at index 700'
        in found
    )
    assert (
        '[..., "<pad>"] (1001 elements)\n    1 of 1001 elements differs, first at index 1000'
        in found
    )
    assert "\\x" not in found


def test_keys_that_only_one_side_can_have_take_one_line(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        save_file({"w": ONES}, tmp_path / side / "model.safetensors")
        (tmp_path / side / "config.json").write_text(json.dumps({"same": 1, side: 1}))
    (tmp_path / "b/params.json").write_text(json.dumps({"dim": 1, "eps": 2}))
    gguf = write_gguf(tmp_path / "c", {"k": 1}, [Tensor.of("w", ONES)])

    def lines(*arguments, status=1):
        return run("diff", tmp_path / "a", *arguments, status=status).stdout.decode().splitlines()

    changed = ["  - config.a (i64): 1", "  + config.b (i64): 1"]
    assert "\n".join([*changed, "Keys only in B: 2 params.*."]) in "\n".join(lines(tmp_path / "b"))
    assert "  + params.dim (i64): 1" in lines(tmp_path / "b", "--all")
    assert "Keys only in A: 2 config.*. Only in B: 1 of gguf." in lines(gguf, status=0)


def test_nans_come_first_then_settings_then_weights_and_then_bookkeeping(report):
    a = {"optimizer.step": ONES, "a.count": np.int32([1]), "w": ONES, "z": ONES}
    b = {"optimizer.step": 9 * ONES, "a.count": np.int32([9]), "w": 2 * ONES, "z": ONES * np.nan}
    keys = [{"general.architecture": "x", "x.theta": n, "a.loops": n} for n in (1, 2)]
    text = report(a, b, keys=keys)
    parts = ["z  F32", "- x.theta: 1", "w  F32", "a.count  I32", "optimizer.step  F32", "- a.loops"]
    assert sorted(parts, key=text.index) == parts
