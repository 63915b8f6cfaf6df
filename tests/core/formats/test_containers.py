""".npy and .npz against numpy; deflated members; llamafile; and such files in folders."""

import itertools
import os
import random
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.containers import LLAMAFILE_START, npy_bytes, write_llamafile
from support.gguf_files import gguf_bytes, ramp
from support.proc import bytes_read
from support.program import cat, refusal, run, tensor_names, warnings_of
from support.refusals import refusal_in_little_memory
from support.safetensors_files import write_json, write_weights
from support.torch_files import floats, write_members
from support.tree import (
    assert_same_bits,
    closing_with_eio,
    raises_eio,
    read_f32,
    read_summary,
    read_table,
)

CODES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_type_in_either_order_and_byte_order(mount, tmp_path, save):
    values = np.random.default_rng(0).random((3, 4, 5)) * 100
    arrays = {"scalar": np.float32(2), "empty": np.zeros((2, 0))}
    for (i, end), code, order in itertools.product(enumerate("<>"), CODES, "CF"):
        arrays[f"{np.dtype(code).name}.{i}{order}"] = values.astype(end + code, order=order)
    save(tmp_path / "m.npz", **arrays)
    root = mount(tmp_path / "m.npz")
    assert read_summary(root)["format"] == "npz"
    assert sorted(each.name for each in root.glob("tensors/*")) == sorted(arrays)
    for name, array in arrays.items():
        assert_same_bits(read_f32(root / "tensors" / name), array)
        assert (root / "tensors" / name / "raw").read_bytes() == array.tobytes()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_npy(tmp_path, version):
    model = write(tmp_path / "m", npy_bytes(floats(2, 3).T, version))
    assert b"format: npy\n" in cat(model, "summary.txt")
    assert cat(model, "tensors/tensor/f32") == floats(2, 3).T.tobytes()
    assert warnings_of(model) == ""


def test_header_of_another_writer(tmp_path):
    text = '{"shape":(2L,3L,),u\'fortran_order\' :False,\r\n"descr":"<f4"}\n'
    model = write(tmp_path / "m.npy", with_header(text, floats(6).tobytes()))
    assert cat(model, "tensors/tensor/shape") == b"2 3\n"


def test_public_files(mount, samples):
    for name in ("whisper_mel_filters.npz", "rten_fortran_i32.npy", "tch_ws.npy"):
        loaded = np.load(samples / "numpy" / name)
        root = mount(samples / "numpy" / name)
        for tensor, array in loaded.items() if name.endswith("z") else [("tensor", loaded)]:
            assert_same_bits(read_f32(root / "tensors" / tensor), array)
    assert "pickled objects" in warnings_of(samples / "numpy/basic_pitch_object.npz")


def test_arrays_that_are_not_numbers(tmp_path):
    model = tmp_path / "m.npz"
    opaque = {"text": np.array(["12345678"]), "half": np.ones(2, "V2"), "day": np.zeros(2, "M8[D]")}
    record = np.zeros(2, [("a]'", "f4"), ("b", [("c", "i1")])])
    np.savez(model, w=floats(2), record=record, objects=np.array([{}]), **opaque)
    assert tensor_names(model) == ["day", "half", "text", "w"]
    assert warnings_of(model).count("skipped") == 2
    for name, array in opaque.items():
        assert cat(model, f"tensors/{name}/raw") == array.tobytes()
        assert b"f32" not in run("ls", model, f"tensors/{name}").stdout
    run("diff", model, model, status=2)


def test_npy_that_is_short_or_long(tmp_path):
    whole = npy_bytes(floats(8))
    assert "truncated" in warnings_of(write(tmp_path / "m.npy", whole[:-1]))
    run("cat", tmp_path / "m.npy", "tensors/tensor/f32", status=1)
    assert "more arrays" in warnings_of(write(tmp_path / "m.npy", whole * 2))
    assert "needs more" in refusal(write_members(tmp_path / "m.npz", {"w.npy": whole[:-1]}))


def of_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(4))


BAD_HEADERS = {
    "limit of 64 KiB": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "limit of 32": of_shape((1,) * 33),
    "limit of 2^58": of_shape((1 << 30, 1 << 29)),
    "needs more": of_shape((1 << 40,) * 3),
    "version 4": b"\x93NUMPY\4\0\0\0\0\0",
    "truncated": of_shape(())[:20],
    "not a dict": of_shape((-1,)),
    "not a dict of descr": with_header("{'descr': " + "[" * 60_000),
}


