"""Views that replace a script: the folders for transformers, and the figures of rows."""

import json
import subprocess

import gguf
import numpy as np

from bench import models
from bench.measure import medians, report, seconds, serving, warm
from support.libggml import TOOLS


def from_pretrained():
    """SmolLM2-135M as Q4_K_M into transformers, with one forward pass, against gguf_file="""
    command = [TOOLS / "oracles/bin/python", "-m", "bench.from_pretrained"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    figures = json.loads(result.stdout)
    pair = figures["mount"], figures["gguf_file"]
    report("model and tokenizer, times as fast", *pair, "s", least=10, lower_is_better=True)
    report("peak memory of the daemon", figures["daemon"], 128, "MiB", most=1)


def numpy_rows(tensor, tokens):
    values = gguf.dequantize(tensor.data, tensor.tensor_type)
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else np.where(is_finite, values, 0)
    norms = np.sqrt(np.einsum("ij,ij->i", finite, finite, dtype=np.float64))
    columns = norms, np.abs(finite).max(1), values.shape[1] - is_finite.sum(1)
    labels = tokens if len(values) == len(tokens) else "-" * len(values)
    lines = enumerate(zip(*(column.tolist() for column in columns), labels, strict=True))
    return "".join(f"{i}\t{a:15.8e}\t{b:15.8e}\t{n}\t{token}\n" for i, (a, b, n, token) in lines)


def row_tables():
    """All of views/rows of the Q4_K_M model, on a fresh mount, against a gguf-py and numpy loop"""
    model = models.q4_k_m()
    tensors = [tensor for tensor in models.reference_tensors(model) if len(tensor.shape) == 2]
    tokens = [f"Ġt{i:x}" for i in range(models.TOKENS)]

    def ours():
        with serving(model) as daemon:
            folder = daemon.root / "views/rows"
            return seconds(lambda: [path.read_bytes() for path in folder.iterdir()])

    warm(model)
    pair = medians(3, ours, lambda: seconds(lambda: [numpy_rows(t, tokens) for t in tensors]))
    report("times as fast", *pair, "s", least=10, lower_is_better=True)
