"""Time follows the job: what multiplies a file's bytes meets the limit, or is read only once."""

import os
import zipfile

import numpy as np
import pytest
import xxhash

from support.containers import npy_bytes
from support.onnx_files import external, model_of, node, write_onnx
from support.proc import bytes_read, proc_field
from support.program import cat, run, wait_until, warnings_of
from support.safetensors_files import write_json
from support.torch_files import Storage, floats, members_of, view, write_members, write_zip
from support.tree import raises_eio, read_table

MIB = 1 << 20
LIMIT = "limit on expansion"


def write_deflated(path, root):
    return write_members(path, members_of(root), compression=zipfile.ZIP_DEFLATED)


def assert_limited(model, count, *arguments):
    assert LIMIT in warnings_of(model, *arguments)
    assert 0 < cat(model, "views/checksums.txt", *arguments).count(b"\n") < count / 2


def test_rows_of_a_tensor_past_the_limit(mount, tmp_path):
    model = write_zip(tmp_path / "m.pt", view(Storage(floats(1)), 0, [2, 1 << 45], [0, 0]))
    assert LIMIT in run("cat", model, "views/rows/tensor.tsv", status=1).stderr.decode()
    with raises_eio():
        (mount(model) / "views/rows/tensor.tsv").open("rb")


def test_copies_that_a_renaming_adds(tmp_path):
    copies = [node("Identity", ["a.weight"], [f"copy{i}.weight"]) for i in range(2000)]
    model = write_onnx(tmp_path / "m.onnx", model_of(copies, {"a.weight": floats(512, 512)}))
    assert warnings_of(model) == ""
    assert_limited(model, 2000, "--names", "hf")


@pytest.mark.parametrize("kind", ["dots", "links"])
def test_one_data_file_under_many_names(tmp_path, kind):
    (tmp_path / "data").write_bytes(floats(MIB // 4).tobytes())
    names = [f"{'./' * (i % 50)}{'.//' * (i // 50)}data" for i in range(2000)]
    if kind == "links":
        names = [f"data{i}" for i in range(2000)]
        for name in names:
            os.link(tmp_path / "data", tmp_path / name)
    tensors = [external(f"t{i}", [MIB // 4], location=name) for i, name in enumerate(names)]
    (tmp_path / "m.onnx").write_bytes(model_of([], tensors).SerializeToString())
    assert_limited(tmp_path / "m.onnx", 2000)


def test_shards_share_one_allowance(tmp_path):
    shards = {f"t{i}": f"{i}.bin" for i in range(20)}
    for name, file in shards.items():
        write_zip(tmp_path / file, {name: view(Storage(floats(1)), 0, [50 * MIB], [0])})
    write_json(tmp_path / "pytorch_model.bin.index.json", {"weight_map": shards})
    assert_limited(tmp_path, 20)


ZEROS = Storage(np.zeros(4 * MIB, np.float32))
SCATTERED = {
    "strides": [view(ZEROS, i, [64], [MIB // 16]) for i in range(2000)],
    "offsets": [view(ZEROS, MIB - 1 - i, [1], [1]) for i in range(2000)],
}


@pytest.mark.parametrize("kind", SCATTERED)
def test_sparse_views_of_deflated_data(tmp_path, kind):
    assert warnings_of(write_zip(tmp_path / "m.pt", SCATTERED[kind])) == ""
    model = write_deflated(tmp_path / "m.pt", SCATTERED[kind])
    assert_limited(model, 2000)
    assert b"safetensors" not in run("ls", model, "views").stdout
    assert not any(cat(model, "tensors/1999/f32"))


def test_views_that_follow_each_other_cost_nothing_more(tmp_path):
    views = [view(ZEROS, 100 * i, [100], [1]) for i in range(5000)]
    assert warnings_of(write_deflated(tmp_path / "m.pt", views)) == ""


def test_strides_that_overlap_from_afar_are_refused(tmp_path):
    model = write_deflated(tmp_path / "m.pt", view(ZEROS, 0, [1000, 1000], [2000, 2001]))
    for file in ("f32", "raw"):
        assert b"limit of 32 times" in run("cat", model, f"tensors/tensor/{file}", status=1).stderr


@pytest.mark.parametrize("shape", [(1500, 2000), (60_000, 50), (3, 1_000_000), (100, 150, 200)])
@pytest.mark.parametrize("options", ["cache=0", "cache=4M,threads=16"])
def test_a_deflated_array_in_fortran_order_is_inflated_once(serve, tmp_path, shape, options):
    array = np.random.default_rng(0).random(shape, np.float32)
    model = tmp_path / "m.npz"
    with zipfile.ZipFile(model, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        archive.writestr("w.npy", npy_bytes(np.asfortranarray(array)))
    daemon = serve(model, options)
    checks = {
        "tensors/w/f32": lambda path: path.read_bytes() == array.tobytes(),
        "views/checksums.txt": lambda path: xxhash.xxh64(array).hexdigest() in path.read_text(),
        "views/stats.tsv": lambda path: np.float32(read_table(path)[0]["max"]) == array.max(),
    }
    for name, is_right in checks.items():
        before = bytes_read(daemon)
        assert is_right(daemon.root / name)
        assert bytes_read(daemon) - before < 1.5 * model.stat().st_size, name


@pytest.mark.unsanitized
def test_such_an_array_is_freed_once_it_has_been_read(serve, tmp_path):
    np.savez_compressed(tmp_path / "m.npz", w=np.zeros((4000, 4000), np.float32, "F"))
    daemon = serve(tmp_path / "m.npz", "cache=0")
    assert not np.fromfile(daemon.root / "tensors/w/f32", "<f4").any()
    wait_until(lambda: int(proc_field(daemon.process.pid, "status", "VmRSS")) < 32_000)
