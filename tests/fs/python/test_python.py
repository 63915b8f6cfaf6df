"""The Python package, against gguf-py, numpy and the program."""

import errno
import gc
import io
import json
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from support import package
from support.adapters import random_factors, write_peft
from support.gguf_files import Tensor, Value, ramp, write_gguf
from support.program import ROOT, cat, refusal, run, wait_until
from support.remote import noise, write_plain
from support.safetensors_files import write_weights
from support.server import Reply

pytestmark = pytest.mark.unsanitized
DEMO = ROOT / "docs/demo/tuned.gguf"


@pytest.fixture(scope="module")
def weightfs():
    return package.load()


def test_every_tensor_is_what_gguf_py_reads(weightfs, samples):
    for path in DEMO, samples / "pairs/llama/model.gguf":
        with weightfs.open(path) as model:
            assert list(model.tensors) == run("ls", path, "tensors").stdout.decode().split()
            for stored in gguf.GGUFReader(path).tensors:
                tensor = model.tensors[stored.name]
                expected = gguf.dequantize(stored.data, stored.tensor_type)
                assert (tensor.shape, tensor.dtype) == (expected.shape, stored.tensor_type.name)
                assert tensor.raw() == stored.data.tobytes()
                values = np.asarray(tensor)
                assert values.tobytes() == expected.tobytes()
                assert values.dtype == np.float32 and values.flags.carray and values.flags.owndata


INDEXES = [
    0, 4, -1, np.int64(2), slice(1, 3), slice(None), slice(3, 1), slice(None, None, -2),
    slice(-2, 99), (1, 2), (1, 2, 0), (slice(1, 4), 2), (-2, ..., slice(1)), ..., (..., 1), None,
    (), [3, 0, 3, -1], ([[1], [4]], [0, 2]), np.arange(5) % 2 == 0, [], True,
    (2, slice(None), [1, 0]),
]  # fmt: skip


@pytest.mark.parametrize("shape", [(5, 3, 2), (5,), (5, 0), ()])
def test_indexes_work_as_in_numpy(weightfs, tmp_path, shape):
    array = np.array(noise(*shape), np.float32)
    tensor = weightfs.open(write_weights(tmp_path / "m.safetensors", {"w": array})).tensors["w"]
    for index in [*INDEXES, 5, -6, [0, 5], 1.5]:
        try:
            expected = array[index]
        except IndexError:
            with pytest.raises(IndexError):
                tensor[index]
        else:
            np.testing.assert_array_equal(tensor[index], expected, strict=True, err_msg=str(index))


def test_an_index_fetches_only_its_rows(weightfs, web, tmp_path):
    expected = write_plain(tmp_path / "m.gguf", count=1, rows=16384)["t0"]
    tensor = weightfs.open(f"{web.url}/m.gguf").tensors["t0"]
    np.testing.assert_array_equal(tensor[[9000, 16000]], expected[[9000, 16000]])
    assert sum(request.sent for request in web.log) < expected.nbytes / 8


def test_keys_have_their_types(weightfs, tmp_path):
    keys = {"n": Value("u64", 2**64 - 1), "x": 1e4, "inf": math.inf, "yes": True, "text": "inf"}
    keys |= {"xs": [1.0, -math.inf], "words": ["a", "é\n"], "a/b": Value("i8", -3)}
    metadata = weightfs.open(write_gguf(tmp_path / "m.gguf", keys, [ramp("w", 2)])).metadata
    expected = {name: getattr(value, "content", value) for name, value in keys.items()}
    assert {k: repr(v) for k, v in metadata.items()} == {k: repr(v) for k, v in expected.items()}


def test_tensors_go_by_stored_and_by_escaped_names(weightfs, tmp_path):
    names = [b"a/b", b"nul\0", b"\xff"]
    model = weightfs.open(write_gguf(tmp_path / "m.gguf", {}, [ramp(name, 2) for name in names]))
    assert sorted(map(os.fsencode, model.tensors)) == names
    assert model.tensors["a%2Fb"].name == "a/b"
    assert not any(name in model.tensors for name in ("nul", "a%2Fb\0", 3))


def test_keywords_are_options(weightfs, tmp_path):
    base = write_weights(tmp_path / 'a, "b"/model.safetensors', {"m.weight": noise(4, 4)})
    adapters = [
        write_peft(base.with_name(f"{r}"), random_factors({"m": (4, 4)}, r)) for r in (1, 2)
    ]
    model = weightfs.open(base, lora=adapters, lora_scale=[0.5, 2], single=False, threads=3)
    flags = ["--lora", adapters[0], "--lora-scale=0.5", "--lora", adapters[1], "--lora-scale=2"]
    assert model.tensors["m.weight"].raw() == cat(base, "tensors/m.weight/f32", *flags)
    changed = weightfs.open(DEMO, set={"a": "x=y", "b:array[bool]": [True]}, quantize="Q8_0")
    assert (changed.metadata["a"], changed.metadata["b"]) == ("x=y", [True])
    with pytest.raises(weightfs.Error, match="unknown option nmes"):
        weightfs.open(base, nmes="hf")


def test_files_of_the_tree(weightfs):
    model, path = weightfs.open(DEMO), "views/model.f32.safetensors"
    whole = cat(DEMO, path)
    assert (
        model.listdir("views") == run("ls", DEMO, "views").stdout.decode().replace("/", "").split()
    )
    with model.open(path) as file:
        assert file.seek(-100, io.SEEK_END) == len(whole) - 100
        assert (file.read(60), file.read(60), file.read(1)) == (whole[-100:-40], whole[-40:], b"")
        file.seek(3)
        assert file.read() == whole[3:]
    assert list(model.open("views/stats.tsv")) == cat(DEMO, "views/stats.tsv").splitlines(True)
    name = next(iter(model.tensors))
    np.testing.assert_array_equal(np.load(model.open(f"views/npy/{name}.npy")), model.tensors[name])


