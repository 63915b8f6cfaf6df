"""Readers that wait for a long pass: signals, fairness, sharing, and the daemon's exit."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.proc import bytes_read, proc_field
from support.program import DEADLINE_SECONDS, is_mounted, unmount, wait_until

MIB = 1 << 20
ENDLESS = 1 << 40  # a hole that takes minutes to read
LONG = 256 * MIB
FILES = ["checksums.txt", "stats.tsv", "stats/z.txt", "heatmap/z.png"]
PYTHON_READER = [sys.executable, "-c", "import sys; open(sys.argv[1], 'rb').read()"]


@pytest.fixture
def model_with(tmp_path):
    """Small tensors from `a` on, and a tensor `z` that is a hole of so many bytes."""
    path = tmp_path / "model.gguf"

    def write(size, fillers=0):
        small = [ramp("a", 8), *(ramp(f"b{i}", 8) for i in range(fillers))]
        write_gguf(path, {}, [*small, Tensor("z", [size // 4096, 1024], 0, b"")])
        os.truncate(path, path.stat().st_size + size)
        return path

    yield write
    path.unlink()  # frees the pages that reading the hole took


@pytest.fixture
def start():
    """Starts a reader in a group of its own, as a shell does; SIGTSTP needs that."""
    with ExitStack() as readers:

        def start(*command):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            reader = readers.enter_context(subprocess.Popen(command, process_group=0, **pipes))
            readers.callback(reader.kill)
            return reader

        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job may ignore it
        readers.callback(signal.signal, signal.SIGINT, previous)
        yield start


def wait_for_pass(daemon):
    before = bytes_read(daemon)
    wait_until(lambda: bytes_read(daemon) > before + 8 * MIB)


def wait_until_blocked(reader, daemon):
    """Python misses a signal between two reads, so wait until the reader is in a long one."""

    def sleeps_on():
        before = proc_field(reader.pid, "status", "voluntary_ctxt_switches")
        wait_for_pass(daemon)
        asleep = proc_field(reader.pid, "status", "State") == "S"
        return asleep and proc_field(reader.pid, "status", "voluntary_ctxt_switches") == before

    wait_until(sleeps_on)


def wait_until_idle(daemon):
    def is_idle():
        before = bytes_read(daemon)
        time.sleep(0.05)
        return bytes_read(daemon) == before

    wait_until(is_idle)


def errors_of(daemon):
    return [line for line in daemon.log().splitlines() if "warning" not in line]


def thread_count(daemon):
    return int(proc_field(daemon.process.pid, "status", "Threads"))


def test_listing_reads_no_tensor_data(serve, model_with):
    daemon = serve(model_with(ENDLESS))
    subprocess.run(["ls", "-lR", daemon.root], stdout=subprocess.DEVNULL, check=True)
    assert bytes_read(daemon) < MIB


@pytest.mark.parametrize("options", ["", "page_cache"])
def test_head_waits_for_one_buffer_and_leaves_no_work_behind(serve, model_with, start, options):
    daemon = serve(model_with(ENDLESS, fillers=1000), options)  # more rows than its buffer holds
    views = daemon.root / "views"
    assert start("head", "-1", views / "checksums.txt").communicate()[0].endswith(b"/a/raw\n")
    assert b"\na\t" in start("head", "-2", views / "stats.tsv").communicate()[0]
    wait_until_idle(daemon)


@pytest.mark.parametrize("options", ["", "page_cache"])
@pytest.mark.parametrize("program", [["cat"], PYTHON_READER], ids=["cat", "python"])
def test_ctrl_c_stops_the_reader_and_its_pass(serve, model_with, start, program, options):
    daemon = serve(model_with(ENDLESS), options)
    for name in FILES[:: 3 if options else 1]:
        reader = start(*program, daemon.root / "views" / name)
        wait_until_blocked(reader, daemon)
        reader.send_signal(signal.SIGINT)
        assert reader.wait(DEADLINE_SECONDS) == -signal.SIGINT
        wait_until_idle(daemon)
    assert not errors_of(daemon)


def test_harmless_signals_leave_it_waiting_and_a_later_one_ends_it(serve, model_with, start):
    daemon = serve(model_with(ENDLESS))
    reader = start("sha256sum", daemon.root / "views/heatmap/z.png")
    wait_for_pass(daemon)
    for harmless in (signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH):
        reader.send_signal(harmless)
        time.sleep(0.06)  # long enough for the daemon to look
    wait_for_pass(daemon)
    assert reader.poll() is None
    reader.terminate()
    assert reader.wait(DEADLINE_SECONDS) == -signal.SIGTERM


def test_ctrl_z_and_fg(serve, model_with, start):
    daemon = serve(model_with(LONG))
    path = daemon.root / "views/heatmap/z.png"
    reader = start("sha256sum", path)  # which does not try again after EINTR
    wait_for_pass(daemon)
    reader.send_signal(signal.SIGTSTP)
    wait_until(
        lambda: reader.poll() is not None or proc_field(reader.pid, "status", "State") == "T"
    )
    reader.send_signal(signal.SIGCONT)
    assert reader.communicate() == start("sha256sum", path).communicate()
    assert reader.returncode == 0


def test_waiting_readers_hold_up_no_one(serve, model_with, start):
    daemon = serve(model_with(ENDLESS), "threads=1")
    idle_threads = thread_count(daemon)
    readers = [start("cat", daemon.root / "views" / name) for name in FILES * 6]
    wait_until(lambda: thread_count(daemon) > idle_threads + len(readers))
    assert (daemon.root / "tensors/a/shape").read_text() == "8\n"
    assert "max:    8.0" in (daemon.root / "views/stats/a.txt").read_text()
    assert (daemon.root / "views/heatmap/a.png").read_bytes().startswith(b"\x89PNG")
    assert all(reader.poll() is None for reader in readers)


def test_a_pass_outlives_one_of_its_readers(serve, model_with, start):
    daemon = serve(model_with(ENDLESS), "threads=1")
    idle_threads = thread_count(daemon)
    first, second = (start("cat", daemon.root / "views/stats/z.txt") for _ in range(2))
    wait_until(lambda: thread_count(daemon) > idle_threads + 2)
    first.kill()
    first.wait(DEADLINE_SECONDS)
    wait_for_pass(daemon)
    assert second.poll() is None


@pytest.mark.parametrize(("name", "passes"), [*zip(FILES, [1, 1, 2, 1], strict=True)])
def test_readers_share_a_pass_and_its_result_is_kept(serve, model_with, name, passes):
    size = 64 * MIB
    daemon = serve(model_with(size), "cache=0")
    path = daemon.root / "views" / name
    with ThreadPoolExecutor(6) as readers:
        contents = set(readers.map(Path.read_bytes, [path] * 6))
    assert contents == {path.read_bytes()}
    assert bytes_read(daemon) // size == passes


def test_sigterm_in_mid_pass(serve, model_with, start):
    daemon = serve(model_with(ENDLESS))
    readers = [start("cat", daemon.root / "views" / name) for name in FILES]
    wait_for_pass(daemon)
    daemon.process.terminate()
    assert daemon.process.wait(DEADLINE_SECONDS) == 0
    assert [reader.wait(DEADLINE_SECONDS) for reader in readers] == [1] * len(readers)
    assert not is_mounted(daemon.root)
    assert not errors_of(daemon)


def test_unmount_in_mid_pass(serve, model_with, start):
    daemon = serve(model_with(ENDLESS))
    reader = start("cat", daemon.root / "views/checksums.txt")
    wait_for_pass(daemon)
    unmount(daemon.root)
    reader.kill()
    assert daemon.process.wait(DEADLINE_SECONDS) == 0


def test_a_model_that_shrinks_in_mid_pass_fails_the_read(serve, model_with, start):
    model = model_with(ENDLESS)
    daemon = serve(model)
    reader = start("cat", daemon.root / "views/stats/z.txt")
    wait_for_pass(daemon)
    os.truncate(model, MIB)
    assert reader.communicate()[0] == b""
    assert reader.returncode == 1
    assert "changed" in daemon.log()
