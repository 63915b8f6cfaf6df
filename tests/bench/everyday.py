"""Everyday tools on a mount, against the constant daemon and the same files on disk."""

import functools
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench import models
from bench.baseline import command, from_every_file
from bench.measure import KIB, constant_daemon, medians, read_rate, report, seconds, serving, warm
from support.load import every_core_busy

VIEW = "tensors/Q4_K/f32"


def scan(root):
    np.memmap(root / VIEW, np.uint8, "r")[:: 4 * KIB].sum()


def tar(root, name=VIEW):
    """tar reads no files if its output is /dev/null, so that is avoided."""
    command("tar", "-cf", "/dev/zero", "-C", root, name)


def xxhsum(root, name=VIEW):
    command("xxhsum", "-q", root / name)


def fromfile(root, name=VIEW):
    np.fromfile(root / name, "<f4")


def diff(*roots):
    command("diff", "-rq", *(root / "tensors" for root in roots))


def jobs():
    """Each model, the files that are read, and its jobs: title, rounds, mounts and function."""
    listing = [
        ("ls -lR", 5, 1, lambda root: command("ls", "-lR", root / "tensors")),
        ("grep -r", 3, 1, lambda root: command("grep", "-r", "F32", root / "tensors")),
        ("diff -rq", 3, 2, diff),
    ]
    reading = [("xxhsum", 21, 1, xxhsum), ("tar", 21, 1, tar), ("np.memmap", 21, 1, scan)]
    return [
        (models.q4_k_m(), "tensors/*/f32", [("np.fromfile", 7, 1, from_every_file)]),
        (models.every_type(), VIEW, reading),
        (models.many_tensors(20_000), "tensors/*/*", listing),
    ]


def copy_tree(model, pattern, copy):
    with serving(model) as daemon:
        for path in daemon.root.glob(pattern):
            target = copy / path.relative_to(daemon.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(path.read_bytes())


def on_mounts(model, count, job):
    with ExitStack() as stack:
        roots = [stack.enter_context(serving(model)).root for _ in range(count)]
        return 1e3 * seconds(job, *roots)


def on_disk(copies, job):
    return 1e3 * seconds(job, *copies)


def compare():
    for model, pattern, group in jobs():
        with tempfile.TemporaryDirectory() as folder:
            copies = [Path(folder, str(i)) for i in range(max(job[2] for job in group))]
            for copy in copies:
                copy_tree(model, pattern, copy)
            warm(model)
            for title, rounds, count, job in group:
                mounted = functools.partial(on_mounts, model, count, job)
                stored = functools.partial(on_disk, copies[:count], job)
                report(title, *medians(rounds, mounted, stored), "ms")


def everyday():
    """Tools on a fresh mount, against the same files in the page cache of a local disk"""
    compare()


def constant():
    """Readers of one view of 64 MiB, against the constant daemon's file of that size"""

    def peer(read):
        with constant_daemon() as daemon:
            return 1e3 * seconds(read, daemon.root, "file")

    warm(models.every_type())
    for read in fromfile, xxhsum, tar:
        ours = functools.partial(on_mounts, models.every_type(), 1, read)
        report(read.__name__, *medians(21, ours, functools.partial(peer, read)), "ms")


def busy():
    """The same with every core busy"""
    with every_core_busy():
        compare()


def idle():
    """How often a daemon wakes between one and two seconds after a read"""

    def wakes(pid):
        lines = (
            line
            for file in Path(f"/proc/{pid}/task").glob("*/status")
            for line in file.read_text().splitlines()
        )
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

    def ticks(pid):
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    with serving(models.every_type()) as daemon:
        read_rate(daemon.root / VIEW)
        pid = daemon.process.pid
        time.sleep(1)
        before = wakes(pid), ticks(pid)
        time.sleep(1)
        print(f"  {wakes(pid) - before[0]} context switches, {ticks(pid) - before[1]} ticks of CPU")
