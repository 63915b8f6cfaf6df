"""Single safetensors files, against the reference reader."""

import json
import struct
from urllib.parse import quote

import ml_dtypes
import numpy as np
import pytest
from safetensors import SafetensorError, deserialize, safe_open

from support.program import cat, keys_of, refusal, run, warnings_of
from support.safetensors_files import entry, write_packed, write_raw, write_weights
from support.tree import assert_same_bits, read_f32, read_shape, read_summary, read_table

NUMPY_TYPES = {
    "BOOL": np.bool_, "U8": np.uint8, "I8": np.int8, "U16": np.uint16, "I16": np.int16,
    "U32": np.uint32, "I32": np.int32, "U64": np.uint64, "I64": np.int64,
    "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F32": np.float32, "F64": np.float64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz, "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}  # fmt: skip
BITS = {name: 8 * np.dtype(kind).itemsize for name, kind in NUMPY_TYPES.items()}
BITS |= {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6, "C64": 64}
WITHOUT_F32 = {"F6_E2M3", "F6_E3M2", "C64"}

VALUES = np.array([1.5, -2], "<f4").tobytes()
W = b'"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'


def expected_f32(dtype, data):
    if dtype == "F4":
        pairs = np.frombuffer(data, np.uint8)
        values = np.stack([pairs & 15, pairs >> 4], 1).view(ml_dtypes.float4_e2m1fn)
    else:
        values = np.frombuffer(data, NUMPY_TYPES[dtype])
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def assert_matches_reference(root, path):
    tensors = deserialize(path.read_bytes())
    assert len(read_table(root / "tensors.tsv")) == len(tensors) > 0
    for name, tensor in tensors:
        folder = root / "tensors" / quote(name, safe="")
        dtype, data = tensor["dtype"], bytes(tensor["data"])
        assert (folder / "dtype").read_text() == dtype + "\n"
        assert read_shape(folder) == tensor["shape"]
        assert (folder / "raw").read_bytes() == data
        assert (folder / "f32").exists() == (dtype not in WITHOUT_F32)
        if dtype not in WITHOUT_F32:
            assert_same_bits(read_f32(folder), expected_f32(dtype, data).reshape(tensor["shape"]))

    with safe_open(path, "numpy") as reference:
        metadata = reference.metadata() or {}
    assert json.loads((root / "metadata.json").read_bytes()) == metadata
    for key, value in metadata.items():
        text = (root / "metadata" / f"{quote(key, safe='')}.txt").read_bytes()
        assert text == value.encode() + b"\n"


def reference_accepts(path):
    try:
        deserialize(path.read_bytes())
    except SafetensorError:
        return False
    return True


def test_samples_match_the_reference(samples, mount):
    paths = sorted((samples / "safetensors").glob("*.safetensors"))
    assert paths
    for path in paths:
        root = mount(path)
        assert_matches_reference(root, path)
        assert read_summary(root)["format"] == "safetensors"
        assert (root / "warnings.txt").read_text() == ""


def test_all_dtypes_match_the_reference(tmp_path, mount):
    random = np.random.default_rng(1)
    tensors = {name: (name, [16, 64], random.bytes(128 * bits)) for name, bits in BITS.items()}
    tensors["BOOL"] = ("BOOL", [3], b"\0\1\1")
    tensors |= {"scalar": ("F32", [], VALUES[:4]), "empty": ("F16", [3, 0], b"")}
    path = write_packed(tmp_path / "all", tensors)
    root = mount(path)
    assert len(BITS) == 22
    assert_matches_reference(root, path)
    warnings = (root / "warnings.txt").read_text()
    assert {name for name in BITS if f"tensor {name} " in warnings} == WITHOUT_F32


@pytest.mark.parametrize(
    ("dtype", "shape", "shown"),
    [("Q9", [2], "Q9"), ("f32", [2], "f32"), ("a\n\x1b", [2], "a%0A%1B"), ("F32", [3], "F32"),
     ("F32", [1], "F32"), ("F4", [15], "F4")],
)  # fmt: skip
def test_a_bad_dtype_or_size_costs_only_that_f32(tmp_path, mount, dtype, shape, shown):
    tensors = {"odd": (dtype, shape, b"12345678"), "w": ("F32", [2], VALUES)}
    root = mount(write_packed(tmp_path / "m", tensors))
    assert (root / "tensors/odd/dtype").read_text() == shown + "\n"
    assert (root / "tensors/odd/raw").read_bytes() == b"12345678"
    assert not (root / "tensors/odd/f32").exists()
    assert (root / "tensors/w/f32").read_bytes() == VALUES
    assert "tensor odd" in (root / "warnings.txt").read_text()


# The header, the data, and a word of the warning.
ODD_FILES = {
    "unaligned": (b"{" + W + b"} ", VALUES, None),
    "white space": (b" \n{\r\n" + W + b"}\t\r\n ", VALUES, None),
    "null metadata": (b'{"__metadata__":null,' + W + b"}", VALUES, None),
    "empty metadata last": (b"{" + W + b',"__metadata__":{}}', VALUES, None),
    "unknown field": (b"{" + W[:-1] + b',"x":[{}]}}', VALUES, None),
    "entry as an array": (b'{"w":["F32",[2],[0,8]]}', VALUES, None),
    "huge empty shape": (b'{"e":["U8",[0,18446744073709551615],[0,0]],' + W + b"}", VALUES, None),
    "NUL padding": (b"{" + W + b"}\0\0\0", VALUES, "NUL"),
    "byte order mark": (b"\xef\xbb\xbf{" + W + b"}", VALUES, "byte order mark"),
    "invalid UTF-8": (b'{"__metadata__":{"k":"\xff"},' + W + b"}", VALUES, "UTF-8"),
    "metadata twice": (b'{"__metadata__":{},"__metadata__":{},' + W + b"}", VALUES, "twice"),
    "metadata as a list": (b'{"__metadata__":[1],' + W + b"}", VALUES, "not an object"),
    "number in metadata": (b'{"__metadata__":{"k":1},' + W + b"}", VALUES, "not a string"),
    "gap": (b'{"w":["F32",[2],[3,11]]}', b"gap" + VALUES, "gap of 3"),
    "overlap": (b'{"v":["F32",[1],[4,8]],' + W + b"}", VALUES, "v overlaps w"),
    "trailing bytes": (b"{" + W + b"}", VALUES + b"more", "4 trailing"),
}


@pytest.mark.parametrize(("header", "data", "warning"), ODD_FILES.values(), ids=ODD_FILES)
def test_odd_files_are_read_and_warn_where_the_reference_refuses(tmp_path, header, data, warning):
    path = write_raw(tmp_path / "m", header, data)
    result = run("cat", path, "tensors/w/f32", "warnings.txt").stdout
    assert result[:8] == VALUES
    assert reference_accepts(path) == (warning is None)
    assert warning.encode() in result[8:] if warning else result[8:] == b""


def test_metadata_that_is_not_text_keeps_its_value(tmp_path):
    metadata = {"big": 2**64 - 1, "low": -(2**63), "odd": 2**53 + 1, "f": 0.1, "no": False}
    path = write_raw(tmp_path / "m", {"__metadata__": metadata | {"in": {"a": None}}})
    assert keys_of(path) == metadata | {"in.a": None}


def test_names_and_values_keep_every_byte(tmp_path, mount):
    shown = {"": "%", "..": "%2E.", "a/b": "a%2Fb", "a\n": "a%0A", "a\0b": "a%00b", "a": "a"}
    shown |= {"a\0\0c": "a%00%00c", "\\u0000": "%5Cu0000", "é😀": "é😀"}
    header = {name: entry("U8", [], i, i + 1) for i, name in enumerate(shown)}
    metadata = {"k\0a": "x\0y\0", "k\0b": "\\u0000\n"}
    root = mount(write_raw(tmp_path / "m", header | {"__metadata__": metadata}, bytes(range(9))))
    found = {folder.name: (folder / "raw").read_bytes()[0] for folder in root.glob("tensors/*")}
    assert found == {name: i for i, name in enumerate(shown.values())}
    assert json.loads((root / "metadata.json").read_bytes()) == metadata
    assert (root / "warnings.txt").read_text() == ""


def test_the_last_of_two_equal_names_keeps_it(tmp_path):
    path = write_raw(tmp_path / "m", b'{"w":["F32",[1],[0,4]],' + W + b"}", VALUES)
    assert cat(path, "tensors/w/raw") == bytes(dict(deserialize(path.read_bytes()))["w"]["data"])
    assert cat(path, "tensors/w~2/raw") == VALUES[:4]
    assert "duplicate" in warnings_of(path)


def test_no_tensors(tmp_path):
    assert run("ls", write_raw(tmp_path / "m", b"{}"), "tensors").stdout == b""


@pytest.mark.parametrize("header_bytes", [0x280, 0x480, 0x8B1F, 0x7B, 0x3C])
def test_a_header_length_that_looks_like_a_magic(tmp_path, header_bytes):
    path = write_raw(tmp_path / "m.gguf", (b"{" + W + b"}").ljust(header_bytes), VALUES)
    assert cat(path, "tensors/w/f32") == VALUES


def test_offsets_past_4_gib(tmp_path):
    far = 5 << 30
    path = write_raw(
        tmp_path / "m", {"a": entry("U8", [far], 0, far), "w": entry("F32", [2], far, far + 8)}
    )
    with path.open("r+b") as file:
        file.seek(far, 2)
        file.write(VALUES)
    assert cat(path, "tensors/w/f32") == VALUES
    assert "holes" in warnings_of(path) and "truncated" not in warnings_of(path)


def test_a_cut_download_serves_its_whole_tensors(tmp_path, mount):
    path = write_weights(tmp_path / "m", {"a": np.ones(8, "f4"), "b": np.ones(8, "f4")})
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    root = mount(path)
    assert f"found {len(whole) - 5} bytes, expected {len(whole)}" in warnings_of(path)
    assert read_f32(root / "tensors/a").tolist() == [1] * 8
    for name in ("raw", "f32"):
        with pytest.raises(OSError, match="Input/output error"):
            (root / "tensors/b" / name).open("rb")


def test_a_header_of_222747_tensors(tmp_path):
    count = 222_747
    header = ",".join(
        f'"experts.{i}":{{"dtype":"U32","shape":[1],"data_offsets":[{4 * i},{4 * i + 4}]}}'
        for i in range(count)
    )
    assert len(header) > 8 << 20
    path = write_raw(tmp_path / "m", f"{{{header}}}".encode(), np.arange(count, dtype="<u4").data)
    result = run("cat", path, f"tensors/experts.{count - 1}/raw", "summary.txt")
    assert result.stdout[:4] == struct.pack("<I", count - 1)
    assert f"tensors: {count}\n".encode() in result.stdout
    assert not result.stderr


LONG = b'"__metadata__":{"k":"' + b"x" * 100_000 + b'"}'
BAD_HEADERS = {
    "no dtype": (b'{"w":{"shape":[],"data_offsets":[0,0]}}', "w has no dtype"),
    "entry is a number": (b'{"w":3}', "w has no dtype"),
    "no shape": (b'{"w":{"dtype":"U8","data_offsets":[0,0]}}', "shape of tensor w"),
    "negative extent": (b'{"w":["U8",[-1],[0,1]]}', "shape of tensor w"),
    "fractional extent": (b'{"w":["U8",[1.5],[0,1]]}', "shape of tensor w"),
    "extent of 2^64": (b'{"w":["U8",[18446744073709551616],[0,1]]}', "shape of tensor w"),
    "leading zero": (b'{"w":["U8",[01],[0,1]]}', "syntax error at byte 13"),
    "reversed range": (b'{"w":["U8",[1],[1,0]]}', "data_offsets of tensor w"),
    "three offsets": (b'{"w":["U8",[1],[0,1,2]]}', "data_offsets of tensor w"),
    "offset of 2^64-1": (b'{"w":["U8",[1],[0,18446744073709551615]]}', "data_offsets"),
    "overflowing shape": (b'{"w":["U8",[4294967296,4294967296],[0,0]]}', "limit of 2^58"),
    "rank 33": (b'{"w":["U8",[' + b"1," * 32 + b"1],[0,1]]}", "limit of 32"),
    "deep nesting": (b'{"__metadata__":' + b"[" * 100_000, "limit of 64"),
    "millions of items": (b'{"w":[' + b"0," * 4_000_000 + b"0]}", "limit of 4000000"),
    "bad hex": (b'{"\\uZZZZ":["U8",[0],[0,0]]}', "bad escape"),
    "lone surrogate": (b'{"\\ud800":["U8",[0],[0,0]]}', "syntax error"),
    "raw newline": (b'{"a\nb":["U8",[0],[0,0]]}', "control character"),
    "trailing data": (b'{},"__metadata__":{}}', "trailing data at byte 2"),
    "unclosed": (b"{" + W, "truncated"),
    "trailing comma": (b"{" + W + b",}", "syntax error"),
    "trailing comma, late": (b"{" + LONG + b",}", "comma"),
    "leading comma, late": (b"{" + b" " * 400 + b"\t" * 100_000 + b"," + W + b"}", "comma"),
    "wrong bracket, late": (b"{" + LONG + b"," + W + b"]", "syntax error"),
}


@pytest.mark.parametrize("case", BAD_HEADERS)
def test_damaged_headers_are_refused(tmp_path, case):
    header, cause = BAD_HEADERS[case]
    assert cause in refusal(write_raw(tmp_path / "m", header, VALUES))


@pytest.mark.parametrize(
    ("claimed", "cause"),
    [(100_000_000, "truncated at byte 70"), (100_000_001, "100 MB"), (2**64 - 1, "100 MB")],
)
def test_a_lying_length_is_refused(tmp_path, claimed, cause):
    path = tmp_path / "m"
    path.write_bytes(struct.pack("<Q", claimed) + b"{" + W + b"}" + VALUES)
    assert cause in refusal(path)


@pytest.mark.parametrize("length", [3, 8, 9, 30])
def test_a_cut_header_is_refused(tmp_path, length):
    path = write_raw(tmp_path / "m", b"{" + W + b"}", VALUES)
    path.write_bytes(path.read_bytes()[:length])
    assert f"truncated at byte {length}" in refusal(path)
