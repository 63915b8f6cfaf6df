"""A failed read also fails `close` of that open file, and of no other."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from support.gguf_files import Tensor, write_gguf
from support.proc import proc_field
from support.program import DEADLINE_SECONDS, mounted, preloading, wait_until
from support.server import Reply
from support.torch_files import floats
from support.tree import raises_eio

KIB = 1 << 10
SIZES = {"small": 16 * KIB, "medium": 96 * KIB, "large": 2048 * KIB}
each_mode = pytest.mark.parametrize("options", ["", "page_cache"])


@dataclass
class Disk:
    """A mount of one tensor, whose middle byte is unreadable while `flag` exists."""

    root: Path
    flag: Path
    content: bytes

    @property
    def f32(self):
        return self.root / "tensors/w/f32"


@pytest.fixture
def disk(fuse, tmp_path):
    with ExitStack() as stack:

        def make(size="large", options="", shim="bad_sector"):
            values = floats(SIZES[size] // 4)
            model = write_gguf(tmp_path / "m.gguf", {}, [Tensor.of("w", values)]).resolve()
            flag = tmp_path / "flag"
            bad = {"BAD_FLAG": flag, "BAD_OFFSET": model.stat().st_size - values.nbytes // 2}
            program = preloading(shim, **bad, STALL_FLAG=flag, STALL_FILES=f":{model}:")
            daemon = stack.enter_context(mounted(model, tmp_path / "root", options, program))
            stack.callback(flag.unlink, missing_ok=True)
            flag.touch()
            return Disk(daemon.root, flag, values.tobytes())

        yield make


def open_and_fail(disk):
    fd = os.open(disk.f32, os.O_RDONLY)
    with raises_eio():
        os.pread(fd, 4, len(disk.content) // 2)
    return fd


@each_mode
@pytest.mark.parametrize("size", SIZES)
def test_numpy_raises_for_each_kind_of_file(disk, size, options):
    disk = disk(size, options)
    for path in ("tensors/w/f32", "tensors/w/raw", "views/model.gguf", "views/heatmap/w.png"):
        with raises_eio():
            np.fromfile(disk.root / path, np.uint8)
    with raises_eio():
        np.load(disk.root / "views/npy/w.npy")
    disk.flag.unlink()
    assert np.fromfile(disk.f32, np.uint8).tobytes() == disk.content


def test_numpy_raises_when_a_server_fails(mount, web, tmp_path):
    write_gguf(tmp_path / "m.gguf", {}, [Tensor.of("w", floats(4 << 20))])
    root = mount(f"{web.url}/m.gguf")
    web.fault = lambda request: Reply(404) if request.range[1] > 12 << 20 else None
    with raises_eio():
        np.fromfile(root / "tensors/w/f32", "<f4")


@each_mode
def test_each_descriptor_of_that_open_file_fails_and_no_other(disk, options):
    disk = disk(options=options)
    with disk.f32.open("rb", buffering=0) as other:
        fd = open_and_fail(disk)
        assert other.read(4) == disk.content[:4]
        disk.flag.unlink()
        assert os.pread(fd, len(disk.content), 0) == disk.content  # which changes nothing
        child = [sys.executable, "-IS", "-c", f"import os; os.close({fd})"]
        result = subprocess.run(child, pass_fds=[fd], capture_output=True, check=False)
        assert b"Input/output error" in result.stderr
        for each in (os.dup(fd), fd):
            with raises_eio():
                os.close(each)


def test_a_failed_read_ahead_does_not_count(disk):
    disk = disk("medium")
    with disk.f32.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
        assert file.read(4) == disk.content[:4]
    # The bad page is now in the page cache, unfilled, so this reader gets no read-ahead.
    with raises_eio():
        os.close(open_and_fail(disk))


def test_a_small_file_cannot_fail_once_it_is_open(disk):
    disk = disk("small", "cache=0")
    disk.flag.unlink()
    for _ in range(2):
        with disk.f32.open("rb", buffering=0) as file:
            disk.flag.touch()
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert file.read() == disk.content
        disk.flag.unlink()


def test_past_a_total_small_files_are_served_like_large_ones(disk):
    disk = disk("small")
    disk.flag.unlink()
    with ExitStack() as stack:
        for _ in range(8192 * KIB // len(disk.content)):
            file = stack.enter_context(disk.f32.open("rb", buffering=0))
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        disk.flag.touch()
        fd = open_and_fail(disk)
        with raises_eio():
            os.close(fd)


def stays_asleep(pid):
    def state():
        return [proc_field(pid, "status", name) for name in ("State", "voluntary_ctxt_switches")]

    before = state()
    time.sleep(0.1)
    return before[0] == "S" and state() == before


INTERRUPTED_READER = """
import hashlib, signal, sys, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: print("handled", flush=True))
try:
    with open(sys.argv[1], "rb") as file:
        print(flush=True)
        content = {}
    print(content == np.arange(1, len(content) // 4 + 1, dtype="f4").tobytes())
except (KeyboardInterrupt, OSError) as error:
    print(type(error).__name__)
"""


@pytest.mark.parametrize(
    ("read", "sent", "outcome"),
    [
        ("file.read()", signal.SIGTERM, "True"),  # Python reads again after its handler
        ("file.read()", signal.SIGINT, "KeyboardInterrupt"),
        ("np.fromfile(file, 'u1').tobytes()", signal.SIGTERM, "OSError"),  # numpy does not
    ],
)
def test_an_interrupted_read(disk, read, sent, outcome):
    disk = disk(shim="stall")
    command = [sys.executable, "-c", INTERRUPTED_READER.format(read), disk.f32]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
        try:
            reader.stdout.readline()
            wait_until(lambda: stays_asleep(reader.pid))
            reader.send_signal(sent)
            if sent == signal.SIGTERM:
                assert reader.stdout.readline() == "handled\n"
                disk.flag.unlink()
            reader.wait(DEADLINE_SECONDS)  # communicate would miss what readline has buffered
            assert reader.stdout.read() == f"{outcome}\n"
        finally:
            reader.kill()
