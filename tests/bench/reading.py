"""How fast values come out: from kernels alone, and through a mount."""

import functools
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np

from bench import models
from bench.measure import (
    KIB,
    MIB,
    PEERS,
    constant_daemon,
    evict,
    medians,
    read_rate,
    report,
    seconds,
    serving,
    warm,
)
from bench.quantized_models import write_models
from support import libggml
from support.torch_files import tensor_of, write_zip


def kernels():
    """Each kernel, one thread, output in L2, against libggml's to_float"""
    table = subprocess.check_output([PEERS / "kernels", libggml.LIBRARY], text=True)
    rows = [line.split("\t") for line in table.splitlines()[1:]]
    for name, ours, peer, _ in rows:
        report(name, float(ours), float(peer), "GB/s", least=1)
    means = (statistics.geometric_mean(float(row[column]) for row in rows) for column in (1, 2))
    report("geometric mean", *means, "GB/s", least=5)


def rate_of_every(tensors, load):
    def load_all():
        for tensor in tensors:
            assert load(tensor).size == tensor.n_elements

    return 4 * sum(tensor.n_elements for tensor in tensors) / seconds(load_all) / 1e9


def fromfile_rate(model, tensors):
    with serving(model) as daemon:
        folder = daemon.root / "tensors"
        return rate_of_every(tensors, lambda t: np.fromfile(folder / t.name / "f32", "<f4"))


def numpy():
    """np.fromfile of every tensor of the Q4_K_M model, on a fresh mount"""
    model = models.q4_k_m()
    tensors = models.reference_tensors(model)

    def against(rounds, load):
        return medians(
            rounds,
            lambda: warm(model) or fromfile_rate(model, tensors),
            lambda: warm(model) or rate_of_every(tensors, load),
        )

    pair = against(3, lambda tensor: gguf.dequantize(tensor.data, tensor.tensor_type))
    report("against gguf.dequantize", *pair, "GB/s", least=5)
    pair = against(15, libggml.to_float)
    report("against libggml's to_float into fresh arrays", *pair, "GB/s", least=1)


def cold():
    """The same with the model out of the page cache"""
    model = models.q4_k_m()
    tensors = models.reference_tensors(model)
    with tempfile.TemporaryDirectory(dir=models.FOLDER) as folder:
        copy = Path(folder) / "copy.gguf"  # which no one has mapped, so that it can be evicted
        copy.write_bytes(model.read_bytes())

        def from_disk(tensor):
            stored = np.fromfile(copy, np.uint8, tensor.n_bytes, offset=tensor.data_offset)
            return libggml.to_float(tensor._replace(data=stored.view(tensor.data.dtype)))

        ours, ggml = medians(
            5,
            lambda: warm() or evict(copy) or fromfile_rate(copy, tensors),
            lambda: warm() or evict(copy) or rate_of_every(tensors, from_disk),
        )
    report("against read and libggml's to_float", ours, ggml, "GB/s")


def against_constant(rounds, path, constant, piece=MIB, total=64 * MIB):
    return medians(
        rounds,
        lambda: read_rate(path, piece, total),
        lambda: read_rate(constant.root / "file", piece, total),
    )


def types():
    """1 MiB reads of f32, against a FUSE daemon that returns constant bytes"""
    with serving(models.every_type()) as daemon, constant_daemon() as constant:
        paths = [folder / "f32" for folder in (daemon.root / "tensors").iterdir()]
        # Each round takes all types, so that a slow moment affects them all equally.
        contestants = [
            functools.partial(read_rate, path, MIB, 64 * MIB)
            for ours in paths
            for path in (ours, constant.root / "file")
        ]
        rates = medians(21, *contestants)
    for path, ours, peer in zip(paths, rates[::2], rates[1::2], strict=True):
        report(path.parent.name, ours, peer, "GB/s", least=0.85)


