"""Each optimization of the mount is really used.

The bytes are the same without them, so these tests count what the daemon does. They wait for a
count, and never judge how long anything takes.
"""

import os
import sys

import numpy as np
import pytest

from support.counts import counted_mount
from support.gguf_files import Tensor, write_gguf
from support.proc import bytes_read
from support.program import output_of, wait_until

KIB, MIB = 1 << 10, 1 << 20
VALUES = np.random.default_rng(1).standard_normal((2048, 1024), np.float32).astype(np.float16)
F32 = VALUES.astype(np.float32).tobytes()

# A burst of small reads starts polling mode, and in the pause after it the worker yields its core.
BURSTS = """
import os, sys, time
file = os.open(sys.argv[1], os.O_RDONLY)
for burst in range(5):
    for i in range(200):
        os.pread(file, 4, 0)
    time.sleep(0.002)
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tensors = [Tensor.of("large", VALUES), Tensor.of("small", VALUES[:4])]
    return write_gguf(tmp_path_factory.mktemp("fast") / "m.gguf", {"key": "text"}, tensors)


def test_small_reads_make_a_worker_poll_and_large_ones_do_not(fuse, model, tmp_path):
    # On one core no request waits for another core to wake, so a slow machine is fast enough.
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with counted_mount(model, tmp_path, prefix=one_core) as (daemon, counts):
        path = daemon.root / "tensors/large/f32"
        with path.open("rb", buffering=0) as file:
            for _ in range(200):
                os.pread(file.fileno(), 128 * KIB, 0)
        assert counts["yields"] == 0

        def polls():
            output_of(*one_core, sys.executable, "-IS", "-c", BURSTS, path)
            return counts["yields"] > 0

        wait_until(polls, "no worker polls")


def test_large_replies_are_spliced_and_small_ones_are_not(fuse, model, tmp_path):
    with (
        counted_mount(model, tmp_path) as (daemon, counts),
        (daemon.root / "tensors/large/f32").open("rb", buffering=0) as file,
    ):
        assert os.pread(file.fileno(), 64 * KIB, 0) == F32[: 64 * KIB]
        assert counts["splices"] == 0
        for number, start in enumerate(range(4 * MIB, 0, -MIB), 1):
            assert os.pread(file.fileno(), 512 * KIB, start) == F32[start : start + 512 * KIB]
            wait_until(lambda n=number: counts["splices"] == n, "a large reply was not spliced")


def test_a_sequential_reader_is_served_from_what_was_read_ahead(serve, model):
    daemon = serve(model, "threads=2")
    before = bytes_read(daemon)

    def decoded():
        """Each stored byte is two bytes of the file."""
        return 2 * (bytes_read(daemon) - before)

    with (daemon.root / "tensors/large/f32").open("rb", buffering=0) as file:
        for end in range(512 * KIB, len(F32) + 1, 512 * KIB):
            assert file.read(512 * KIB) == F32[end - 512 * KIB : end]
            ahead = min(end + MIB, len(F32))
            wait_until(lambda ahead=ahead: decoded() >= ahead, "nothing is read ahead")
    assert decoded() < 1.5 * len(F32), "what was read ahead was read again"


@pytest.mark.parametrize("name", ["tensors/small/f32", "metadata/key.txt"])
def test_a_small_file_needs_no_read_or_flush_request(serve, model, name):
    """Its content comes with the first open. With -o debug, libfuse logs each request."""
    daemon = serve(model, "debug")
    for _ in range(2):
        assert (daemon.root / name).read_bytes() in (F32[: 16 * KIB], b"text\n")
    assert daemon.log().count("opcode: READ ") == daemon.log().count("opcode: FLUSH ") == 0
    with (daemon.root / "tensors/large/f32").open("rb", buffering=0) as file:
        file.read(4)
    assert daemon.log().count("opcode: READ ") == daemon.log().count("opcode: FLUSH ") == 1
