"""How values become text: metadata/, metadata.json and metadata.tsv."""

import json
import os
import re

import numpy as np
import pytest

from support.gguf_files import Value, write_gguf
from support.tree import read_table

ODD_TEXT = (
    b'a\\b"\n\r\t\0\x7f\xc2\x85\xe2\x80\xa8\xff\xed\xa0\x80\xc0\xaf\xc3\xa9\xf0\x9f\x99\x82\xe2\x82'
)


def strict_json(path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(path.read_bytes().decode(), parse_constant=refuse)


def test_every_kind_of_value(tmp_path, mount):
    cases = {
        "u8": (Value("u8", 255), "u8", b"255\n", 255),
        "i8": (Value("i8", -128), "i8", b"-128\n", -128),
        "u64": (Value("u64", 2**64 - 1), "u64", b"18446744073709551615\n", 2**64 - 1),
        "i64": (Value("i64", -(2**63)), "i64", b"-9223372036854775808\n", -(2**63)),
        "true": (Value("bool", 2), "bool", b"true\n", True),
        "false": (False, "bool", b"false\n", False),
        "nan": (float("nan"), "f32", b"nan\n", "nan"),
        "inf": (Value("f64", float("-inf")), "f64", b"-inf\n", "-inf"),
        "empty": ("", "string", b"\n", ""),
        "line": ("x\n", "string", b"x\n\n", "x\n"),
        "none": (Value("f32", []), "array[f32]", b"", []),
        "tokens": (["", "a\nb"], "array[string]", b"\na\\nb\n", ["", "a\nb"]),
        "nested": (
            [[1, 2], ["a\n"], Value("u8", []), [[float("inf")]]],
            "array[array]",
            b'[1,2]\n["a\\n"]\n[]\n[["inf"]]\n',
            [[1, 2], ["a\n"], [], [["inf"]]],
        ),
    }
    root = mount(write_gguf(tmp_path / "m", {name: case[0] for name, case in cases.items()}))
    table = {row["key"]: row for row in read_table(root / "metadata.tsv")}
    for name, (_, kind, text, as_json) in cases.items():
        assert (root / "metadata" / f"{name}.txt").read_bytes() == text
        count = len(as_json) if isinstance(as_json, list) else 1
        assert table[name] == {"key": name, "type": kind, "count": str(count)}
    assert strict_json(root / "metadata.json") == {name: case[3] for name, case in cases.items()}


def test_odd_text(tmp_path, mount):
    root = mount(write_gguf(tmp_path / "m", {"one": ODD_TEXT, "many": [ODD_TEXT]}))
    assert (root / "metadata/one.txt").read_bytes() == ODD_TEXT + b"\n"
    assert (root / "metadata/many.txt").read_text() == (
        r'a\\b"\n\r\t\x00\x7f\xc2\x85\xe2\x80\xa8\xff\xed\xa0\x80\xc0\xafé🙂\xe2\x82' + "\n"
    )
    each_bad_byte_replaced = re.sub("[\udc80-\udcff]", "\ufffd", os.fsdecode(ODD_TEXT))
    assert strict_json(root / "metadata.json")["one"] == each_bad_byte_replaced
    assert len((root / "metadata.json").read_text().splitlines()) == 4


def test_json_keeps_the_sign_of_zero(tmp_path, mount):
    root = mount(write_gguf(tmp_path / "m", {"narrow": -0.0, "wide": Value("f64", -0.0)}))
    assert np.signbit(list(strict_json(root / "metadata.json").values())).all()


def test_no_keys(tmp_path, mount):
    root = mount(write_gguf(tmp_path / "m"))
    assert strict_json(root / "metadata.json") == {}
    assert (root / "metadata.tsv").read_text() == "key\ttype\tcount\n"


def numpy_shortest(value):
    scientific = np.format_float_scientific(value, trim="-", exp_digits=2)
    if -4 <= int(scientific.split("e")[1]) < 16:
        return np.format_float_positional(value, trim="-")
    return scientific


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_floats_have_numpys_shortest_digits(kind, tmp_path, mount):
    dtype = np.dtype("f4" if kind == "f32" else "f8")
    limits = np.finfo(dtype)
    random = np.random.default_rng(1)
    values = np.concatenate(
        [
            np.frombuffer(random.bytes(dtype.itemsize * 5000), dtype),
            np.ldexp(dtype.type(1), np.arange(limits.minexp - limits.nmant, limits.maxexp)),
            (random.integers(-9999, 9999, 3000) * 10.0 ** random.integers(-9, 18, 3000)).astype(
                dtype
            ),
            np.array([0, -0.0, 0.1, 1e-4, 1e-5, 5e5, 1e16, 1.5e20, limits.max], dtype),
        ]
    )
    values = values[np.isfinite(values)]
    root = mount(write_gguf(tmp_path / "m", {"x": Value(kind, values.tolist())}))
    assert (root / "metadata/x.txt").read_text().split() == [numpy_shortest(v) for v in values]


def test_any_range_of_a_long_text(tmp_path, mount):
    random = np.random.default_rng(2)
    huge = "line\n" * 70_000
    tokens = [f"t\t{i}" * (i % 5) for i in range(30_000)]
    tokens[0] = tokens[9000] = tokens[9001] = tokens[-1] = huge
    keys = {"a": huge, "tokens": tokens, "z": huge}
    model = write_gguf(tmp_path / "m", keys)
    whole = mount(model)
    assert strict_json(whole / "metadata.json") == keys
    lines = "".join(token.replace("\n", r"\n").replace("\t", r"\t") + "\n" for token in tokens)
    assert (whole / "metadata/tokens.txt").read_text() == lines

    pieces = mount(model)
    for name in ("metadata.json", "metadata/tokens.txt", "metadata/a.txt"):
        expected = (whole / name).read_bytes()
        file = os.open(
            pieces / name, os.O_RDONLY | os.O_DIRECT
        )  # so that the daemon sees each range
        assert os.fstat(file).st_size == len(expected)
        for offset in [*random.integers(0, len(expected), 150), len(expected) - 1, len(expected)]:
            size = int(random.integers(1, 40_000))
            assert os.pread(file, size, offset) == expected[offset : offset + size]
        os.close(file)