def patterns():
    """Other ways to read Q4_K, against the same daemon"""

    def together(paths):
        with ThreadPoolExecutor(len(paths)) as pool:
            elapsed = seconds(lambda: list(pool.map(lambda p: read_rate(p, MIB, 64 * MIB), paths)))
        return len(paths) * 64 * MIB / elapsed / 1e9

    with serving(models.every_type()) as daemon, constant_daemon() as constant:
        path, other = (daemon.root / "tensors" / name / "f32" for name in ("Q4_K", "Q5_K"))
        pair = medians(
            21, lambda: together([path, other]), lambda: together([constant.root / "file"] * 2)
        )
        report("two readers at once", *pair, "GB/s")
        report("128 KiB reads", *against_constant(11, path, constant, 128 * KIB), "GB/s")
        report("4 KiB reads", *against_constant(11, path, constant, 4 * KIB, 8 * MIB), "GB/s")


def rows():
    """One 16 KiB row at a random place: in a 1 GiB view, against a 1 MiB view"""
    random = np.random.default_rng(4)

    def microseconds(path):
        offsets = (random.integers(0, path.stat().st_size // (16 * KIB), 2000) * 16 * KIB).tolist()
        with path.open("rb", buffering=0) as file:
            elapsed = seconds(
                lambda: [os.pread(file.fileno(), 16 * KIB, at) and 0 for at in offsets]
            )
        return elapsed / len(offsets) * 1e6

    warm(models.rows())
    with serving(models.rows()) as daemon:
        large, small = (daemon.root / "tensors" / name / "f32" for name in ("large", "small"))
        pair = medians(11, lambda: microseconds(large), lambda: microseconds(small))
    report("time for a row", *pair, "us", most=1.5)


def fresh_rate(model, name, total=None):
    with serving(model) as daemon:
        return read_rate(daemon.root / "tensors" / name / "f32", MIB, total)


def quantized():
    """1 MiB reads of a 14336 x 4096 weight of each scheme, on a fresh mount, against Q4_K"""

    shape = (14336, 4096)
    with tempfile.TemporaryDirectory() as folder:
        for scheme, (model, name) in write_models(Path(folder), *shape).items():
            pair = medians(
                7,
                lambda model=model, name=name: fresh_rate(model, name),
                lambda: fresh_rate(models.rows(), "large", 4 * shape[0] * shape[1]),
            )
            report(scheme, *pair, "GB/s", least=0.5)


def transposed():
    """Time for each byte of a transposed PyTorch tensor: 16 times as large, against 64 MiB"""

    def write(path, shape):
        base = np.ones(shape[::-1], np.float32)
        return write_zip(path, {"w": tensor_of(base.T, base)})

    def cost(model):
        return 1 / fresh_rate(model, "w")

    with tempfile.TemporaryDirectory() as folder:
        small = write(Path(folder) / "small", (4096, 4096))
        for shape in ((65536, 4096), (16384, 16384)):
            large = write(Path(folder) / "large", shape)
            pair = medians(3, functools.partial(cost, large), lambda: cost(small))
            report("{} x {} against 4096 x 4096".format(*shape), *pair, "s/GB")


def cache():
    """The default cache against -o cache=0, on fresh mounts"""

    def compare(title, model, name, piece, total):
        def rate(options):
            with serving(model, options) as daemon:
                return read_rate(daemon.root / "tensors" / name / "f32", piece, total)

        report(title, *medians(7, lambda: rate(""), lambda: rate("cache=0")), "GB/s")

    with tempfile.TemporaryDirectory() as folder:
        gptq = write_models(Path(folder), 4096, 4096)["GPTQ_4"]
        for label, (model, name) in {"Q4_K": (models.rows(), "large"), "GPTQ_4": gptq}.items():
            compare(f"{label}, 1 MiB reads", model, name, MIB, 64 * MIB)
            compare(f"{label}, 4 KiB reads", model, name, 4 * KIB, 4 * MIB)
