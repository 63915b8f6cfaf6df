"""Remote models, from a server that waits 50 ms a request and sends 25 MB/s a connection."""

import functools
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from bench import models
from bench.measure import KIB, medians, read_rate, report, seconds, serving, warm
from bench.memory import peak_mib
from bench.quantized_models import write_model
from support.hub import Hub
from support.libggml import TOOLS
from support.program import is_mounted, run
from support.remote import write_checkpoint
from support.server import ServerProcess, isolate

DELAY, RATE = 0.05, 25e6
ROUNDS = 3
# Without its disk cache, rclone is many times slower. The second downloads the whole file at once.
RCLONE_SETTINGS = {
    "rclone, 16 streams": "--vfs-read-chunk-streams 16",
    "rclone, 32 streams, 512M ahead": "--vfs-read-chunk-streams 32 --vfs-read-ahead 512M",
}


@contextmanager
def slow_server(folder):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        isolate(patch, home)
        with ServerProcess(folder, DELAY, RATE) as server:
            yield server


@contextmanager
def rclone(url, settings):
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as cache:
        command = [TOOLS / "rclone/bin/rclone", "mount", "--config=", "--log-file=/dev/null"]
        command += ["--read-only", "--vfs-cache-mode=full", "--vfs-read-chunk-size=4M"]
        command += ["--cache-dir", cache, "--http-url", url, *settings.split(), ":http:", root]
        with subprocess.Popen(command) as process:
            try:
                while not is_mounted(Path(root)):
                    assert process.poll() is None, "rclone ended"
                    time.sleep(0.01)
                yield Path(root)
            finally:
                process.terminate()


def tensor_files(root, name):
    """In the tree's order."""
    rows = (root / "tensors.tsv").read_text().splitlines()[1:]
    return [root / "tensors" / row.split("\t")[0] / name for row in rows]


def every_tensor(root):
    for path in tensor_files(root, "f32"):
        read_rate(path)


def mounted_job(job):
    """Turns a job on a tree into one that gives its time on a model, opening included."""

    def timed(model):
        start = time.perf_counter()
        with serving(model) as daemon:
            job(daemon.root)
            return time.perf_counter() - start

    return timed


def remote_opening():
    """Opening a remote model and reading a row, against their bounds"""
    model = models.q4_k_m()
    with slow_server(model.parent) as server:
        run("ls", f"{server.url}/{model.name}")
        requests, sent = server.traffic()
        report("a GGUF with a 7.6 MB header: requests", requests, 12, "", most=1)
        report("a GGUF with a 7.6 MB header: fetched", sent / 1e6, 20, "MB", most=1)
        with serving(f"{server.url}/{model.name}") as daemon:
            server.traffic()
            costs = []
            with (daemon.root / "tensors/token_embd.weight/f32").open("rb", 0) as file:
                for row in np.random.default_rng(0).integers(5000, models.TOKENS, 20):
                    file.seek(row * 4 * models.WIDTH)
                    file.read(4 * models.WIDTH)
                    costs.append(server.traffic())
        requests, sent = np.max(costs, axis=0)
        report("a random row, at the worst: requests", requests, 1, "", most=1)
        report("a random row, at the worst: fetched", sent / KIB, 512, "KiB", most=1)

    with tempfile.TemporaryDirectory() as folder, slow_server(folder) as server:
        write_checkpoint(Path(folder, "org/m"), shards=100, rows=64)
        with Hub(folder, DELAY, RATE) as hub, pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_ENDPOINT", hub.url)
            for label, url in ("https://", f"{server.url}/org/m/"), ("hf://", "hf://org/m"):
                (taken,) = medians(ROUNDS, functools.partial(seconds, run, "ls", url))
                report(f"100 shards by {label}: round trips' time", taken / DELAY, 30, "", most=1)


def remote_reading():
    """Whole remote models, against one connection and against weightfs on rclone's best mount"""
    model = models.q4_k_m()
    size = model.stat().st_size
    jobs = {
        "every tensor": mounted_job(every_tensor),
        "checksums.txt": mounted_job(lambda root: (root / "views/checksums.txt").read_bytes()),
        "diff": lambda path: seconds(run, "diff", path, model),
    }
    warm(model)
    with tempfile.TemporaryDirectory() as folder, slow_server(folder) as server:
        Path(folder, model.name).symlink_to(model.resolve())

        def on_rclone(job, settings):
            with rclone(server.url, settings) as root:
                return job(root / model.name)

        for title, job in jobs.items():
            server.traffic()
            (ours,) = medians(ROUNDS, functools.partial(job, f"{server.url}/{model.name}"))
            sent = server.traffic()[1] / ROUNDS
            report(
                f"{title}: one connection", ours, size / RATE, "s", least=10, lower_is_better=True
            )
            for label, settings in RCLONE_SETTINGS.items():
                (peer,) = medians(ROUNDS, functools.partial(on_rclone, job, settings))
                report(f"{title}: {label}", ours, peer, "s", least=3, lower_is_better=True)
            report(f"{title}: fetched", sent / 1e6, size / 1e6, "MB", most=1.1)


def interleaved(root):
    files = tensor_files(root, "f32")
    with ThreadPoolExecutor(2) as pool:
        halves = files[: len(files) // 2], files[len(files) // 2 :]
        list(pool.map(lambda half: [read_rate(path) for path in half], halves))


def mapped(root):
    for path in tensor_files(root, "f32"):
        np.memmap(path, np.uint8, "r")[:: 4 * KIB].sum()


def report_pattern(title, server, size, sequential, pattern):
    costs = []

    def counted():
        server.traffic()
        taken = pattern()
        costs.append(server.traffic()[1])
        return taken

    report(title, *medians(ROUNDS, counted, sequential), "s", most=2)
    report(f"{title}: fetched", max(costs) / 1e6, size / 1e6, "MB", most=1.5)


def remote_patterns():
    """Other ways through a remote model, against reading it in order"""
    model = models.q4_k_m()
    warm(model)
    with slow_server(model.parent) as server:
        url = f"{server.url}/{model.name}"
        in_order = functools.partial(mounted_job(every_tensor), url)
        for title, job in ("two readers", interleaved), ("np.memmap", mapped):
            pattern = functools.partial(mounted_job(job), url)
            report_pattern(title, server, model.stat().st_size, in_order, pattern)

    with tempfile.TemporaryDirectory() as folder, slow_server(folder) as server:
        for label, rows, columns in ("transposed", 7168, 4096), ("GPTQ_4", 28672, 8192):
            size = max(
                p.stat().st_size
                for p in write_model(Path(folder, label), label, rows, columns).iterdir()
            )
            np.save(Path(folder, "plain.npy"), np.ones(size, np.uint8))
            in_order = mounted_job(lambda root: read_rate(root / "tensors/tensor/raw"))
            pattern = mounted_job(lambda root: read_rate(root / "tensors/layer.weight/f32"))
            report_pattern(
                label,
                server,
                size,
                functools.partial(in_order, f"{server.url}/plain.npy"),
                functools.partial(pattern, f"{server.url}/{label}/"),
            )


def remote_memory():
    """Peak RSS while every tensor and checksums.txt are read"""
    for name, model in {"Q4_K_M": models.q4_k_m(), "ten times as large": models.tenfold()}.items():
        with slow_server(model.parent) as server, serving(f"{server.url}/{model.name}") as daemon:
            every_tensor(daemon.root)
            (daemon.root / "views/checksums.txt").read_bytes()
            report(name, peak_mib(daemon), 256, "MiB", most=1)
