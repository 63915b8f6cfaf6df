"""The overall figures of `weightfs diff`, several B, --json, and the choice of pairs."""

import json
import os

import numpy as np
import pytest

from support.figures import diff_json, diff_rows, statuses
from support.gguf_files import Tensor, ramp, write_gguf
from support.mixes import write_model
from support.program import cat, run
from support.safetensors_files import write_weights

FIGURES = ["max_abs", "rmse", "rel_l2", "cosine", "nonfinite", "weighted_l2"]
generator = np.random.default_rng(21)
WEIGHTS = {f"h.{i}.w": generator.standard_normal((300, 400), np.float32) for i in range(3)}


@pytest.fixture
def write(tmp_path):
    return lambda name, arrays: write_weights(tmp_path / name, arrays)


def scaled(factor):
    return {name: array * np.float32(factor) for name, array in WEIGHTS.items()}


def test_integers_are_left_out_of_the_overall_figures_and_have_no_tolerance(write):
    a = write("a", WEIGHTS | {"count": np.int64([10**6]), "mask": np.ones(3, bool)})
    b = write("b", scaled(1.5) | {"count": np.int64([10**6 + 1]), "mask": np.ones(3, bool)})
    [comparison] = diff_json(a, b)
    assert comparison["overall"]["rel_l2"] == pytest.approx(0.5)
    assert comparison["overall"]["values"] == 360_000
    assert statuses(diff_rows(a, b, "--tolerance", 1))["count"] == "changed"
    report = run("diff", a, b, status=1).stdout.decode()
    assert "which the figures leave out: 1 same, 1 changed" in report
    assert report.index("h.0.w  F32") < report.index("count  I64")
    assert "A has 1440011 bytes of tensors, 32.00 bits per weight." in report


def test_json_has_the_rows_of_the_table(write):
    a = write("a", WEIGHTS | {"zero": np.float32([0]), "gone": np.float32([1]), "x\ny": np.ones(2)})
    b = write("b", scaled(2) | {"zero": np.float32([1]), "x\ny": np.ones(3)})
    [comparison], rows = diff_json(a, b), diff_rows(a, b)
    assert (comparison["b"], comparison["verdict"]) == (str(b), "different")
    assert [tensor["name"] for tensor in comparison["tensors"]] == list(rows)
    for tensor in comparison["tensors"]:
        for column, text in rows[tensor["name"]].items():
            if text in ("nan", "-"):
                assert tensor[column] is None
            else:
                is_number = column in FIGURES and text != "inf"
                assert tensor[column] == (pytest.approx(float(text)) if is_number else text)
    assert rows["zero"]["rel_l2"] == "inf"


def test_every_figure_of_the_table_is_a_number(write):
    rows = diff_rows(write("a", WEIGHTS), write("b", {"h.0.w": np.full((300, 400), -np.nan, "f4")}))
    assert list(rows["h.0.w"])[-1] == "weighted_l2"
    assert {row[name] for row in rows.values() for name in FIGURES} == {"nan", "120000"}


def test_several_b_have_the_figures_that_each_has_alone(write):
    spoiled = scaled(3)
    spoiled["h.1.w"][5, :9] = np.nan
    models = [scaled(1.25), spoiled, {f"module.{k}": a for k, a in WEIGHTS.items()}, scaled(0.5)]
    a, bs = write("a", WEIGHTS), [write(f"b{i}", arrays) for i, arrays in enumerate(models)]
    together = diff_json(a, *bs)
    assert together == [diff_json(a, b, status=int(b != bs[2]))[0] for b in bs]
    assert diff_json(a, *bs * 10, "-o", "threads=16") == together * 10

    lines = run("diff", a, *bs, status=1).stdout.decode().splitlines()
    assert lines[2].split()[1:4] == ["1440000", "32.00", "0.25"]
    assert lines[3].endswith("different  h.1.w (NaN or infinity)")
    assert run("diff", "--all", a, *bs, status=1).stdout.count(b"\nTensors only") == 0
    assert b"one B" in run("diff", "--tsv", a, *bs, status=2).stderr


def test_a_is_read_once(write):
    def bytes_read(*models):
        before = io_count()
        run("diff", *models, status=1)
        return io_count() - before

    def io_count():
        with open("/proc/self/io") as counts:  # noqa: PTH123
            return int(counts.readline().split()[1])

    a, b = write("a", WEIGHTS), write("b", scaled(2))
    size = a.stat().st_size
    assert bytes_read(a, b, b, b, b) - bytes_read(a, b) < 3.5 * size


def test_one_b_that_cannot_be_read_leaves_the_others_their_verdicts(tmp_path):
    a, cut = (
        write_gguf(tmp_path / name, {}, [ramp("x", 8), ramp("y", 64)]) for name in ("a", "cut")
    )
    os.truncate(cut, cut.stat().st_size - 40)
    found = diff_json(a, cut, a, status=2)
    assert [(each["verdict"], len(each["unread"])) for each in found] == [
        ("unknown", 1),
        ("same", 0),
    ]


def test_models_without_weights_are_not_called_the_same(write, tmp_path):
    empty = write("empty", {"buffer": np.zeros(0, "f4")})
    assert b"there are no weights" in run("diff", empty, empty, status=2).stderr
    of_keys = write_gguf(tmp_path / "keys", {"k": 1})
    run("diff", of_keys, of_keys)
    run("diff", "--tolerance", 0, of_keys, of_keys, status=2)


def test_only_and_exclude_choose_among_the_pairs(samples, write):
    gguf, original = samples / "pairs/bert/model.gguf", samples / "pairs/bert/hf"
    by_stored = diff_rows(original, gguf, "--only", "blk.1.attn_q.*", status=0)
    assert by_stored == diff_rows(original, gguf, "--only", "*.1.*query.*", status=0)
    assert len(by_stored) == 2
    a, b = write("a", WEIGHTS), write("b", WEIGHTS | {"h.1.w": WEIGHTS["h.0.w"]})
    rows = diff_rows(a, b, "--only", "h.[01].w", "--only", "*2*", "--exclude", "h.1*", status=0)
    assert list(rows) == ["h.0.w", "h.2.w"]
    assert b"leave no tensor" in run("diff", "--only", "typo", a, b, status=2).stderr


def test_a_flag_changes_each_b_which_may_be_left_out(tmp_path):
    model = write_model(tmp_path / "model.gguf", "tied")
    quantized = tmp_path / "q.gguf"
    quantized.write_bytes(cat(model, "views/gguf/Q4_K_M.gguf"))
    [expected] = diff_json(model, quantized)
    assert 0.01 < expected["overall"]["rel_l2"] < 0.1
    for operands in [], [model, model]:
        for found in diff_json(model, *operands, "--quantize", "Q4_K_M"):
            assert found == expected | {"b": str(model)}
    assert set(statuses(diff_rows(model, model, "--minus", model)).values()) == {"changed"}
    assert b"B is missing" in run("diff", "--only", "*", model, status=2).stderr


def test_json_lists_the_keys_that_differ(tmp_path):
    tensors = [Tensor.of("w", np.ones(1, "f4"))]
    a = write_gguf(tmp_path / "a", {"same": 1, "gone": [1, 2], "text": "x"}, tensors)
    b = write_gguf(tmp_path / "b", {"same": 1, "text": b"\xff\n"}, tensors)
    whole = json.loads(run("diff", "--json", "--tolerance", 0, a, b).stdout)
    assert whole["a"] == str(a)
    assert whole["comparisons"][0]["keys"] == [
        {"name": "gone", "a": [1, 2], "b": None},
        {"name": "text", "a": "x", "b": "\ufffd\n"},
    ]
