"""Checksums, statistics, .npy files and locations, against xxhash and numpy."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
import xxhash

from support.figures import assert_statistics
from support.gguf_files import Tensor, ramp, write_gguf
from support.program import cat, mounted
from support.remote import MODELS
from support.tree import assert_same_bits, read_summary, read_table


def make_arrays():
    generator = np.random.default_rng(1)

    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    spoiled = normal(70_001)
    spoiled[[0, 9, 40_000]], spoiled[[1, 70_000]], spoiled[2], spoiled[5:8] = (
        np.nan, np.inf, -np.inf, -0.0,
    )  # fmt: skip
    one_apart = np.full(600_000, 1e9, np.float32)
    one_apart[32_768] = np.nextafter(one_apart[0], np.float32(np.inf))
    return {
        "several_lanes": normal(1100, 1001),
        "large_mean": 1e6 + normal(600_001) / 8,
        "one_apart": one_apart,
        "drifting": np.linspace(-1, 5, 600_000, dtype=np.float32),
        "huge": generator.uniform(-3.4e38, 3.4e38, 40_003).astype(np.float32),
        "subnormal": normal(1000) * np.float32(1e-42),
        "constant": np.full(40_000, 0.1, np.float32),
        "spoiled": spoiled,
        "all_nan": np.full(33, -np.nan, np.float32),
        "empty": np.zeros((3, 0), np.float32),
        "scalar": np.array(-2.5, np.float32),
        "half": normal(2, 3, 5, 7).astype(np.float16),
        "integers": generator.integers(-9, 9, 1000).astype(np.int32),
    } | {f"small.{count}": normal(count) for count in range(1, 300)}


ARRAYS = make_arrays()
BLOCKS = gguf.quantize(ARRAYS["several_lanes"][:, :992].copy(), gguf.GGMLQuantizationType.Q4_0)
VALUES = {name: array.astype(np.float32) for name, array in ARRAYS.items()} | {
    "blocks": gguf.dequantize(BLOCKS, gguf.GGMLQuantizationType.Q4_0)
}
RAW = {name: array.tobytes() for name, array in ARRAYS.items()} | {
    "blocks": BLOCKS.tobytes(),
    "odd%2Fone": bytes(range(64)),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tensors = [Tensor.of(name, array) for name, array in ARRAYS.items()]
    tensors.append(Tensor("odd/one", [7], 156, RAW["odd%2Fone"]))
    tensors.append(Tensor("blocks", (1100, 992), 2, RAW["blocks"]))
    return write_gguf(tmp_path_factory.mktemp("views") / "model.gguf", {}, tensors)


@pytest.fixture(scope="module")
def views(fuse, model):
    with mounted(model, model.parent / "m") as daemon:
        yield daemon.root / "views"


def test_checksums_are_xxh64_of_raw(views):
    order = [row["name"] for row in read_table(views.parent / "tensors.tsv")]
    expected = [f"{xxhash.xxh64_hexdigest(RAW[name])}  tensors/{name}/raw" for name in order]
    assert (views / "checksums.txt").read_text().splitlines() == expected
    subprocess.run(
        ["xxhsum", "-c", "-q", "--strict", "views/checksums.txt"], cwd=views.parent, check=True
    )


def test_statistics_agree_with_numpy(views):
    rows = read_table(views / "stats.tsv")
    assert list(rows[0]) == ["name", "min", "max", "mean", "std", "nan", "inf", "zeros"]
    assert {row["name"] for row in rows} == set(VALUES)
    for row in rows:
        assert_statistics(row, VALUES[row["name"]])
        assert row["mean"] == f"{float(row['mean']):15.8e}"


@pytest.mark.parametrize("name", [name for name in VALUES if not name.startswith("small")])
def test_pages_hold_the_figures_and_a_histogram(views, name):
    heading, bins = (views / f"stats/{name}.txt").read_text().split("\n\n")
    assert_statistics(dict(line.split(":") for line in heading.splitlines()), VALUES[name])
    counts = [int(line.split()[-1]) for line in bins.splitlines()[1:]]
    finite = VALUES[name][np.isfinite(VALUES[name])].astype(np.float64)
    assert sum(counts) == finite.size
    if finite.size and finite.min() < finite.max():
        expected, edges = np.histogram(finite, len(counts))
        assert counts == list(expected)
        starts = [float(line.split()[0]) for line in bins.splitlines()[1:]]
        np.testing.assert_allclose(starts, edges[:-1], 1e-6)


def test_npy_files_load_and_map(views):
    for name, values in VALUES.items():
        loaded = np.load(views / f"npy/{name}.npy", mmap_mode="r" if values.size else None)
        assert loaded.dtype == "<f4"
        assert_same_bits(loaded, values)


def test_locations_point_at_the_stored_bytes(views, model):
    stored = model.read_bytes()
    rows = read_table(views / "locations.tsv")
    assert {row["file"] for row in rows} == {str(model)}
    found = {
        row["name"]: stored[int(row["offset"]) : int(row["offset"]) + int(row["bytes"])]
        for row in rows
    }
    assert found == RAW


def test_a_tensor_without_f32_has_no_views_of_values(views):
    for folder, extension in {"npy": "npy", "stats": "txt", "heatmap": "png"}.items():
        listed = {path.name for path in (views / folder).iterdir()}
        assert listed == {f"{name}.{extension}" for name in VALUES}
        assert not (views / folder / f"odd%2Fone.{extension}").exists()


COMPUTED = ["checksums.txt", "stats.tsv", "stats/several_lanes.txt", "heatmap/several_lanes.png"]


@pytest.mark.parametrize("options", ["threads=1,simd=scalar", "threads=7,cache=0"])
def test_results_depend_on_neither_threads_nor_simd(views, model, options):
    for name in COMPUTED:
        assert cat(model, f"views/{name}", "-o", options) == (views / name).read_bytes()


def read_range(path, offset, count):
    """A table's reply may end after any row."""
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(count)


