"""Runs the named benchmarks, or all."""

import os
import platform
import re
import sys
from pathlib import Path

from bench import (
    analysis,
    baseline,
    comparing,
    containers,
    derived,
    everyday,
    library,
    loading,
    memory,
    merges,
    opening,
    quantizing,
    reading,
    remote,
    text,
    training,
    zero,
)
from support.program import run

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        reading.kernels,
        reading.numpy,
        reading.cold,
        reading.types,
        reading.patterns,
        reading.rows,
        reading.cache,
        reading.quantized,
        reading.transposed,
        opening.start,
        opening.scaling,
        opening.shards,
        memory.memory,
        analysis.checksums,
        analysis.statistics,
        analysis.diff,
        analysis.across_names,
        analysis.cores,
        comparing.settings,
        comparing.several,
        comparing.by_content,
        comparing.ranking,
        text.text,
        loading.row_tables,
        loading.from_pretrained,
        containers.onnx_listing,
        containers.deflated,
        derived.merging,
        derived.derived,
        merges.linear_merge,
        merges.ties_merge,
        merges.many_models,
        merges.remote_merge,
        quantizing.encoders,
        quantizing.quantizing,
        quantizing.converting,
        quantizing.listing_mixes,
        quantizing.first_token,
        derived.adapter_costs,
        library.in_process,
        library.python_rows,
        library.python_start,
        library.copying,
        zero.zero,
        training.dcp_export,
        training.dcp_reading,
        training.dcp_opening,
        remote.remote_opening,
        remote.remote_reading,
        remote.remote_patterns,
        remote.remote_memory,
        baseline.baseline,
        everyday.everyday,
        everyday.constant,
        everyday.busy,
        everyday.idle,
    )
}


def describe_machine():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = name[1] if name else platform.machine()
    print(f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}")
    print(run("--version").stdout.decode().strip().replace("\n", ", "))
    print(f"{'medians':>54}{'ours':>9}{'peer':>9}{'ratio':>14}  target")


def main(names):
    if not set(names) <= set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    sys.stdout.reconfigure(line_buffering=True)
    describe_machine()
    for name in names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}")
        BENCHMARKS[name]()


main(sys.argv[1:])
