"""Counting a daemon's calls from outside, with tests/shims/count_calls.c."""

from contextlib import contextmanager

import numpy as np

from support.program import mounted, preloading

COUNTERS = np.dtype([(name, np.uint64) for name in ("stats", "splices", "yields")])


@contextmanager
def counted_mount(model, folder, options="", prefix=()):
    """Gives the daemon and its live counts, by name. `prefix` is a command that runs it."""
    counts = np.memmap(folder / "counts", COUNTERS, "w+", shape=1)
    program = [*prefix, *preloading("count_calls", CALL_COUNTS=folder / "counts")]
    with mounted(model, folder / "root", options, program) as daemon:
        yield daemon, counts[0]