@pytest.mark.parametrize("cause", BAD_HEADERS)
def test_bad_header_is_refused_in_little_memory(tmp_path, cause):
    assert cause in refusal_in_little_memory(write(tmp_path / "m.npy", BAD_HEADERS[cause]))


@pytest.fixture(scope="module")
def deflated(tmp_path_factory):
    """The data spans several seek points, and has noise, compressible numbers and long runs."""
    generator = np.random.default_rng(0)
    noise = generator.integers(1 << 32, size=400_000, dtype=np.uint32)
    array = np.concatenate([noise, noise % 50, np.zeros(900_000, np.uint32), noise[:1000]])
    path = tmp_path_factory.mktemp("deflated") / "m.npz"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("w.npy", npy_bytes(array))
    return path, array.tobytes()


@pytest.mark.parametrize("options", ["cache=0,threads=1", "threads=16"])
def test_deflated_member_reads_in_any_order(mount, deflated, options):
    model, expected = deflated
    root = mount(model, options)

    def read_about(seed):
        chance = random.Random(seed)
        with (root / "tensors/w/raw").open("rb") as file:
            for _ in range(6):
                start = chance.choice(
                    [chance.randrange(len(expected)), (chance.randrange(1, 6) << 20) - 128]
                )
                length = 1 << chance.randrange(21)
                assert os.pread(file.fileno(), length, start) == expected[start : start + length]
            assert file.read() == expected

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_about, range(4)))


def test_deflated_member_is_indexed_lazily_and_inflated_once(serve, deflated):
    model, expected = deflated
    daemon = serve(model, "cache=0")
    size = model.stat().st_size
    assert bytes_read(daemon) < size / 8
    with (daemon.root / "tensors/w/raw").open("rb", buffering=0) as file:
        assert b"".join(iter(lambda: file.read(1 << 17), b"")) == expected
        after_one_pass = bytes_read(daemon)
        assert after_one_pass < 2 * size
        assert os.pread(file.fileno(), 100, len(expected) - 100) == expected[-100:]
        assert bytes_read(daemon) - after_one_pass < size / 8


@pytest.mark.parametrize("offset", [200_000, 2_000_000])
def test_damaged_deflate_fails_the_read(serve, tmp_path, deflated, offset):
    data = bytearray(deflated[0].read_bytes())
    data[offset] ^= 1
    daemon = serve(write(tmp_path / "m.npz", data))
    with raises_eio():
        (daemon.root / "tensors/w/raw").read_bytes()
    assert "cannot be unpacked" in daemon.log()


