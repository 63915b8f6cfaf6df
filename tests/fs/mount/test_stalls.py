"""A disk that stops answering blocks only the readers of its bytes, and those can be killed.

Only child processes touch a stalled mount, so that a failure cannot leave pytest itself stuck.
"""

import functools
import hashlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from support import quantized
from support.gguf_files import Tensor, write_gguf
from support.program import DEADLINE_SECONDS, ROOT, cat, is_mounted, mounted, preloading, wait_until
from support.safetensors_files import write_json, write_shards
from support.torch_files import floats, tensor_of, write_zip

CROWD = 320  # more than any pool of threads, or the kernel's queue of page requests
HEALTHY = {"a": floats(64, 1024), "a.small": floats(8)}  # the first rows of every table
STALLED = {"big": (floats(160, 1024) % 2000).astype(np.float16)}
STALLED |= {f"small.{i}": floats(1024) + i for i in range(CROWD)}

# How to read which file. Readers take a small tensor each, so that they share no page.
READS = {
    "raw": ("read", "tensors/plain.big/raw"),
    "f32": ("read", "tensors/plain.big/f32"),
    "small": ("read", "tensors/plain.small.{}/raw"),
    "small-mapping": ("map", "tensors/plain.small.{}/f32"),
    "mapping": ("map", "tensors/plain.big/f32"),
    "stats": ("read", "views/stats.tsv"),
    "checksums": ("read", "views/checksums.txt"),
    "heatmap": ("read", "views/heatmap/plain.big.png"),
    "gptq": ("read", "tensors/quantized.a.weight/f32"),
    "transposed": ("read", "tensors/transposed.w/f32"),
}
GGUF_READS = [kind for kind in READS if kind not in ("gptq", "transposed")]
CAUSES = {"pread": READS, "pread+stat": READS, "stopped": GGUF_READS}