def test_failures_have_the_sentence_of_the_program(weightfs, tmp_path):
    path = tmp_path / "m.gguf"
    for code in errno.ENOENT, errno.EIO:
        with pytest.raises(OSError) as caught:
            weightfs.open(path)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (type(error), error.errno) == (weightfs.Error, code)
        assert f"weightfs: {error}" == refusal(path)
        path.write_bytes(b"GGUF\3\0\0\0")

    model = weightfs.open(write_gguf(path, {}, [Tensor("odd", (8,), 199, bytes(32)), ramp("w", 9)]))
    assert model.warnings == cat(path, "warnings.txt").decode().splitlines() != []
    with pytest.raises(weightfs.Error, match="has no f32"):
        np.asarray(model.tensors["odd"])
    os.truncate(path, 100)
    with pytest.raises(weightfs.Error, match="changed"):
        np.asarray(model.tensors["w"])


def test_diff_gives_the_object_of_the_program(weightfs):
    base = DEMO.with_name("base.gguf")
    for operands, keywords, status in [
        ((base, DEMO, base), {}, 1),
        ((base, DEMO), {"tolerance": 9, "only": "blk.*"}, 1),
        ((base,), {"quantize": "Q4_0"}, 1),
    ]:
        flags = [f"--{name}={value}" for name, value in keywords.items()]
        expected = json.loads(run("diff", "--json", *flags, *operands, status=status).stdout)
        assert weightfs.diff(*operands, **keywords) == expected
    with pytest.raises(weightfs.Error, match="absent"):
        weightfs.diff(base, "absent.gguf")


def test_repr_tells_what_it_is(weightfs, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"general.architecture": "x"}, [ramp("\x1b", 500, 3)])
    model = weightfs.open(path)
    assert repr(model) == "<weightfs.Model: gguf, x, 1 tensors, 1,500 parameters, 1 keys>"
    assert repr(model.tensors) == "1 tensors\n  <weightfs.Tensor %1B: F32 [500, 3]>"


def test_closing_a_model_harms_no_reader(weightfs, tmp_path):
    expected = write_plain(tmp_path / "m.gguf", count=1, rows=1024)["t0"]
    gc.collect()  # or the files of earlier tests might be closed meanwhile
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    model = weightfs.open(tmp_path / "m.gguf")
    tensor, file = model.tensors["t0"], model.open("tensors/t0/f32")
    reads = []

    def keep_reading():
        try:
            while True:
                reads.append(np.array_equal(np.asarray(tensor), expected))
        except weightfs.Error as error:
            return str(error)

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(keep_reading) for _ in range(3)]
        wait_until(lambda: len(reads) > 10)
        model.close()
    assert all(reads) and {reader.result() for reader in readers} == {"the model is closed"}
    assert tensor.shape == expected.shape and file.read() == expected.tobytes()
    file.close()
    assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208


WORKERS = """
import multiprocessing
os.chdir(sys.argv[1])
model = weightfs.open(sys.argv[2])
model.open("views/stats.tsv").read()  # This starts every kind of thread.
os.chdir("/")
with multiprocessing.get_context(sys.argv[3]).Pool(2) as pool:
    print(*(array.sum() for array in pool.map(np.asarray, model.tensors.values())))
"""


@pytest.mark.parametrize(("method", "is_remote"), [("spawn", False), ("fork", True)])
def test_workers_get_tensors_as_pickles(web, tmp_path, method, is_remote):
    expected = write_plain(tmp_path / "m.gguf")
    operand = f"{web.url}/m.gguf" if is_remote else "m.gguf"
    sums = package.run_script(WORKERS, tmp_path, operand, method).split()
    assert list(map(np.float32, sums)) == [array.sum() for array in expected.values()]


FORK = """
import threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)
model = weightfs.open(sys.argv[1], cache=0)
sums = {}
def add_up(name):
    sums[name] = np.asarray(model.tensors[name]).sum()
reader = threading.Thread(target=add_up, args=["t1"])
reader.start()
for name in "t1", "t2", "t3":
    time.sleep(0.02)
    if os.fork() == 0:
        add_up(name)
        print(sums[name], flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
reader.join()
print(sums["t1"])
"""


def test_a_child_reads_what_its_parent_was_reading(web, tmp_path):
    expected = write_plain(tmp_path / "m.gguf", rows=1024)
    web.delay = 0.1
    sums = package.run_script(FORK, f"{web.url}/m.gguf").split()
    assert list(map(np.float32, sums)) == [expected[f"t{i}"].sum() for i in (1, 2, 3, 1)]


INTERRUPT = """
import signal, threading, time
model = weightfs.open(sys.argv[1], timeout=600)
reads = [model.tensors["t2"].raw, lambda: model.open("views/stats.tsv").read()]
for read in *reads, lambda: weightfs.diff(sys.argv[1], sys.argv[1], timeout=600):
    for _ in range(3):  # The timer can only run if the read has released the GIL.
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            read()
        except KeyboardInterrupt:
            print("interrupted")
print(model.tensors["t0"][0, 0])
"""


def test_ctrl_c_interrupts_a_read_that_stalls(web, tmp_path):
    expected = write_plain(tmp_path / "m.gguf", rows=1024)
    web.fault = lambda request: request.range[0] > 4 << 20 and Reply(0, stalls=True)
    *lines, value = package.run_script(INTERRUPT, f"{web.url}/m.gguf").split()
    assert (lines, np.float32(value)) == (["interrupted"] * 9, expected["t0"][0, 0])
