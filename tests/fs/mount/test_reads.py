"""A mounted tree behaves as files on a disk do, however it is read."""

import errno
import mmap
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from support.gguf_files import Tensor, write_gguf
from support.program import mounted, preloading
from support.safetensors_files import write_packed
from support.tree import assert_same_bits, read_f32

Type = gguf.GGMLQuantizationType
SHAPE = (700, 1024)
MIB = 1 << 20


@pytest.fixture(scope="module")
def weights():
    """For each name: the tensor to store, and gguf-py's values."""
    random = np.random.default_rng(1)
    made = {}
    for kind in (Type.F32, Type.F16, Type.Q5_0, Type.Q6_K):
        byte_shape = gguf.quant_shape_to_byte_shape(SHAPE, kind)
        stored = random.integers(0, 256, byte_shape, np.uint8) & 0xBF  # every float is finite
        made[kind.name] = (
            Tensor(kind.name, SHAPE, kind, stored.tobytes()),
            gguf.dequantize(stored, kind),
        )
    return made


@pytest.fixture(scope="module")
def model(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("reads") / "m.gguf"
    return write_gguf(path, {"general.name": "reads"}, [tensor for tensor, _ in weights.values()])


def shell(script, *arguments):
    command = ["sh", "-ec", script, "sh", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=60).stdout


def check_numpy(root, weights):
    for name, (_, values) in weights.items():
        folder = root / "tensors" / name
        assert_same_bits(np.memmap(folder / "f32", "<f4", "r", shape=SHAPE)[::-7], values[::-7])
        assert_same_bits(read_f32(folder), values)


def pages_cached_by_reading(path):
    path.read_bytes()
    return int(shell('fincore --noheadings --output PAGES "$1"', path))


@pytest.mark.parametrize("options", ["", "page_cache", "cache=0,threads=1,simd=scalar"])
def test_fromfile_and_memmap(options, model, weights, mount):
    check_numpy(mount(model, options), weights)


def test_page_cache_keeps_what_was_read(model, mount):
    assert pages_cached_by_reading(mount(model, "page_cache") / "tensors/F16/f32") > 0


def test_memmap_where_the_kernel_cannot_map_direct_files(model, weights, fuse, tmp_path):
    with mounted(model, tmp_path / "root", program=preloading("old_kernel")) as daemon:
        assert pages_cached_by_reading(daemon.root / "tensors/F16/f32") > 0
        check_numpy(daemon.root, weights)


@pytest.mark.parametrize("options", ["cache=0", "cache=100K", "cache=5M", ""])
def test_random_ranges_from_many_threads(options, model, weights, mount):
    root = mount(model, options)
    files = {}
    for name, (tensor, values) in weights.items():
        files[root / "tensors" / name / "f32"] = values.tobytes()
        files[root / "tensors" / name / "raw"] = tensor.data
    shared = [(os.open(path, os.O_RDONLY), expected) for path, expected in files.items()]

    def read_some(seed):
        random = np.random.default_rng(seed)
        for _ in range(40):
            file, expected = shared[random.integers(len(shared))]
            offset = int(random.integers(len(expected) + 100))
            size = int(2 ** random.uniform(0, 21))
            for _ in range(random.integers(1, 5)):  # in a row, which starts reading ahead
                assert os.pread(file, size, offset) == expected[offset : offset + size]
                offset += size

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(read_some, range(8)))
    for file, _ in shared:
        os.close(file)


@pytest.mark.parametrize("dtype", ["F16", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ"])
def test_a_nan_has_the_same_bits_in_every_range(dtype, tmp_path, mount):
    stored = bytes([0x7D, 0x7F, 0x80, 0xFF, 0xFD]) * 40_000
    shape = [len(stored) // (2 if dtype == "F16" else 1)]
    model = write_packed(tmp_path / "m", {"w": (dtype, shape, stored)})
    path = mount(model, "cache=0") / "tensors/w/f32"
    whole = path.read_bytes()
    assert np.isnan(np.frombuffer(whole, "<f4")).any()
    with path.open("rb", buffering=0) as file:
        assert b"".join(file.read(28) for _ in range(20)) == whole[: 28 * 20]


def test_opening_a_file_leaves_its_mappings_whole(model, weights, mount):
    path = mount(model) / "tensors/Q6_K/f32"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        assert mapping[:] == path.read_bytes() == mapping[:] == weights["Q6_K"][1].tobytes()


def test_unix_tools(model, weights, mount, tmp_path):
    root, twin = mount(model), mount(model, "page_cache")
    expected = weights["Q5_0"][1].tobytes()
    path = root / "tensors/Q5_0/f32"
    assert shell('cat "$1"', path) == expected
    assert shell('dd if="$1" bs=1001 skip=77 count=3 status=none', path) == expected[77077:80080]
    assert shell('tail -c 5 "$1"', path) == expected[-5:]

    shell('cp -r "$1" "$2"', root, tmp_path / "copy")
    assert (tmp_path / "copy/tensors/Q5_0/f32").read_bytes() == expected
    shell('diff -r "$1" "$2"; diff -r "$1" "$3"', root, tmp_path / "copy", twin)
    shell(
        'cmp "$1" "$2"; ! cmp -s "$1" "$3"',
        path,
        twin / "tensors/Q5_0/f32",
        twin / "tensors/F16/f32",
    )

    listing = 'cd "$1"; find . -type f -printf "%p %s\\n" -o -printf "%p %y\\n" | sort'
    assert shell(listing, root) == shell(listing, tmp_path / "copy")
    assert int(shell('du -B1 "$1"', path).split()[0]) == len(expected)

    shell('tar --sparse -C "$1" -cf "$2" tensors', root, tmp_path / "m.tar")
    with tarfile.open(tmp_path / "m.tar") as archive:
        assert archive.extractfile("tensors/Q5_0/f32").read() == expected
    assert shell('find "$1" ! -perm -u+w', tmp_path / "copy") == b""


def test_attributes(model, mount):
    root = mount(model)
    paths = [root, *root.rglob("*")]
    assert len({path.stat().st_ino for path in paths}) == len(paths)
    assert {path.stat().st_mtime_ns for path in paths} == {model.stat().st_mtime_ns}
    for folder in (path for path in paths if path.is_dir()):
        assert folder.stat().st_nlink == 2 + sum(path.is_dir() for path in folder.iterdir())
    assert (root / "tensors/F16/f32").stat().st_blksize == MIB
    assert not (root / "tensors/F16/nothing").exists()
    assert shell('stat -c "%w %s" "$1"', root / "tensors/F16/shape").endswith(b" 9\n")  # statx


def test_nothing_can_be_written(model, mount):
    root = mount(model, "rw")
    changes = (
        lambda: (root / "tensors/F16/raw").open("r+b"),
        (root / "new").touch,
        (root / "summary.txt").unlink,
        (root / "tensors/new").mkdir,
        lambda: (root / "summary.txt").chmod(0o666),
        lambda: os.truncate(root / "summary.txt", 0),
    )
    for change in changes:
        with pytest.raises(OSError) as caught:
            change()
        assert caught.value.errno == errno.EROFS
