"""Timing several contestants alternately, and printing the results."""

import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from support.program import PROGRAM, mounted

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PEERS = PROGRAM.parent / "tests/bench"


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def medians(rounds, *contestants):
    """Each contestant returns a figure. They alternate, so that noise affects them equally."""
    figures = [[contestant() for contestant in contestants] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def report(measure, ours, peer, unit, *, least=None, most=None, lower_is_better=False):
    """A row of the table. The ratio is ours over the peer's, or else how many times as fast."""
    ratio = peer / ours if lower_is_better else ours / peer
    target = ""
    if least is not None:
        target = f">= {least}: {'met' if ratio >= least else 'MISSED'}"
    if most is not None:
        target = f"<= {most}: {'met' if ratio <= most else 'MISSED'}"
    print(f"  {measure:<52}{ours:>9.2f}{peer:>9.2f} {unit:<5}{ratio:>7.2f}x  {target}".rstrip())


@contextmanager
def serving(model, options="", program=(PROGRAM, "-f")):
    with tempfile.TemporaryDirectory() as root, mounted(model, Path(root), options, program) as d:
        yield d


def constant_daemon():
    return serving("-", program=[PEERS / "constant_fs"])


def read_rate(path, piece=MIB, total=None):
    """GB/s of reading a file from its start, into one buffer."""
    buffer = bytearray(piece)
    with Path(path).open("rb", buffering=0) as file:
        total = total or os.fstat(file.fileno()).st_size
        done, start = 0, time.perf_counter()
        while done < total:
            got = file.readinto(buffer)
            assert got, f"{path} ended early"
            done += got
        return done / (time.perf_counter() - start) / 1e9


def warm(*paths, gib=1):
    """Undoes what an idle machine does: it drops files from the page cache, and a virtual one
    hands free memory back to its host, which whoever comes next would pay for. So `gib` should
    cover the memory that the job takes, with the files that it writes."""
    for path in paths:
        read_rate(path)
    np.ones(gib * GIB, np.uint8)


def evict(path):
    """Takes one file out of the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
