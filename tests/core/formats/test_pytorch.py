"""Checkpoints that torch wrote, against torch.load; and large strided tensors."""

import hashlib
import json
import os
import random
import struct
import zipfile

import numpy as np
import pytest

from support.proc import read_calls
from support.program import ROOT, cat, refusal
from support.torch_files import (
    Storage,
    floats,
    members_of,
    tensor_of,
    view,
    write_older,
    write_zip,
)
from support.tree import assert_same_bits, read_f32, read_shape, read_summary, read_table

FIXTURES = ROOT / "tests/fixtures/pytorch"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
WRITTEN = [name for name in EXPECTED if not name.startswith("samples/")]


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def describe(folder, big_endian):
    facts = {"dtype": (folder / "dtype").read_text().strip(), "shape": read_shape(folder)}
    raw = np.fromfile(folder / "raw", np.uint8)
    if big_endian:
        raw = raw.reshape(np.prod(facts["shape"]), -1)[:, ::-1].copy()
    facts["raw"] = digest(raw)
    if (folder / "f32").exists() and facts["dtype"] != "F4":  # torch cannot convert that one
        values = read_f32(folder).reshape(-1)
        facts["f32"] = digest(np.where(np.isnan(values), np.float32("nan"), values))
    return facts


def assert_as_in_torch(root, expected):
    summary = read_summary(root)
    assert summary["format"] == "pytorch"
    big_endian = summary["byte_order"] == "big"
    tensors = {path.name: describe(path, big_endian) for path in (root / "tensors").iterdir()}
    assert tensors == expected["tensors"]
    keys = json.loads((root / "metadata.json").read_text())
    assert keys == expected["keys"]
    bools = {row["key"] for row in read_table(root / "metadata.tsv") if row["type"] == "bool"}
    assert bools == {key for key, value in expected["keys"].items() if isinstance(value, bool)}


@pytest.mark.parametrize("name", WRITTEN)
def test_fixture_reads_as_in_torch(mount, name):
    root = mount(FIXTURES / name)
    assert_as_in_torch(root, EXPECTED[name])
    assert ("skipped" in (root / "warnings.txt").read_text()) == name.startswith("unknown")


def test_every_sample_reads_as_in_torch(mount, samples):
    paths = sorted((samples / "safetensors").glob("*.pt*"))
    assert len(paths) == len(EXPECTED) - len(WRITTEN)
    for path in paths:
        assert_as_in_torch(mount(path), EXPECTED[f"samples/{path.name}"])


@pytest.mark.parametrize("name", ["unknown.pt", "unknown-older.pt"])
def test_each_unknown_object_is_named_in_a_warning(name):
    lines = cat(FIXTURES / name, "warnings.txt").decode().splitlines()
    skipped = {
        "huge": "64 bits",
        "sparse": "sparse_tensor",
        "meta": "meta_tensor",
    }
    for line, (key, what) in zip(lines, skipped.items(), strict=True):
        assert what in line.partition(f"skipped {key}: ")[2]


@pytest.mark.parametrize(
    "name", ["pytorch_model.bin.index.json", "pytorch_model-00002-of-00003.bin"]
)
def test_shards_mount_from_the_index_or_any_shard(mount, name):
    assert_as_in_torch(mount(FIXTURES / "sharded" / name), EXPECTED["sharded"])


def test_missing_shard_is_named(tmp_path):
    for path in (FIXTURES / "sharded").iterdir():
        if "00003-of" not in path.name:
            (tmp_path / path.name).write_bytes(path.read_bytes())
    assert "pytorch_model-00003-of-00003.bin" in refusal(tmp_path)


@pytest.mark.parametrize("options", ["", "cache=0", "cache=100K", "cache=2M,page_cache"])
def test_large_views_read_right_in_any_range(mount, tmp_path, options):
    base = np.random.default_rng(1).standard_normal((6, 50, 1500)).astype(np.float16)
    views = {
        "transposed": base.reshape(100, 4500).T,
        "permuted": base.transpose(2, 0, 1),
        "sliced": base[1:, ::3, 7:1400:2],
        "expanded": np.broadcast_to(base[:, :1], (6, 40, 1500)),
    }
    model = write_zip(tmp_path / "m.pt", {name: tensor_of(v, base) for name, v in views.items()})
    root = mount(model, options)
    chance = random.Random(2)
    for name, values in views.items():
        for leaf, dtype in (("raw", np.float16), ("f32", np.float32)):
            expected = values.astype(dtype).tobytes()
            with (root / "tensors" / name / leaf).open("rb") as file:
                for _ in range(10):
                    start, length = chance.randrange(len(expected)), 1 << chance.randrange(18)
                    assert os.pread(file.fileno(), length, start) == expected[start:][:length]
                assert file.read() == expected