each_cause = pytest.mark.parametrize("cause", CAUSES)
each_pool = pytest.mark.parametrize("options", ["threads=1", ""])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A pipeline with every kind of tensor, and a GGUF with its plain ones."""
    folder = tmp_path_factory.mktemp("stalls").resolve()
    pipeline = folder / "pipeline"
    components = {name: ["diffusers", "Class"] for name in ("plain", "quantized", "transposed")}
    write_json(pipeline / "model_index.json", {"_class_name": "Pipeline", **components})
    write_shards(pipeline / "plain", [HEALTHY, STALLED])
    quantized.load("gptq-4-shuffled").write(pipeline / "quantized")
    (pipeline / "transposed").mkdir()
    base = floats(256, 256)
    write_zip(pipeline / "transposed/pytorch_model.bin", {"w": tensor_of(base.T, base)})
    tensors = [Tensor.of(f"plain.{name}", values) for name, values in (HEALTHY | STALLED).items()]
    write_gguf(folder / "model.gguf", {"config._class_name": "Pipeline"}, tensors)
    return folder


def state_of(thread):
    """Returns its state, and how often it has gone to sleep."""
    with open(f"{thread}/status", "rb", buffering=0) as file:  # noqa: PTH123, for speed
        return re.findall(r"\n(?:State|voluntary_ctxt_switches):\s*(\S+)", file.read().decode())


def threads_of(process):
    try:
        return [state_of(task.path) for task in list(os.scandir(f"/proc/{process.pid}/task"))]
    except (FileNotFoundError, ProcessLookupError):  # one has just ended
        return threads_of(process) if process.poll() is None else []


@functools.cache
def right_digest(model, path):
    small = re.fullmatch(r"tensors/plain\.(small\.\d+)/\w+", path)
    return hashlib.sha256(STALLED[small[1]].tobytes() if small else cat(model, path)).hexdigest()


class Stall:
    """A mount whose disk has stalled, and the processes that use it."""

    def __init__(self, model, daemon, lift):
        self.model, self.daemon, self.lift = model, daemon, lift
        self.processes = []
        self.paths = {}

    def start(self, *command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, bufsize=0, **pipes))
        return self.processes[-1]

    def output(self, *command):
        process = self.start(*command)
        output, errors = process.communicate(timeout=DEADLINE_SECONDS)
        assert process.returncode == 0, errors
        return output

    def block(self, kinds, count):
        """Starts a process of `count` readers for each kind, and returns once all are blocked."""
        readers = {}
        for kind in kinds:
            how, pattern = READS[kind]
            # Threads that fault on one locked page keep waking each other, and never all sleep.
            paths = [pattern.format(i) for i in range(1 if kind == "mapping" else count)]
            program = [sys.executable, "-IS", ROOT / "tests/support/reader.py", how]
            readers[kind] = self.start(*program, *(self.daemon.root / path for path in paths))
            self.paths[readers[kind]] = paths
        for reader in readers.values():
            assert select.select([reader.stdout], [], [], DEADLINE_SECONDS)[0]
            assert reader.stdout.read(1) == b"\n", reader.stderr.read()

        def states():
            """Leaves out the main threads, which poll for the GIL while a reader waits in mmap."""
            return [threads_of(reader)[1:] for reader in readers.values()]

        def all_wait():
            before = states()
            time.sleep(0.05)
            for kind, reader in readers.items():
                assert reader.poll() is None, f"{kind} did not wait: {reader.stderr.read()}"
            asleep = all(state in "SD" for threads in before for state, _ in threads)
            return asleep and before == states()

        wait_until(all_wait, "the readers are still active")
        return readers

    def assert_answers(self):
        """Uses files that no one has read yet, so that the kernel cannot answer alone."""
        root = self.daemon.root
        assert b"plain.small.%d.npy\n" % (CROWD - 1) in self.output("ls", "-lR", root)
        assert self.output("cat", root / "metadata/config._class_name.txt") == b"Pipeline\n"
        assert self.output("cat", root / "tensors/plain.big/shape") == b"160 1024\n"
        assert b"\nplain.big\tF16\t" in self.output("cat", root / "tensors.tsv")

    def assert_recovers(self, readers):
        assert [kind for kind, reader in readers.items() if reader.poll() is not None] == []
        self.lift()
        for kind, reader in readers.items():
            output, errors = reader.communicate(timeout=DEADLINE_SECONDS)
            expected = [right_digest(self.model, path) for path in self.paths[reader]]
            assert output.decode().split() == expected, f"{kind}: {errors}"

    def close(self):
        self.lift()
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.communicate(timeout=DEADLINE_SECONDS)


@contextmanager
def stalled_by_shim(models, folder, options, stalls_stat):
    """Stalls all files but the shard of HEALTHY."""
    model, flag = models / "pipeline", folder / "flag"
    patterns = ["plain/model-00002-*", "quantized/*.safetensors", "transposed/*.bin"]
    files = "".join(f":{path}:" for pattern in patterns for path in model.glob(pattern))
    more = {"STALL_STAT": 1} if stalls_stat else {}
    program = preloading("stall", STALL_FLAG=flag, STALL_FILES=files, **more)
    with mounted(model, folder / "root", options, program) as daemon:
        flag.touch()
        yield Stall(model, daemon, lambda: flag.unlink(missing_ok=True))


@contextmanager
def on_stopped_mount(models, folder, options):
    with mounted(models / "model.gguf", folder / "lower") as lower:
        model = lower.root / "views/model.gguf"
        with mounted(model, folder / "root", options) as daemon:
            (daemon.root / "views/stats/plain.a.txt").read_bytes()  # keeps a row of stats.tsv
            resume = functools.partial(lower.process.send_signal, signal.SIGCONT)
            try:
                lower.process.send_signal(signal.SIGSTOP)
                wait_until(
                    lambda: all(state == "T" for state, _ in threads_of(lower.process)),
                    "the lower daemon does not stop",
                )
                yield Stall(models / "model.gguf", daemon, resume)
            finally:
                resume()


@pytest.fixture
def stall(fuse, models, tmp_path, cause, options):
    with ExitStack() as stack:
        stall = stack.enter_context(
            on_stopped_mount(models, tmp_path, options)
            if cause == "stopped"
            else stalled_by_shim(models, tmp_path, options, cause == "pread+stat")
        )
        stack.callback(stall.close)
        yield stall


@pytest.mark.parametrize(("cause", "options"), [("pread", "")])
def test_a_stall_after_many_small_reads_holds_up_no_one(stall):
    """Small reads start polling mode, so the only listening worker is the one that gets stuck."""
    files = (stall.daemon.root / f"tensors/plain.{name}/raw" for name in ("a", "big"))
    program = """
