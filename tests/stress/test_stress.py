"""32 readers with random ranges and mappings, some of them killed, against a tiny cache.

Every byte is checked: against gguf-py for the GGUF model, and against numpy for the strided
PyTorch one, whose bands compete for the cache. Over HTTP the server fails now and then, and a third
model is larger than the memory for remote blocks.
"""

import io
import itertools
import mmap
import multiprocessing
import os
import random
import signal
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
import xxhash

from support.gguf_files import Tensor, write_gguf
from support.program import DEADLINE_SECONDS, PROGRAM, cat
from support.server import Reply, ServerProcess
from support.torch_files import tensor_of, write_zip

SECONDS = float(os.environ.get("STRESS_SECONDS", "120"))
READERS = 32
CONNECTIONS = 8
KILL_EVERY_SECONDS = 0.1
OPTIONS = "cache=256K,threads=8"
TYPES = ["F32", "F16", "BF16", "Q4_0", "Q8_0", "Q2_K", "Q4_K", "Q6_K", "IQ2_XXS", "IQ4_XS", "MXFP4"]
SHAPE = (300, 1024)

# ThreadSanitizer's history of each thread keeps growing for minutes.
SLACK_MIB = 64 if b"__tsan_init" in PROGRAM.read_bytes() else 4


def random_tensor(kind, generator):
    """Random blocks with finite values, because a NaN's bits may differ from the reference's."""
    block_elements, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = np.prod(SHAPE) // block_elements
    blocks = generator.integers(0, 256, (2 * count, block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        values = gguf.dequantize(blocks, kind)
    kept = np.flatnonzero(np.isfinite(values).all(axis=1))[:count]
    return blocks[kept].tobytes(), values[kept].reshape(SHAPE)


def expected_files(model, root, tensors):
    """Paths and their bytes, from a dict of names to stored bytes and values."""
    files = {}
    for name, (raw, values) in tensors.items():
        files[f"tensors/{name}/raw"] = raw
        files[f"tensors/{name}/f32"] = values.tobytes()
        npy = cat(model, f"views/npy/{name}.npy")
        assert np.load(io.BytesIO(npy)).tobytes() == values.tobytes()
        files[f"views/npy/{name}.npy"] = npy
    rows = cat(model, "views/checksums.txt")
    for name, (raw, _) in tensors.items():
        assert f"{xxhash.xxh64_hexdigest(raw)}  tensors/{name}/raw\n".encode() in rows
    files["views/checksums.txt"] = rows

    # Other tests judge these. Here they must be what a lone reader gets.
    alone = ["views/stats.tsv", "views/model.bf16.safetensors", "tensors.tsv"]
    alone += [f"views/heatmap/{name}.png" for name in tensors]
    files |= {path: cat(model, path) for path in alone}
    return {root / path: content for path, content in files.items()}


def serve_gguf(serve, folder, generator):
    kinds = {name: gguf.GGMLQuantizationType[name] for name in TYPES}
    tensors = {name: random_tensor(kind, generator) for name, kind in kinds.items()}
    entries = [Tensor(name, SHAPE, kinds[name], raw) for name, (raw, _) in tensors.items()]
    model = write_gguf(folder / "m.gguf", {}, entries)
    daemon = serve(model, OPTIONS)
    return daemon, expected_files(model, daemon.root, tensors)


def serve_pytorch(serve, folder, generator):
    base = generator.standard_normal((10, 30, 1024)).astype(np.float16)
    views = {"transposed": base.reshape(100, -1).T, "permuted": base.transpose(2, 0, 1)}
    model = write_zip(folder / "m.pt", {name: tensor_of(v, base) for name, v in views.items()})
    daemon = serve(model, OPTIONS)
    tensors = {name: (v.tobytes(), v.astype(np.float32)) for name, v in views.items()}
    return daemon, expected_files(model, daemon.root, tensors)


def serve_large(serve, folder, generator):
    tensors = {f"t{i}": generator.bytes(20 << 20) for i in range(12)}
    entries = [Tensor.of(name, np.frombuffer(raw, np.int8)) for name, raw in tensors.items()]
    daemon = serve(write_gguf(folder / "large.gguf", {}, entries), OPTIONS)
    return daemon, {daemon.root / f"tensors/{name}/raw": raw for name, raw in tensors.items()}


def fail_at_times(server, request):
    reply = server.answer(request)
    reply.cut_after = random.randrange(1 << 18)
    return random.choices([None, reply, Reply(503), Reply(0)], [90, 6, 2, 2])[0]


def read_range(fd, start, end):
    return os.pread(fd, end - start, start)


def map_range(fd, start, end):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)  # or no fault would reach the daemon again
    with mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
        return mapping[start:end]


def read_at_random(files, seed, tally, stopping):
    chance = random.Random(seed)
    while not stopping[0]:
        path, expected = chance.choice(files)
        start = chance.randrange(len(expected))
        end = min(start + chance.randint(1, 1 << chance.randrange(22)), len(expected))
        maps = path.suffix not in (".txt", ".tsv") and chance.random() < 0.2
        with path.open("rb", buffering=0) as file:
            data = (map_range if maps else read_range)(file.fileno(), start, end)
        if data != expected[start:end]:
            raise AssertionError(f"wrong bytes in {path} from {start} to {end}")
        tally += (not maps, maps, len(data))


def shared_zeros(*shape):
    return np.ndarray(shape, np.int64, mmap.mmap(-1, 8 * int(np.prod(shape))))


class Crowd:
    """The readers. They share no lock, which a killed one could take with it."""

    def __init__(self, files):
        self.files = list(files.items())
        self.seeds = itertools.count()
        self.tallies = shared_zeros(READERS, 3)
        self.stopping = shared_zeros(1)
        self.readers = [self.start(place) for place in range(READERS)]

    def start(self, place):
        arguments = (self.files, next(self.seeds), self.tallies[place], self.stopping)
        reader = multiprocessing.get_context("fork").Process(target=read_at_random, args=arguments)
        reader.start()
        return reader

    def replace(self, place):
        self.readers[place].kill()
        self.readers[place].join(DEADLINE_SECONDS)
        assert self.readers[place].exitcode == -signal.SIGKILL, "a reader failed or is stuck"
        self.readers[place] = self.start(place)

    def stop(self):
        self.stopping[0] = True
        deadline = time.monotonic() + DEADLINE_SECONDS
        for reader in self.readers:
            reader.join(max(deadline - time.monotonic(), 0))
        return [reader.exitcode for reader in self.readers]


def resident_mib(daemon):
    pages = Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]
    return int(pages) * mmap.PAGESIZE / (1 << 20)


