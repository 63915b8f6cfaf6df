"""Checksums, statistics and comparison, against the tools and scripts that they replace."""

import functools
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

from bench import models
from bench.measure import medians, report, seconds, serving, warm
from bench.memory import ALLOWANCE_MIB, CACHE_MIB
from bench.quantized_models import BANDED, write_model
from support.libggml import LLAMA_BIN
from support.program import PROGRAM, run


def view_seconds(model, name):
    with serving(model) as daemon:
        return seconds((daemon.root / "views" / name).read_bytes)


def values_of(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type).ravel()


def checksums():
    """checksums.txt of the F16 model, on a fresh mount, against llama-gguf-hash --xxh64"""
    model = models.f16()
    command = [LLAMA_BIN / "llama-gguf-hash", "--xxh64", model]
    pair = medians(
        7,
        lambda: view_seconds(model, "checksums.txt"),
        lambda: seconds(lambda: subprocess.run(command, check=True, capture_output=True)),
    )
    report("times as fast", *pair, "s", least=4, lower_is_better=True)


def numpy_statistics(tensor):
    values = values_of(tensor)
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    moments = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
    counts = (np.count_nonzero(mask) for mask in (np.isnan(values), np.isinf(values), values == 0))
    return finite.min(), finite.max(), *moments, *counts


def statistics():
    """stats.tsv of the Q4_K_M model, on a fresh mount, against a gguf-py and numpy loop"""
    model = models.q4_k_m()
    tensors = models.reference_tensors(model)
    pair = medians(
        3,
        lambda: view_seconds(model, "stats.tsv"),
        lambda: seconds(lambda: [numpy_statistics(tensor) for tensor in tensors]),
    )
    report("times as fast", *pair, "s", least=15, lower_is_better=True)


def numpy_comparison(first, second):
    a, b = values_of(first).astype(np.float64), values_of(second).astype(np.float64)
    error = b - a
    squared, norm_a, norm_b = error @ error, np.sqrt(a @ a), np.sqrt(b @ b)
    rmse, cosine = np.sqrt(squared / a.size), a @ b / norm_a / norm_b
    return np.abs(error).max(), rmse, np.sqrt(squared) / norm_a, cosine


def diff():
    """weightfs diff of F16 against Q4_K_M, against a gguf-py and numpy loop"""
    first, second = models.f16(), models.q4_k_m()
    by_name = {tensor.name: tensor for tensor in models.reference_tensors(second)}
    pairs = [(tensor, by_name[tensor.name]) for tensor in models.reference_tensors(first)]
    peaks = []

    def ours():
        # GNU time, because a child of ours would inherit this process's peak.
        command = ["time", "--quiet", "--format=%M", PROGRAM, "diff", first, second]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode == 1, result.stderr
        peaks.append(int(result.stderr) / 1024)

    pair = medians(
        3, lambda: seconds(ours), lambda: seconds(lambda: [numpy_comparison(*p) for p in pairs])
    )
    report("times as fast", *pair, "s", least=15, lower_is_better=True)
    report("peak RSS against its bound", max(peaks), 128, "MiB", most=1)


def across_names():
    """diff of a checkpoint against a GGUF, against the same tensors under equal names"""
    half, model = models.f16(), models.q4_k_m()
    with tempfile.TemporaryDirectory() as folder:
        original, stored = Path(folder, "original"), Path(folder, "stored")
        for path, flags in (original, ["--names", "hf"]), (stored, []):
            with path.open("wb") as file:
                command = [PROGRAM, "cat", *flags, half, "views/model.bf16.safetensors"]
                subprocess.run(command, stdout=file, check=True)
        assert b"Hugging Face names" in run("diff", original, model, status=1).stdout

        def timed(path):
            return 1e3 * seconds(lambda: run("diff", path, model, status=1))

        warm(original, stored, model)
        pair = medians(9, lambda: timed(original), lambda: timed(stored))
    report("time", *pair, "ms", most=1.3)


def report_cores(label, pair):
    peaks = []

    def cpu_seconds(threads):
        timed = ["time", "--quiet", "--format=%U %S %M"]
        command = [*timed, PROGRAM, "diff", "-o", f"threads={threads}", *pair]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode == 1, result.stderr
        user, system, peak = map(float, result.stderr.split())
        peaks.append(peak / 1024)
        return user + system

    warm(*(path for model in pair for path in model.iterdir()))
    few, *many = medians(3, *(functools.partial(cpu_seconds, n) for n in (2, 16, 64)))
    for threads, cost in zip((16, 64), many, strict=True):
        report(f"{label}: CPU time at threads={threads}", cost, few, "s", most=1.5)
    report(f"{label}: peak RSS, at the worst", max(peaks), CACHE_MIB + ALLOWANCE_MIB, "MiB", most=1)


def cores(rows=28672, columns=4096):
    """diff of 470 MB of f32 against threads=2, and its memory against header + cache + 32 MiB"""
    for label in BANDED:
        with tempfile.TemporaryDirectory() as folder:
            pair = [write_model(Path(folder, str(n)), label, rows, columns, n) for n in (0, 1)]
            report_cores(label, pair)