@pytest.mark.parametrize("options", ["", "page_cache"])
def test_a_failed_crc_is_remembered(mount, tmp_path, options):
    model = tmp_path / "m.npz"
    with zipfile.ZipFile(model, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("good.npy", npy_bytes(floats(8)))
        archive.writestr("w.npy", npy_bytes(floats(200_000)))
        archive.filelist[1].CRC ^= 1
    root = mount(model, options)
    with closing_with_eio(root / "tensors/w/f32") as file:
        assert file.read(4)  # this is now in the daemon's cache, or in the kernel's
        with raises_eio():
            file.read()
        if not options:
            with raises_eio():
                os.pread(file.fileno(), 4, 0)
    for path in (
        "tensors/w/f32",
        "tensors/w/raw",
        "views/npy/w.npy",
        "views/model.f32.safetensors",
    ):
        with raises_eio():
            (root / path).open("rb")
    assert_same_bits(read_f32(root / "tensors/good"), floats(8))


def test_deflate_bombs_are_refused_in_little_memory(tmp_path):
    path = tmp_path / "m.zip"
    write_members(path, {"data.pkl": b"N" * (20 << 20)}, compression=zipfile.ZIP_DEFLATED)
    assert "limit of 16 MiB and 64 times" in refusal_in_little_memory(path)

    def with_directory(change):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("w.npy", npy_bytes(np.random.default_rng(0).random(1000)))
            change(archive.filelist)
        return refusal_in_little_memory(path)

    assert "limit of 1032" in with_directory(
        lambda members: setattr(members[0], "file_size", 1 << 50)
    )
    assert "overlap" in with_directory(lambda members: members.extend(members * 9))


def test_other_compression_is_refused_with_the_cure(tmp_path):
    path = write_members(tmp_path / "m.npz", {"w.npy": npy_bytes(floats(9))}, "", zipfile.ZIP_BZIP2)
    assert "another method than deflate" in refusal(path)
    assert "zip -0" in refusal(path)


def test_llamafile_is_the_gguf_in_it(mount, samples, tmp_path):
    original = samples / "ggml/stories260K.gguf"
    model = write_llamafile(tmp_path / "m.llamafile", {"m.gguf": original.read_bytes()})
    for name in ("metadata.json", "views/checksums.txt", "views/model.gguf", "warnings.txt"):
        assert cat(model, name) == cat(original, name)
    root = mount(tmp_path / "m.llamafile")
    assert read_summary(root)["format"] == "gguf"
    row = read_table(root / "views/locations.tsv")[0]
    stored = model.read_bytes()[int(row["offset"]) :][: int(row["bytes"])]
    assert stored == (root / "tensors" / row["name"] / "raw").read_bytes()


def test_odd_llamafiles(tmp_path):
    path = tmp_path / "m"
    small, large = (gguf_bytes({}, [ramp(name, size)]) for name, size in (("a", 8), ("b", 80)))
    assert tensor_names(write_llamafile(path, {"mmproj.gguf": large, "m.gguf": small})) == ["a"]
    assert "m.gguf is shown, and not mmproj.gguf" in warnings_of(path)
    assert "truncated" in warnings_of(
        write_llamafile(path, {"m.gguf": large[:-4], "after": bytes(99)})
    )
    run("cat", path, "tensors/b/raw", status=1)
    assert "no GGUF" in refusal(write_llamafile(path, {}))
    assert "truncated" in refusal(write(path, LLAMAFILE_START))


def npz(path, name):
    return write_members(path, {f"{name}.npy": npy_bytes(floats(2))}, "")


def test_folder_with_a_model_opens_as_it_does_alone(tmp_path):
    write_weights(tmp_path / "other.safetensors", {"w": floats(2)})
    npz(tmp_path / "model.npz", "x")
    write(tmp_path / "model.npy", npy_bytes(floats(1)))
    write(tmp_path / "nameless", npy_bytes(floats(1)))
    write_llamafile(tmp_path / "m.llamafile", {"m.gguf": gguf_bytes({}, [ramp("a", 2)])})
    assert tensor_names(tmp_path) == ["w"]
    assert warnings_of(tmp_path) == ""


def test_folder_without_one_opens_its_best_file(tmp_path):
    write(tmp_path / "mean.NPY", npy_bytes(floats(1)))
    assert tensor_names(tmp_path) == ["tensor"]
    npz(tmp_path / "a.npz", "a")
    assert "a.npz is shown, and not mean.NPY" in warnings_of(tmp_path)
    npz(tmp_path / "b.npz", "b")
    assert refusal(tmp_path).endswith("name one of a.npz, b.npz")
    npz(tmp_path / "weights.npz", "w")
    write(tmp_path / "model.safetensors", b"version https://git-lfs.github.com/spec/v1\n")
    assert tensor_names(tmp_path) == ["w"]
    assert "weights.npz is shown, and not model.safetensors" in warnings_of(tmp_path)


def test_pipeline_takes_such_files_only_if_it_has_no_others(tmp_path):
    write_json(tmp_path / "model_index.json", {"unet": ["a", "B"], "vae": ["a", "B"]})
    write_json(tmp_path / "vae/config.json", {})
    npz(tmp_path / "vae/model.npz", "w")
    assert tensor_names(tmp_path) == ["vae.w"]
    assert "weights are missing" not in warnings_of(tmp_path)
    write_weights(tmp_path / "unet/model.safetensors", {"w": floats(2)})
    assert tensor_names(tmp_path) == ["unet.w"]


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("m.tflite", b"\x1c\0\0\0TFL3" + bytes(24), "TensorFlow Lite"),
        ("tf_model.h5", b"\x89HDF\r\n\x1a\n" + bytes(24), "Keras"),
        ("flax_model.msgpack", b"\x81\xa4bias\xc7\x14\x01\x93\x91\x02\xa7float32", "Flax"),
    ],
)
def test_format_that_is_not_read_is_named_also_from_its_folder(tmp_path, name, content, title):
    assert title in refusal(write(tmp_path / name, content)).rpartition(name)[2]
    assert title in refusal(tmp_path).rpartition(name)[2]
    npz(tmp_path / "statistics.npz", "mean")
    assert title in refusal(tmp_path).rpartition(name)[2]