def descriptors(daemon):
    return len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))


@pytest.fixture
def flaky(home, tmp_path):
    with ServerProcess(tmp_path, fault=fail_at_times) as server:
        yield server


def test_local(serve, tmp_path):
    generator = np.random.default_rng(0)
    stress([start(serve, tmp_path, generator) for start in (serve_gguf, serve_pytorch)])


def test_remote(flaky, serve, tmp_path):
    def serve_url(model, options):
        return serve(f"{flaky.url}/{model.name}", f"{options},connections={CONNECTIONS}")

    generator = np.random.default_rng(0)
    starts = serve_gguf, serve_pytorch, serve_large
    # Each connection has a socket, and libcurl a pair with which it is woken.
    stress([start(serve_url, tmp_path, generator) for start in starts], CONNECTIONS + 3)
    print("{} requests, {} bytes".format(*flaky.traffic()))


def stress(served, spare_descriptors=0):
    daemons = [daemon for daemon, _ in served]
    descriptors_before = list(map(descriptors, daemons))

    chance = random.Random(0)
    memory = []  # of each daemon, at each kill
    crowd = Crowd({path: content for _, files in served for path, content in files.items()})
    try:
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            time.sleep(KILL_EVERY_SECONDS)
            crowd.replace(chance.randrange(READERS))
            memory.append(list(map(resident_mib, daemons)))
    finally:
        exit_codes = crowd.stop()

    reads, mappings, checked_bytes = crowd.tallies.sum(axis=0)
    early, late = (half.max(axis=0) for half in np.array_split(np.array(memory), 2))
    print(f"\n{reads} reads, {mappings} mappings, {checked_bytes / 1e9:.2f} GB checked")
    print(f"{len(memory)} readers killed")
    print(f"peak MiB of each daemon: {early.round(1)} in the first half, {late.round(1)} after")

    assert exit_codes == [0] * READERS
    assert crowd.tallies.all(), "a reader was starved"
    assert (late <= early + SLACK_MIB).all()
    for daemon, before in zip(daemons, descriptors_before, strict=True):
        assert before <= descriptors(daemon) <= before + spare_descriptors
        assert daemon.log() == ""
