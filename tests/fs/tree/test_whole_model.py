"""views/model.*.safetensors by the safetensors library, and views/model.gguf by gguf-py."""

import json
import os
import random
import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

from support import quantized
from support.figures import diff_rows
from support.gguf_files import Tensor, Value, gguf_bytes, ramp, write_gguf, write_split
from support.program import ROOT, cat, run
from support.tree import assert_same_bits

generator = np.random.default_rng(4)
EVERY_TOP_HALF = np.arange(1 << 16, dtype=np.uint32) << 16
FLOATS = {
    "rounding": (EVERY_TOP_HALF[:, None] | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001])).view("f4"),
    "half": generator.standard_normal((3, 7)).astype(np.float16),
    "brain": generator.standard_normal(5).astype(ml_dtypes.bfloat16),
    "double": generator.standard_normal(9),
    "scalar": np.array(1.5, np.float32),
    "empty": np.zeros((0, 4), np.float32),
    'a "name"/\n\u00e9': np.ones(1, np.float32),
}
KEPT = {
    code: generator.integers(0, np.iinfo(code).max, 3, code)
    for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
} | {"bool": np.array([True, False, True])}
PRECISIONS = {"f32": np.float32, "bf16": ml_dtypes.bfloat16}


@pytest.fixture
def views(mount, tmp_path):
    save_file(FLOATS | KEPT, tmp_path / "model.safetensors")
    return mount(tmp_path / "model.safetensors") / "views"


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("precision", PRECISIONS)
def test_floats_are_converted_and_integers_kept(views, tmp_path, precision):
    path = views / f"model.{precision}.safetensors"
    loaded = load_file(path)
    assert loaded.keys() == FLOATS.keys() | KEPT.keys()
    for name, array in FLOATS.items():
        assert loaded[name].dtype == PRECISIONS[precision]
        assert_same_bits(loaded[name], array.astype(np.float32).astype(PRECISIONS[precision]))
    for name, array in KEPT.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)

    content = path.read_bytes()
    assert content == cat(tmp_path / "model.safetensors", f"views/{path.name}", "-o", "simd=scalar")
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    for name, array in loaded.items():  # torch refuses a tensor that is not aligned
        assert (8 + length + header[name]["data_offsets"][0]) % array.itemsize == 0
    assert_ranges_agree(path, content)
    assert not (views / "model.gguf").exists()
    assert (views.parent / "warnings.txt").read_text() == ""


@pytest.mark.parametrize("simd", ["", "simd=scalar"])
def test_f16_is_rounded_as_by_numpy(mount, tmp_path, simd):
    halves = np.arange(1 << 16, dtype=np.uint16).view("f2").astype("f4").view("u4")
    near = (halves[:, None] + np.uint32([0, 1, 0xFFF, 0x1000, 0x1001])).view("f4").ravel()
    with np.errstate(all="ignore"):
        near = np.append(near, generator.standard_normal(999, np.float32) * np.float32(1e-6))
        near = near[np.isinf(near) == np.isinf(near.astype("f2"))]
        expected = near.astype("f2")
    save_file({"w": near, "half": FLOATS["half"]} | KEPT, tmp_path / "m.safetensors")
    path = mount(tmp_path / "m.safetensors", simd) / "views/model.f16.safetensors"
    loaded = load_file(path)
    assert loaded["w"].dtype == loaded["half"].dtype == np.float16
    assert_same_bits(loaded["w"], expected)
    assert_same_bits(loaded["half"], FLOATS["half"])
    np.testing.assert_array_equal(loaded["i2"], KEPT["i2"], strict=True)
    assert_ranges_agree(path, path.read_bytes())


@pytest.mark.parametrize("simd", [[], ["-o", "simd=scalar"]])
@pytest.mark.parametrize("place", [0, 13, 18])
def test_a_value_that_overflows_f16_fails_the_read(tmp_path, simd, place):
    values = np.full(19, np.inf, np.float32)
    values[place] = -65520
    save_file({"large": values}, tmp_path / "m.safetensors")
    result = run("cat", *simd, tmp_path / "m.safetensors", "views/model.f16.safetensors", status=1)
    assert b"tensor large has the value -65520, which overflows F16" in result.stderr


def assert_ranges_agree(path, content):
    choices = random.Random(6)
    offsets = [*range(0, 1500, 7), *range(len(content) - 200, len(content))]
    with path.open("rb") as file:
        for offset in offsets + choices.sample(range(len(content)), 50):
            count = choices.choice([1, 3, 101, 70_001])
            assert os.pread(file.fileno(), count, offset) == content[offset : offset + count]


def deserialized(model, precision="f32"):
    return dict(safetensors.deserialize(cat(model, f"views/model.{precision}.safetensors")))


def test_a_big_endian_model_gives_little_endian_safetensors_and_no_gguf(tmp_path):
    tensors = [ramp(code, 70_000, dtype=code) for code in ("f4", "i1", "i2", "i4", "i8")]
    model = write_gguf(tmp_path / "big.gguf", {}, tensors, big_endian=True)
    loaded = deserialized(model)
    for tensor in tensors:
        assert loaded[tensor.name]["data"] == tensor.data.tobytes()
    assert b"model.gguf" not in run("ls", model, "views").stdout
    assert b"no views/model.gguf: the model is big-endian" in cat(model, "warnings.txt")


