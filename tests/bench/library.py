"""With no mount: the Python package, and `weightfs cp`."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors import safe_open

from bench import models
from bench.derived import write_llama
from bench.measure import medians, report, seconds, serving, warm
from bench.quantizing import peak_mib_of
from bench.reading import rate_of_every
from support import libggml, package
from support.program import PROGRAM
from support.safetensors_files import write_weights

ROWS = 20_000


def in_process():
    """Every tensor of the Q4_K_M model into a new numpy array, against libggml on one thread"""
    path = models.q4_k_m()
    tensors = models.reference_tensors(path)

    def ours(**options):
        with package.load().open(path, **options) as model:
            return rate_of_every(tensors, lambda tensor: np.asarray(model.tensors[tensor.name]))

    *rates, peer, filling = medians(
        7,
        lambda: warm(path) or ours(),
        lambda: warm(path) or ours(threads=1),
        lambda: warm(path) or ours(threads=16),
        lambda: warm(path) or rate_of_every(tensors, libggml.to_float),
        lambda: warm(path) or rate_of_every(tensors, lambda t: np.ones(t.n_elements, np.float32)),
    )
    labels = {"all cores": 2, "one thread": 1.3, "threads=16": 2}
    for (label, least), rate in zip(labels.items(), rates, strict=True):
        report(label, rate, peer, "GB/s", least=least)
    report("the limit for one thread: only filling the arrays", filling, peer, "GB/s")


def python_rows():
    """One random row of 4096 floats, against a slice by safetensors.safe_open"""
    rows = random.Random(0).choices(range(8192), k=ROWS)

    def microseconds(tensor):
        return seconds(lambda: sum(tensor[row].size for row in rows)) / ROWS * 1e6

    with tempfile.TemporaryDirectory() as folder:
        path = write_weights(Path(folder, "m.safetensors"), {"w": np.ones((8192, 4096), "f4")})
        with safe_open(path, "numpy") as file:
            weightfs = package.load()
            tensors = (
                weightfs.open(path).tensors["w"],
                weightfs.open(models.rows()).tensors["large"],
            )
            contestants = (lambda t=t: microseconds(t) for t in (*tensors, file.get_slice("w")))
            plain, quantized, peer = medians(7, *contestants)
    report("the same F32 tensor", plain, peer, "µs", most=3)
    report("a Q4_K tensor", quantized, peer, "µs", most=3)


def python_start():
    """In a new Python, the import and the opening of a GGUF with 128,256 tokens, against gguf-py"""

    def timed(statement):
        script = f"import sys, time; start = time.perf_counter(); {statement}"
        script += "; print(time.perf_counter() - start)"
        command = [sys.executable, "-c", script, models.q4_k_m()]
        return float(subprocess.check_output(command, env=os.environ | package.ENVIRONMENT))

    ours = "import weightfs; weightfs.open(sys.argv[1]).tensors['output.weight']"
    theirs = "import gguf; gguf.GGUFReader(sys.argv[1])"
    pair = medians(3, lambda: timed(ours), lambda: timed(theirs))
    report("with the import of numpy", *pair, "s", least=50, lower_is_better=True)


def copying():
    """`weightfs cp` of views/hf.bf16, against mounting and `cp -r`"""
    with tempfile.TemporaryDirectory() as folder:
        out, peaks = Path(folder, "out"), []

        def direct(model):
            peaks.append(peak_mib_of([PROGRAM, "cp", model, "views/hf.bf16", out], os.devnull))

        def mounted(model):
            with serving(model) as daemon:
                subprocess.run(["cp", "-r", daemon.root / "views/hf.bf16", out], check=True)

        def timed(copy, model, file):
            shutil.rmtree(out, ignore_errors=True)
            warm(file)
            return seconds(copy, model)

        checkpoint = write_llama(Path(folder, "base"))
        sources = {"from BF16": (checkpoint, checkpoint / "model.safetensors")}
        sources["from Q4_K_M"] = (models.q4_k_m(),) * 2
        for label, source in sources.items():
            pair = medians(7, *(lambda c=c, s=source: timed(c, *s) for c in (direct, mounted)))
            report(label, *pair, "s", least=1.5, lower_is_better=True)
    report("peak RSS, against the bound", max(peaks), 128, "MiB", most=1)