import os, sys
healthy, stalled = (os.open(path, os.O_RDONLY) for path in sys.argv[1:])
for i in range(2000):
    os.pread(healthy, 4, i)
print(flush=True)
os.write(1, os.read(stalled, 64))
"""
    reader = stall.start(sys.executable, "-IS", "-c", program, *files)
    assert select.select([reader.stdout], [], [], DEADLINE_SECONDS)[0]
    assert reader.stdout.read(1) == b"\n"
    stall.assert_answers()
    assert reader.poll() is None
    stall.lift()
    assert reader.communicate(timeout=DEADLINE_SECONDS)[0] == STALLED["big"].tobytes()[:64]


@each_cause
@each_pool
def test_the_tree_answers_and_readers_get_their_bytes_in_the_end(stall, cause):
    readers = stall.block(CAUSES[cause], 3)
    stall.assert_answers()
    stall.assert_recovers(readers)
    assert stall.daemon.log() == ""


@pytest.mark.parametrize(
    ("cause", "options", "kind"),
    [
        (cause, "threads=1" if cause == "pread" else "", kind)
        for cause, kinds in CAUSES.items()
        for kind in kinds
        if kind != "mapping"  # a crowd maps the small files, so that each waits for its own page
    ],
)
def test_a_crowd_of_readers_holds_up_no_one(stall, kind):
    crowd = stall.block([kind], CROWD)
    stall.assert_answers()
    (latecomer,) = stall.block(["raw"], 1).values()
    latecomer.kill()
    assert latecomer.wait(DEADLINE_SECONDS) == -signal.SIGKILL
    stall.assert_recovers(crowd)


@each_cause
@pytest.mark.parametrize(
    ("options", "count", "fatal"),
    [("threads=1", 1, signal.SIGINT), ("", 1, signal.SIGKILL), ("", 40, signal.SIGINT)],
)
def test_readers_can_be_killed(stall, cause, count, fatal):
    readers = stall.block(CAUSES[cause], count)
    for reader in readers.values():
        reader.send_signal(fatal)
    for kind, reader in readers.items():
        wait_until(lambda reader=reader: reader.poll() is not None, f"{kind} cannot be killed")
        assert reader.returncode == -fatal, kind
    stall.assert_answers()
    stall.assert_recovers(stall.block(CAUSES[cause], 1))  # what was cancelled spoils nothing


@pytest.mark.parametrize("cause", ["pread", "pread+stat"])
@each_pool
def test_a_healthy_shard_can_be_read(stall):
    readers = stall.block(["raw", "f32", "small"], 1)
    for name, values in HEALTHY.items():
        for file in ("raw", "f32"):
            path = stall.daemon.root / f"tensors/plain.{name}" / file
            assert stall.output("cat", path) == values.tobytes()
    stall.assert_recovers(readers)


@pytest.mark.parametrize("cause", ["pread", "stopped"])
@each_pool
def test_closing_a_table_does_not_wait_for_the_rows_ahead(stall):
    for _ in range(3):  # each reader starts passes that stall, and is killed
        (reader,) = stall.block(["stats"], 1).values()
        reader.kill()
        assert reader.wait(DEADLINE_SECONDS) == -signal.SIGKILL
    stall.assert_answers()


@each_cause
@pytest.mark.parametrize(("options", "count"), [("threads=1", 1), ("", 40)])
def test_sigterm_unmounts(stall, cause, count):
    readers = stall.block(CAUSES[cause], count)
    stall.daemon.process.terminate()
    wait_until(lambda: not is_mounted(stall.daemon.root))
    if cause == "stopped":  # The daemon's exit closes its model, which the lower one must answer.
        stall.lift()
    assert stall.daemon.process.wait(DEADLINE_SECONDS) == 0, stall.daemon.log()
    for kind, reader in readers.items():
        output, _ = reader.communicate(timeout=DEADLINE_SECONDS)
        assert reader.returncode in (1, -signal.SIGBUS), kind
        assert output == b"", kind