def test_names_that_repeat_or_are_not_text(tmp_path):
    model = write_gguf(tmp_path / "m.gguf", {}, [ramp("w", 1), ramp("w", 2), ramp(b"\xff", 3)])
    shapes = {name: entry["shape"] for name, entry in deserialized(model).items()}
    assert shapes == {"w": [1], "w~2": [2], "%FF": [3]}
    expected = gguf_bytes({}, [ramp("w", 1), ramp("w~2", 2), ramp(b"\xff", 3)])
    assert cat(model, "views/model.gguf") == expected


@pytest.mark.parametrize(
    ("tensors", "reason"),
    [
        ([Tensor("odd", [4], 156, bytes(32))], "tensor odd has no f32"),
        ([ramp("__metadata__", 1)], "cannot hold the name of tensor __metadata__"),
        ([ramp(b"\xff", 1), ramp("%FF", 1)], "cannot hold the name of tensor %FF"),
        ([ramp(b"\1" * (17 << 20), 1)], "limit of 100 MB"),
    ],
    ids=["no f32", "reserved", "ambiguous", "long"],
)
def test_what_safetensors_cannot_hold_is_absent_with_a_reason(tmp_path, tensors, reason):
    model = write_gguf(tmp_path / "m.gguf", {}, tensors)
    listing = run("ls", model, "views")
    assert b"safetensors" not in listing.stdout
    assert b"model.gguf" in listing.stdout
    assert reason in listing.stderr.decode()


@pytest.mark.parametrize("case", ["awq", "bnb-int8", "bnb-nf4", "ct-4"])
def test_a_quantized_weight_replaces_its_pieces(tmp_path, case):
    module = quantized.load(case)
    folder = tmp_path / "quantized"
    folder.mkdir()
    loaded = deserialized(module.write(folder))
    assert {name: entry["dtype"] for name, entry in loaded.items()} == {module.name: "F32"}
    assert loaded[module.name]["data"] == cat(folder, f"tensors/{module.name}/f32")

    converted = tmp_path / "converted.safetensors"
    converted.write_bytes(cat(folder, "views/model.f32.safetensors"))
    assert list(diff_rows(folder, converted, status=0)) == [module.name]


@pytest.mark.parametrize("name", ["pytorch/big-endian.pt", "legacy/ggjt1-Q4_2.bin"])
def test_other_formats_convert_with_no_loss_but_that_of_f64(tmp_path, name):
    model, converted = ROOT / "tests/fixtures" / name, tmp_path / "converted.safetensors"
    converted.write_bytes(cat(model, "views/model.f32.safetensors"))
    rows = diff_rows(model, converted, status=int(b"F64" in cat(model, "summary.txt")))
    assert all((row["status"] == "same") == (row["dtype_a"] != "F64") for row in rows.values())
    assert len(rows) == len(deserialized(model)) > 0


def test_no_tensors(tmp_path):
    model = write_gguf(tmp_path / "m.gguf", {"a": 1})
    assert deserialized(model) == {}
    assert cat(model, "views/model.gguf").rstrip(b"\0") == model.read_bytes().rstrip(b"\0")


KEYS = {
    "z.first": "text",
    "tokens": [f"token {number}" for number in range(5000)],
    "nested": [[1, 2], ["a"]],
    "none": Value("f32", []),
    "a.last": Value("i8", -3),
}
TENSORS = [
    ramp("z", 300, 301),
    Tensor("odd", [5], 156, bytes(range(192))),
    ramp("empty", 0),
    ramp("m", 3, 2, dtype="f2"),
    ramp("a", 7, dtype="i1"),
]


@pytest.mark.parametrize(("version", "alignment"), [(1, 32), (2, 64), (3, 24), (3, 1)])
def test_any_version_becomes_version_3(mount, tmp_path, version, alignment):
    model = write_gguf(tmp_path / "m.gguf", KEYS, TENSORS, version=version, alignment=alignment)
    path = mount(model) / "views/model.gguf"
    assert path.read_bytes() == gguf_bytes(KEYS, TENSORS, alignment=alignment)
    assert_ranges_agree(path, path.read_bytes())


def test_parts_become_one_file(tmp_path):
    parts = write_split(tmp_path / "m", KEYS, [[], TENSORS[:2], TENSORS[2:]])
    assert cat(parts[1], "views/model.gguf") == gguf_bytes(KEYS, TENSORS)


def test_gguf_py_reads_a_version_1_sample_and_its_safetensors_agree(mount, samples):
    views = mount(samples / "ggml/tinyllamas-stories-260k-f32.v1.gguf") / "views"
    reader = gguf.GGUFReader(views / "model.gguf")
    assert reader.fields["general.architecture"].contents() == "llama"
    loaded = load_file(views / "model.f32.safetensors")
    assert len(reader.tensors) == len(loaded) == 48
    for tensor in reader.tensors:
        assert_same_bits(tensor.data, loaded[tensor.name])


def test_a_file_that_llama_cpp_wrote_comes_back_unchanged(samples):
    model = samples / "ggml/stories260K.gguf"
    assert cat(model, "views/model.gguf") == model.read_bytes()
