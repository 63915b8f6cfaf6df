"""How much memory the daemon takes."""

import re
import tempfile
from pathlib import Path

from bench import models
from bench.measure import MIB, read_rate, report, serving
from bench.quantized_models import write_models

CACHE_MIB, ALLOWANCE_MIB = 64, 32


def peak_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024


def peak_while_reading(model):
    with serving(model) as daemon:
        for path in daemon.root.rglob("*"):
            # The mixes would take hours, and quantizing.py measures their memory.
            if path.parent.name != "gguf" and path.is_file() and path.stat().st_size:
                read_rate(path)
        return peak_mib(daemon)


def memory():
    """Peak RSS while every file of the tree is read, against header + cache + 32 MiB"""
    header_mib = min(t.data_offset for t in models.reference_tensors(models.q4_k_m())) / MIB
    bound = CACHE_MIB + ALLOWANCE_MIB
    for name, model in {"Q4_K_M": models.q4_k_m(), "ten times as large": models.tenfold()}.items():
        report(name, peak_while_reading(model), header_mib + bound, "MiB", most=1)
    with tempfile.TemporaryDirectory() as folder:
        schemes = write_models(Path(folder), 28672, 8192).values()
        peak = max(peak_while_reading(model) for model, _ in schemes)
    report("the worst quantized checkpoint, 28672 x 8192", peak, bound, "MiB", most=1)
