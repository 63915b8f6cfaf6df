"""Odd, damaged and hostile PyTorch files."""

import os
import pickle
import struct
import zipfile

import numpy as np
import pytest

from support.program import ROOT, cat, keys_of, refusal, tensor_names, warnings_of
from support.refusals import refusal_in_little_memory
from support.torch_files import (
    Call,
    Global,
    Storage,
    floats,
    members_of,
    tensor_of,
    view,
    write_members,
    write_older,
    write_zip,
)

FIXTURES = ROOT / "tests/fixtures/pytorch"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.pt"


def nest(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


def test_nothing_is_executed(path, tmp_path):
    witness = tmp_path / "witness"
    write_zip(path, {"trap": Call("os.mkdir", (str(witness),)), "w": tensor_of(floats(2))})
    assert tensor_names(path) == ["w"]
    assert "of trap: weightfs does not read os.mkdir" in warnings_of(path)
    assert not witness.exists()


def test_objects_of_one_class_share_a_warning(path):
    write_zip(path, {"losses": [Call("numpy.scalar") for _ in range(100)]})
    skipped, may_run = warnings_of(path).splitlines()
    assert "losses.0 (and 99 more)" in skipped
    assert "a pickle names numpy.scalar" in may_run


def test_names_from_a_pickle_stay_text(path):
    write_zip(path, {"../\x1b[2J": Global("a\x1b[2J.b"), "a/b\n": tensor_of(floats(1))})
    assert tensor_names(path) == ["a%2Fb%0A"]
    assert keys_of(path) == {"../\x1b[2J": "a\x1b[2J.b"}
    assert "a pickle names a%1B[2J.b" in warnings_of(path)


def test_cycles_are_skipped_and_sharing_is_not(path):
    shared = {"w": tensor_of(floats(2))}
    root = {"a": shared, "b": shared, "list": []}
    root["self"] = root
    root["list"].append((root["list"], 5))
    write_zip(path, root)
    assert tensor_names(path) == ["a.w", "b.w"]
    assert keys_of(path) == {"list.0.1": 5}
    assert "list.0.0 (and 1 more): it is a container that" in warnings_of(path)


def test_paths_that_collide_keep_both_tensors(path):
    write_zip(path, {"a.b": tensor_of(floats(1)), "a": {"b": tensor_of(floats(2))}})
    assert cat(path, "tensors/a.b/shape") == b"2\n"
    assert cat(path, "tensors/a.b~2/shape") == b"1\n"


def test_odd_keys_and_roots(path):
    assert keys_of(write_zip(path, {"": {"": 1}, (1, 2): 2, 0.5: 3})) == {".": 1, "#1": 2, "#2": 3}
    assert keys_of(write_zip(path, "text")) == {"value": "text"}
    assert keys_of(write_zip(path, {"long": "x" * 100_000})) == {"long": "x" * 100_000}
    assert "the saved object" in warnings_of(write_zip(path, Call("my.Model")))


def test_python_2_ordered_dict_and_storage_views(path):
    base = floats(10)
    part = Storage(base, part=("view", 4, 5))
    pairs = [
        ["inside", Call("torch._utils._rebuild_tensor", (part, 1, (2,), (3,)))],
        ["outside", Call("torch._utils._rebuild_tensor", (part, 1, (5,), (1,)))],
    ]
    write_older(path, Call("collections.OrderedDict", (pairs,)))
    assert tensor_names(path) == ["inside"]
    assert cat(path, "tensors/inside/f32") == base[[5, 8]].tobytes()


def test_python_2_opcodes(path):
    instances = b"(cmy\nOld\nK\x01o" + b"(K\x01imy\nOld\n"
    numbers = b"I4294967296\nL-5L\nL99999999999999999999L\nI01\n\x8a\x00\x8b\x01\0\0\0\xff"
    program = b"\x80\x02(U\x01aT\x01\0\0\0b" + numbers + b"K\x0720(N1" + instances + b"l."
    write_members(path, {"data.pkl": program})
    expected = {"0": "a", "1": "b", "2": 1 << 32, "3": -5, "5": True, "6": 0, "7": -1, "8": 7}
    assert keys_of(path) == expected


def test_flawed_tensor_costs_only_itself(tmp_path):
    six = Storage(floats(6))
    flawed = {
        "past the end of its storage": [
            view(six, 1, [2, 3], [3, 1]),
            view(six, 7, [], []),
            view(six, 0, [3, 3], [1 << 62, 1 << 62]),
            view(six, 0, [(1 << 32) + 1], [1 << 32]),
            view(Storage(floats(6), count=60), 0, [7], [1]),
        ],
        "malformed": [
            view(six, -1, [2], [1]),
            view(six, 5, [2], [-1]),
            view(six, 0, [2, 3], [1]),
            view(six, 0, ["2"], [1]),
            Call("torch._utils._rebuild_tensor_v2", (six,)),
        ],
        "not in the file": [view(None, 0, [1], [1])],
        "type is unknown": [view(Storage(floats(1), class_name="torch.NewStorage"), 0, [1], [1])],
        "unknown flag": [view(six, 0, [6], [1], {"halved": True})],
        "no sign bit": [view(Storage(np.arange(3)), 0, [3], [1], {"neg": True})],
    }
    model = write_zip(
        tmp_path / "m.pt", {"flawed": list(flawed.values()), "w": view(six, 5, [], [])}
    )
    assert tensor_names(model) == ["w"]
    *lines, may_run = warnings_of(model).splitlines()
    assert "torch.NewStorage" in may_run
    for line, (flaw, tensors) in zip(lines, flawed.items(), strict=True):
        assert flaw in line
        assert len(tensors) == 1 or f"(and {len(tensors) - 1} more)" in line


def test_storage_missing_from_the_zip(path):
    members = members_of({"a": tensor_of(floats(1)), "b": tensor_of(floats(1))})
    del members["data/0"]
    assert tensor_names(write_members(path, members)) == ["b"]
    assert "a: its storage is not in the file" in warnings_of(path)


def test_zipped_again_with_other_members_and_a_comment(path):
    with zipfile.ZipFile(FIXTURES / "views.pt") as old, zipfile.ZipFile(path, "w") as new:
        new.writestr("README", "text", zipfile.ZIP_DEFLATED)
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
        new.comment = b"PK\5\6 is no end record here, for all that it looks like one"
    assert cat(path, "views/checksums.txt") == cat(FIXTURES / "views.pt", "views/checksums.txt")


def test_many_tensors(path):
    count = 70_000  # more members than a zip's own count can hold
    tensor = b"h\x00((h\x01h\x02U%c%bNK\x01tQK\x00))tR"
    program = b"\x80\x02ctorch._utils\n_rebuild_tensor\nq\x00U\x07storageq\x01"
    program += b"ctorch\nFloatStorage\nq\x02("
    program += b"".join(tensor % (len(str(i)), b"%d" % i) for i in range(count)) + b"l."
    data = {f"data/{i}": struct.pack("<f", i) for i in range(count)}
    write_members(path, {"data.pkl": program, **data})
    assert cat(path, f"tensors/{count - 1}/f32") == struct.pack("<f", count - 1)


def test_nesting_up_to_the_limit(path):
    assert list(keys_of(write_zip(path, nest(64, lambda inner: [inner])))) == [".".join("0" * 64)]


def pickled(root):
    return members_of(root)["data.pkl"]


PICKLES = {
    "deep": (pickled(nest(65, lambda inner: {"k": inner})), "limit of 64"),
    "very deep": (b"N" + b"\x85" * 200_000 + b".", "limit of 64"),
    "doubling": (pickled(nest(60, lambda inner: [inner, inner])), "unfold"),
    "doubling nothing": (b"N" + b"2\x86" * 60 + b".", "unfold"),
    "long shared name": (pickled({"n" * 100_000: [1] * 10_000}), "unfold"),
    "long shared string": (pickled(["s" * 100_000] * 10_000), "unfold"),
    "rank": (pickled(view(Storage(floats(1)), 0, [1] * 33, [1] * 33)), "limit of 32"),
    "elements": (pickled(view(Storage(floats(1)), 0, [1 << 40] * 2, [0, 0])), "limit of 2^58"),
    "string": (b"\x8d" + b"\xff" * 8, "truncated"),
    "short string": (b"X\xff\xff\xff\x03abc.", "truncated"),
    "frame": (b"\x95" + struct.pack("<Q", 1 << 40) + b"N.", "truncated"),
    "no stop": (b"\x80\x02N", "truncated"),
    "memo": (b"Nr\xff\xff\xff\x7f.", "memo index"),
    "memo gap": (b"Nq\x05h\x04.", "has not stored"),
    "empty": (b".", "a value is missing"),
    "under the mark": (b"N(\x85.", "a value is missing"),
    "no mark": (b"Nt.", "a mark is missing"),
    "odd dict": (b"}(Nu.", "a key has no value"),
    "append to a number": (b"K\x01Na.", "not a container"),
    "call": (b"NNR.", "not a tuple"),
    "global": (b"NN\x93.", "not a string"),
    "endless name": (b"c" + b"m" * 10_000, "has no line end"),
    "decimal": (b"I0x1\n.", "not decimal"),
    "float": (b"F1,5\n.", "not decimal"),
    "memo line": (b"Np-1\n.", "not decimal"),
    "quotes": (b"S'a\"\n.", "no quotes"),
    "hex escape": (b"S'\\x4'\n.", "bad escape"),
    "last backslash": (b"S'\\'\n.", "bad escape"),
    "code point": (b"V\\U00110000\n.", "bad escape"),
    "endless string": (b"V" + b"m" * 100_000, "ends early"),
    "opcode": (b"\x80\x02\xfe", "0xfe"),
    "protocol": (b"\x80\x06N.", "protocol 6"),
}


@pytest.mark.parametrize(("program", "cause"), PICKLES.values(), ids=PICKLES)
def test_bad_pickle_is_refused_in_little_memory(path, program, cause):
    write_members(path, {"data.pkl": program, "data/0": bytes(4)})
    assert cause in refusal_in_little_memory(path)


@pytest.mark.unsanitized
def test_memory_for_a_pickle_is_limited(path):
    write_members(path, {"data.pkl": b"]" * 10_000_000 + b"."})
    assert "limit of 512 MiB" in refusal(path)


def test_giant_string_is_skipped(path):
    write_zip(path, {"array": "x" * ((64 << 20) + 1), "after": 1})
    assert keys_of(path) == {"after": 1}
    assert "array: weightfs does not read str of more than 64 MiB" in warnings_of(path)


ZIPS = {
    "TorchScript": {"m/model.json": b"{}", "m/tensors/0": b"", "m/code/m.py": b""},
    "torch.package": {"m/.data/extern_modules": b"", "m/model/data.pkl": b"N."},
    "torch.export": {"m/archive_format": b"pt2"},
    "Keras": {"config.json": b"{}", "model.weights.h5": b""},
    "something else (notes.txt)": {"notes.txt": b"", "metadata.pkl": b""},
    "empty zip": {},
    'byte order is "middle"': {"m/data.pkl": b"N.", "m/byteorder": b"middle"},
}


@pytest.mark.parametrize(("cause", "members"), ZIPS.items(), ids=range(len(ZIPS)))
def test_other_zip_is_named(path, cause, members):
    assert cause in refusal(write_members(path, members, folder=""))


@pytest.mark.parametrize(("name", "end"), [("views.pt", 2000), ("views-older.pt", 300)])
def test_cut_header_says_where(path, name, end):
    for size in (5, 40, end):
        path.write_bytes((FIXTURES / name).read_bytes()[:size])
        assert "truncated" in refusal(path)
        assert f"byte {size}" in refusal(path)


@pytest.mark.parametrize(
    ("signature", "field", "cause"),
    [
        (b"PK\1\2", 0, "no entry"),
        (b"PK\1\2", 20, "runs past the end"),
        (b"PK\1\2", 42, "no header"),
        (b"PK\6\7", 8, "no header"),
        (b"PK\6\6", 40, "its directory is said to take"),
    ],
)
def test_damaged_zip(path, signature, field, cause):
    data = bytearray((FIXTURES / "bare.pt").read_bytes())
    width = 4 if field == 42 else 8
    start = data.index(signature) + field
    data[start : start + width] = b"\x7f" * width
    path.write_bytes(data)
    assert cause in refusal(path)


def test_damaged_older_file(path):
    assert "version 1002" in refusal(write_older(path, {}, version=1002))
    assert "by the pickle" in refusal(write_older(path, Storage(floats(2), count=1)))
    assert "unknown type" in refusal(write_older(path, Storage(floats(2), class_name="a.B")))
    write_older(path, Storage(floats(2), count=1 << 61))
    os.truncate(path, path.stat().st_size - 16)
    assert "larger than a file" in refusal(path)


@pytest.mark.parametrize("content", [1, list(range(100))])
def test_plain_pickle_is_named(path, content):
    path.write_bytes(pickle.dumps(content))
    assert "a Python pickle, but not" in refusal(path)