@pytest.mark.parametrize("request_bytes", [4096, 1 << 20])
def test_transposed_tensor_takes_few_system_calls(serve, tmp_path, request_bytes):
    base = floats(1024, 4096)
    daemon = serve(write_zip(tmp_path / "m.pt", tensor_of(base.T, base)))
    before = read_calls(daemon.process.pid)
    with (daemon.root / "tensors/tensor/f32").open("rb", buffering=0) as file:
        pieces = list(iter(lambda: file.read(request_bytes), b""))
    assert b"".join(pieces) == base.T.tobytes()
    assert read_calls(daemon.process.pid) - before - len(pieces) < base.nbytes / 1024


def test_expanded_tensor_may_dwarf_its_file(mount, tmp_path):
    model = write_zip(tmp_path / "m.pt", view(Storage(floats(3)), 0, [1 << 40, 3], [0, 1]))
    values = np.memmap(mount(model) / "tensors/tensor/f32", "<f4", "r", offset=(12 << 40) - 24)
    assert values.tolist() == [1, 2, 3, 1, 2, 3]


class Sparse:
    """A file for zipfile that cannot seek, so that sizes go after the data as torch puts them."""

    def __init__(self, file):
        self.write, self.tell, self.flush = file.write, file.tell, file.flush


def test_zip64_past_4_gib(mount, tmp_path):
    count = (5 << 30) // 4
    giant = Storage(floats(4), count=count)
    members = members_of(
        {"end": view(giant, count - 4, [2, 2], [1, 2]), "after": tensor_of(floats(3))}
    )
    with (tmp_path / "m.pt").open("wb") as file, zipfile.ZipFile(Sparse(file), "w") as archive:
        for name, content in members.items():
            with archive.open(f"m/{name}", "w", force_zip64=True) as member:
                if name == "data/0":
                    member._file_size = 4 * count - len(content)  # the hole counts as written
                    file.seek(member._file_size, os.SEEK_CUR)
                member.write(content)
    assert zipfile.ZipFile(tmp_path / "m.pt").getinfo("m/data/0").file_size == 4 * count

    root = mount(tmp_path / "m.pt")
    assert_same_bits(read_f32(root / "tensors/end"), floats(2, 2).T)
    assert_same_bits(read_f32(root / "tensors/after"), floats(3))
    assert all(int(row["offset"]) > 1 << 32 for row in read_table(root / "views/locations.tsv"))


def test_older_file_cut_in_its_data_keeps_its_whole_tensors(mount, tmp_path):
    base = floats(8, 8)
    tensors = {
        "early": tensor_of(base[:2].T, base),
        "expanded": tensor_of(np.broadcast_to(base[0], (1000, 8)), base),
        "column": tensor_of(base[:, 0], base),  # few bytes, but the last lie past the cut
        "next": tensor_of(floats(2)),
    }
    model = write_older(tmp_path / "m.pt", tensors)
    whole = model.stat().st_size
    cut = whole - struct.calcsize("<q2f") - base.nbytes // 2
    os.truncate(model, cut)

    root = mount(model)
    assert f"found {cut} bytes, expected {whole}" in (root / "warnings.txt").read_text()
    assert_same_bits(read_f32(root / "tensors/early"), base[:2].T)
    assert_same_bits(read_f32(root / "tensors/expanded"), np.broadcast_to(base[0], (1000, 8)))
    for name in ("column", "next"):
        with pytest.raises(OSError, match="Input/output error"):
            (root / "tensors" / name / "raw").open("rb")


def test_older_file_cut_where_no_tensor_lies_still_warns(tmp_path):
    base = floats(8)
    model = write_older(tmp_path / "m.pt", tensor_of(base[:2], base))
    os.truncate(model, model.stat().st_size - 1)
    assert b"truncated" in cat(model, "warnings.txt")
    assert cat(model, "tensors/tensor/raw") == base[:2].tobytes()
