"""This build against another build of weightfs, run alternately. BASELINE names that program."""

import functools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench import models
from bench.measure import KIB, MIB, medians, read_rate, report, seconds, serving, warm
from bench.quantized_models import write_model
from support.program import PROGRAM, ROOT
from support.torch_files import tensor_of, write_zip


def compare(title, rounds, timed, **target):
    """`timed(program)` returns a time in seconds."""
    contestants = (functools.partial(timed, p) for p in (PROGRAM, os.environ["BASELINE"]))
    ours, theirs = medians(rounds, *contestants)
    report(title, ours * 1e3, theirs * 1e3, "ms", lower_is_better=True, **target)


def on_mount(model, job):
    def timed(program):
        with serving(model, program=(program, "-f")) as daemon:
            return seconds(job, daemon.root)

    return timed


def command(*words, statuses=(0,)):
    status = subprocess.run(words, stdout=subprocess.DEVNULL, check=False).returncode
    assert status in statuses, words


def reading(name, piece, total=None):
    return lambda root: read_rate(root / "tensors" / name / "f32", piece, total)


def from_every_file(root):
    for path in root.glob("tensors/*/f32"):
        np.fromfile(path, "<f4")


def two_readers(root):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: reading(name, MIB)(root), ["Q4_K", "Q5_K"]))


def baseline():
    """Reads, listings and passes: how many times as fast as the baseline"""
    model, half, types = models.q4_k_m(), models.f16(), models.every_type()
    warm(model, half, types)
    compare("np.fromfile of every tensor", 7, on_mount(model, from_every_file))
    compare("1 MiB reads", 31, on_mount(types, reading("Q4_K", MIB)))
    compare("128 KiB reads", 21, on_mount(types, reading("Q4_K", 128 * KIB)))
    compare("4 KiB reads", 21, on_mount(types, reading("Q4_K", 4 * KIB, 4 * MIB)))
    compare("two readers at once", 21, on_mount(types, two_readers))
    many = models.many_tensors(20_000)
    compare("ls -lR of 20,000 tensors", 3, on_mount(many, lambda root: command("ls", "-lR", root)))
    with tempfile.TemporaryDirectory() as folder:
        gptq = write_model(Path(folder) / "gptq", "GPTQ_4", 14336, 4096)
        compare("GPTQ, 1 MiB reads", 11, on_mount(gptq, reading("layer.weight", MIB)))
        base = np.ones((4096, 16384), np.float32)
        turned = write_zip(Path(folder) / "turned", {"w": tensor_of(base.T, base)})
        compare("transposed, 1 MiB reads", 7, on_mount(turned, reading("w", MIB)))
        for title, rounds, words in [
            ("starting", 201, ["cat", ROOT / "docs/demo/base.gguf", "summary.txt"]),
            ("opening a large header", 21, ["cat", model, "summary.txt"]),
            ("opening 200,000 tensors", 7, ["cat", models.many_tensors(200_000), "summary.txt"]),
            ("checksums.txt", 7, ["cat", half, "views/checksums.txt"]),
            ("stats.tsv", 7, ["cat", model, "views/stats.tsv"]),
            ("diff", 7, ["diff", half, model]),
            ("diff, transposed", 7, ["diff", turned, turned]),
            ("diff, GPTQ", 7, ["diff", gptq, gptq]),
        ]:
            job = functools.partial(command, statuses=(0, 1) if words[0] == "diff" else (0,))
            compare(title, rounds, lambda p, job=job, words=words: seconds(job, p, *words))
