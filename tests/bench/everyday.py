"""Everyday tools on a mount, against the baseline. BASELINE names that program."""

import functools
import os
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from bench import models
from bench.baseline import command, from_every_file
from bench.measure import KIB, PEERS, medians, read_rate, report, seconds, serving, warm
from support.load import every_core_busy
from support.program import PROGRAM

VIEW = "tensors/Q4_K/f32"


def scan(root):
    np.memmap(root / VIEW, np.uint8, "r")[:: 4 * KIB].sum()


def tar(path):
    """tar reads no files if its output is /dev/null, so that is avoided."""
    command("tar", "-cf", "/dev/zero", "-C", path.parent, path.name)


def xxhsum(path):
    command("xxhsum", "-q", path)


def jobs():
    """The title, target, rounds, model and mounts of each, and what it does with their roots."""
    model, types, many = models.q4_k_m(), models.every_type(), models.many_tensors(20_000)
    return [
        ("np.fromfile", 1.3, 21, model, 1, from_every_file),
        ("xxhsum", 2, 41, types, 1, lambda root: xxhsum(root / VIEW)),
        ("tar", 2, 31, types, 1, lambda root: tar(root / VIEW)),
        ("ls -lR", 1.7, 9, many, 1, lambda root: command("ls", "-lR", root / "tensors")),
        ("grep -r", 1.7, 5, many, 1, lambda root: command("grep", "-r", "F32", root / "tensors")),
        (
            "diff -rq",
            1.7,
            3,
            many,
            2,
            lambda *roots: command("diff", "-rq", *(r / "tensors" for r in roots)),
        ),
        ("np.memmap", 1, 31, types, 1, scan),
    ]


@contextmanager
def pinned():
    """This process and those that it starts share one core."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def timed(program, model, mounts, job):
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(serving(model, program=(program, "-f"))) for _ in range(mounts)
        ]
        return 1e3 * seconds(job, *(daemon.root for daemon in daemons))


def compare(suffix, least=None):
    for title, target, rounds, *work in jobs():
        warm(work[0])
        programs = (PROGRAM, os.environ["BASELINE"])
        pair = medians(rounds, *(functools.partial(timed, p, *work) for p in programs))
        report(title + suffix, *pair, "ms", least=least or target, lower_is_better=True)


def everyday():
    """Tools on a fresh mount of an idle machine: how many times as fast as the baseline"""
    compare("")


def busy():
    """The same with every core busy"""
    with every_core_busy():
        compare(", busy", least=0.9)


def limits():
    """What FUSE allows: a daemon on one core with its reader, against the baseline"""
    baseline = os.environ["BASELINE"]

    readers = {"np.fromfile": lambda path: np.fromfile(path, "<f4"), "xxhsum": xxhsum, "tar": tar}

    def reading(program, model, path, read):
        with serving(model, program=program) as daemon:
            return 1e3 * seconds(read, daemon.root / path)

    for title, read in readers.items():
        limit = pinned()(functools.partial(reading, [PEERS / "constant_fs"], "-", "file", read))
        free = functools.partial(reading, (baseline, "-f"), models.every_type(), VIEW, read)
        report(f"constant daemon, {title}", *medians(15, limit, free), "ms", lower_is_better=True)
    for title, _, rounds, *work in jobs():
        if title not in readers:  # it has one file and no page cache, so use the baseline
            free = functools.partial(timed, baseline, *work)
            pair = medians(min(rounds, 5), pinned()(free), free)
            report(f"the baseline itself, {title}", *pair, "ms", lower_is_better=True)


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
