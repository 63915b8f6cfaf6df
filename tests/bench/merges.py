"""Merges of LLaMAs with 506M parameters in BF16, against mergekit."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from bench import models
from bench.measure import medians, report, seconds, warm
from bench.quantizing import THREADS, peak_mib_of
from support.libggml import TOOLS
from support.merges import flags
from support.program import PROGRAM
from support.safetensors_files import write_json, write_weights
from support.server import Server

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": models.TOKENS,
    "hidden_size": models.WIDTH,
    "intermediate_size": models.HIDDEN,
    "num_hidden_layers": models.LAYERS,
    "num_attention_heads": models.HEADS,
    "num_key_value_heads": models.KV_HEADS,
}

# It prints the seconds of the merge alone.
PEER = """
import ast, sys, time
from support.mergekit_merge import merge
start = time.perf_counter()
merge(*ast.literal_eval(sys.argv[1]), dtype="bfloat16")
print(time.perf_counter() - start)
"""


def shapes():
    width, layer = models.WIDTH, models.hf_layer_shapes()
    whole = {f"model.layers.{i}.{n}": s for i in range(models.LAYERS) for n, s in layer.items()}
    whole |= dict.fromkeys(("model.embed_tokens", "lm_head"), (models.TOKENS, width))
    return {f"{name}.weight": shape for name, shape in (whole | {"model.norm": width}).items()}


def llama(number):
    """The base for 0, and otherwise the base with a little noise. It is made once."""
    folder = models.FOLDER / f"merged-{number}"
    if not (folder / "config.json").exists():
        shared, own = np.random.default_rng(0), np.random.default_rng(number)
        weights = {}
        for name, shape in shapes().items():
            values = shared.standard_normal(shape, np.float32) * 0.02
            if number > 0:
                values += own.standard_normal(shape, np.float32) * 0.002
            weights[name] = values.astype(ml_dtypes.bfloat16)
        write_weights(folder / "model.safetensors", weights)
        vocabulary = {f"Ġt{i:x}": i for i in range(models.TOKENS)}
        write_json(folder / "tokenizer.json", {"model": {"type": "BPE", "vocab": vocabulary}})
        write_json(folder / "config.json", CONFIG)
    return folder


class Job:
    """A merge of the base with the models of these numbers, into a BF16 folder."""

    def __init__(self, out, numbers, method, density=None):
        self.out, self.method, self.density = Path(out, "merged"), method, density
        self.base, self.others = llama(0), [llama(number) for number in numbers]
        self.weights = [1 if method == "ties" else 1 / (len(numbers) + 1)] * len(numbers)
        self.peak_mib = 0

    def prepare(self):
        shutil.rmtree(self.out, ignore_errors=True)
        warm(*(folder / "model.safetensors" for folder in {self.base, *self.others}))

    def ours(self, threads=THREADS):
        command = [PROGRAM, "cp", "-o", f"threads={threads}"]
        command += flags(self.others, self.method, self.weights, self.density)
        command += [self.base, "views/hf.bf16", self.out]

        def copy():
            self.peak_mib = max(self.peak_mib, peak_mib_of(command, os.devnull))

        self.prepare()
        return seconds(copy)

    def theirs(self):
        paths = (str(self.base), list(map(str, self.others)), str(self.out))
        arguments = repr((*paths, self.method, self.weights, self.density))
        self.prepare()
        command = [TOOLS / "oracles/bin/python", "-c", PEER, arguments]
        return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def against_mergekit(rounds, numbers, method, density, least, most_mib):
    with tempfile.TemporaryDirectory() as out:
        job = Job(out, numbers, method, density)
        few, many, peer = medians(rounds, job.ours, lambda: job.ours(16), job.theirs)
    for threads, ours in (THREADS, few), (16, many):
        label = f"{method} of {len(numbers) + 1} models, {threads} threads"
        report(label, ours, peer, "s", least=least, lower_is_better=True)
    report("  peak RSS, against the bound", job.peak_mib, most_mib, "MiB", most=1)


def linear_merge():
    """Two BF16 models of 506M parameters, saved as BF16, against mergekit without its start-up"""
    against_mergekit(3, [1], "linear", None, 3, 128)
    against_mergekit(3, [1], "slerp", None, None, 128)


def ties_merge():
    """Three such models at the density 0.5. mergekit takes minutes, so this runs once"""
    against_mergekit(1, [1, 2], "ties", 0.5, 10, 160)


def many_models():
    """16 such models against 4. The others are two models in turn, each opened on its own"""
    with tempfile.TemporaryDirectory() as out:
        for method, density in ("linear", None), ("ties", 0.5):
            many, few = (
                Job(out, [1 + i % 2 for i in range(count)], method, density) for count in (15, 3)
            )
            times = medians(3, many.ours, few.ours)
            report(f"{method}, for each model added", times[0] / 15, times[1] / 3, "s", most=1.1)
            report("  peak RSS", many.peak_mib, few.peak_mib, "MiB", most=1.5)


def remote_merge():
    """32 remote models of 96 MiB against 4, from a server that takes 20 ms to answer"""

    def fetch(count):
        with Server(Path(folder)) as server:
            server.delay = 0.02
            url = f"{server.url}/model.safetensors"
            command = [PROGRAM, "cat", *flags([url] * (count - 1)), url]
            return seconds(peak_mib_of, [*command, "views/model.bf16.safetensors"], os.devnull)

    with tempfile.TemporaryDirectory() as folder:
        weights = {f"t{i}": np.ones(24 << 20 if i == 0 else 2 << 20, "f2") for i in range(13)}
        write_weights(Path(folder, "model.safetensors"), weights)
        many, few = medians(3, lambda: fetch(32), lambda: fetch(4))
    report("linear, for each model", many / 32, few / 4, "s", most=2)