@pytest.mark.parametrize("options", ["", "page_cache"])
def test_any_range_in_any_order_by_many_readers(views, model, mount, options):
    fresh = mount(model, options) / "views"
    whole = {name: (views / name).read_bytes() for name in [*COMPUTED, "npy/blocks.npy"]}
    generator = random.Random(2)
    ranges = [
        (name, generator.randrange(len(content)), generator.choice([1, 77, 5000, 70_000]))
        for name, content in whole.items()
        for _ in range(30)
    ]
    generator.shuffle(ranges)
    with ThreadPoolExecutor(8) as readers:
        found = readers.map(lambda wanted: read_range(fresh / wanted[0], *wanted[1:]), ranges)
        for (name, offset, count), content in zip(ranges, found, strict=True):
            assert content == whole[name][offset : offset + count], (name, offset, count)
    assert all((fresh / name).stat().st_size == len(whole[name]) for name in whole)


@pytest.mark.parametrize("options", ["", "page_cache"])
def test_computed_files_can_be_mapped_before_they_are_read(views, model, mount, options):
    fresh = mount(model, options) / "views"
    for name in COMPUTED:
        assert np.memmap(fresh / name, mode="r").tobytes() == (views / name).read_bytes()


def test_a_cut_tensor_is_left_out_of_tables_and_fails_at_open(mount, tmp_path):
    path = write_gguf(tmp_path / "cut.gguf", {}, [ramp("whole", 8), ramp("cut", 64)])
    os.truncate(path, path.stat().st_size - 40)
    root = mount(path)
    assert (root / "views/checksums.txt").read_text().split()[1::2] == ["tensors/whole/raw"]
    assert [row["name"] for row in read_table(root / "views/stats.tsv")] == ["whole"]
    for name in ("npy/cut.npy", "stats/cut.txt", "heatmap/cut.png"):
        with pytest.raises(OSError, match="Input/output error"):
            (root / "views" / name).open()
    assert not list(root.glob("views/model.*"))
    warnings = (root / "warnings.txt").read_text()
    assert "no views/model.gguf: tensor cut is cut off" in warnings
    assert "no views/model.*.safetensors: tensor cut is cut off" in warnings


def test_a_model_with_no_tensors(mount, tmp_path):
    views = mount(write_gguf(tmp_path / "none.gguf")) / "views"
    assert (views / "checksums.txt").read_bytes() == b""
    assert read_table(views / "stats.tsv") == read_table(views / "locations.tsv") == []


@pytest.mark.parametrize("name", MODELS)
def test_every_file_has_the_size_that_stat_gives(mount, each_format, name):
    root = mount(each_format / name)
    sizes = {path: path.stat().st_size for path in root.rglob("*") if path.is_file()}
    assert sizes == {path: len(path.read_bytes()) for path in sizes}
    assert int(read_summary(root)["keys"]) == len(read_table(root / "metadata.tsv"))
