"""Checksums, statistics and comparison, against the tools and scripts that they replace."""

import subprocess

import gguf
import numpy as np

from bench import models
from bench.measure import medians, report, seconds, serving
from support.libggml import LLAMA_BIN
from support.program import PROGRAM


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
