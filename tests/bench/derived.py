"""Models that are made from models: a merged adapter, and a difference."""

import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import ml_dtypes
import numpy as np

from bench import models
from bench.measure import medians, read_rate, report, seconds, serving, warm
from support.adapters import (
    peft_merge_command,
    random_factors,
    write_for_linear_layers,
    write_peft,
)
from support.program import run
from support.safetensors_files import write_json, write_weights

RANK, TOKENS, MOST_MIB = 16, 32_000, 128


def random_bf16(shape, seed=1):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32) * 0.02
    return values.astype(ml_dtypes.bfloat16)


def write_llama(folder):
    """309M parameters. Its layers are equal, which neither program takes advantage of."""
    width, hidden, shapes = models.WIDTH, models.HIDDEN, models.hf_layer_shapes()
    layer = {name: random_bf16(shape) for name, shape in shapes.items()}
    weights = {f"model.layers.{i}.{n}": t for i in range(models.LAYERS) for n, t in layer.items()}
    weights |= dict.fromkeys(("model.embed_tokens", "lm_head"), random_bf16((TOKENS, width)))
    weights["model.norm"] = random_bf16(width)
    write_weights(folder / "model.safetensors", {f"{n}.weight": t for n, t in weights.items()})
    config = {
        "model_type": "llama",
        "dtype": "bfloat16",
        "vocab_size": TOKENS,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": models.LAYERS,
        "num_attention_heads": models.HEADS,
        "num_key_value_heads": models.KV_HEADS,
    }
    return write_json(folder / "config.json", config).parent


def merging():
    """A rank-16 adapter on all linear layers of a BF16 LLaMA, written as a BF16 folder"""
    with tempfile.TemporaryDirectory() as folder:
        base, out = write_llama(Path(folder, "base")), Path(folder, "out")
        adapter = write_for_linear_layers(Path(folder, "adapter"), base, RANK)
        peaks = []

        def mount_and_copy():
            with serving(base, f"lora={adapter}") as daemon:
                subprocess.run(["cp", "-r", daemon.root / "views/hf.bf16", out], check=True)
                status = Path(f"/proc/{daemon.process.pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024)

        def prepare():
            if out.exists():
                shutil.rmtree(out)
            warm(base / "model.safetensors")

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = peft_merge_command(base, adapter, out, "bfloat16")
        with subprocess.Popen(command, text=True, **pipes) as peft:
            assert peft.stdout.readline() == "ready\n", f"{command} failed"
            pair = medians(
                5,
                lambda: prepare() or seconds(mount_and_copy),
                lambda: (
                    prepare() or print(file=peft.stdin, flush=True) or float(peft.stdout.readline())
                ),
            )
    report("against PEFT's load, merge and save", *pair, "s", least=2, lower_is_better=True)
    report("the daemon's peak RSS, against the bound", max(peaks), MOST_MIB, "MiB", most=1)


def derived():
    """1 MiB reads of f32, against the plain BF16 tensor of 14336 x 4096"""
    shape = (14336, 4096)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as daemons:
        base, other = (
            write_weights(Path(folder, str(seed)), {"w.weight": random_bf16(shape, seed)})
            for seed in (1, 2)
        )
        adapter = write_peft(Path(folder, "adapter"), random_factors({"w": shape}, RANK))
        paths = [
            daemons.enter_context(serving(base, options)).root / "tensors/w.weight/f32"
            for options in ("", f"lora={adapter}", f"minus={other}")
        ]
        warm(base, other)
        plain, merged, difference = medians(15, *(lambda p=p: read_rate(p) for p in paths))
    report("merged at rank 16", merged, plain, "GB/s", least=0.6)
    report("a difference", difference, plain, "GB/s", least=0.6)


def seconds_to_read(base, options, names):
    """Each tensor has its own reader."""
    with serving(base, options) as daemon, ThreadPoolExecutor(len(names)) as pool:
        paths = [daemon.root / f"tensors/{name}.weight/f32" for name in names]
        return seconds(lambda: list(pool.map(read_rate, paths)))


def large_factors(folder):
    shape = (1024, 28672)
    base = write_weights(folder / "base", {f"{n}.weight": random_bf16(shape) for n in "abcd"})
    warm(base)
    for measure, rank, names in ("rank 640", 640, "a"), ("four of rank 256 at once", 256, "abcd"):
        adapter = write_peft(folder / names, random_factors(dict.fromkeys(names, shape), rank))
        jobs = [(base, f"lora={adapter}{cache}", names) for cache in ("", ",cache=1G")]
        pair = medians(3, *(lambda job=job: seconds_to_read(*job) for job in jobs))
        report(f"{measure}, against cache=1G", *pair, "s", most=2)


def stacked_doras(folder):
    shape = (1024, 18944)
    base = write_weights(folder / "rows", {"a.weight": random_bf16(shape)})
    tensors = random_factors({"a": shape}, RANK)
    tensors["a.lora_magnitude_vector"] = np.ones(shape[0], np.float32)
    option = f"lora={write_peft(folder / 'dora', tensors, use_dora=True)}"
    ten, one = medians(
        3, *(lambda n=n: seconds_to_read(base, ",".join([option] * n), "a") for n in (10, 1))
    )
    report("10 DoRAs, against 10 times one", ten, 10 * one, "s", most=2)


def many_patterns(folder):
    modules = [f"model.layers.{i}.self_attn.q_proj" for i in range(1000)]
    base = write_weights(folder / "layers", {f"{m}.weight": random_bf16((8, 8)) for m in modules})
    factors = random_factors(dict.fromkeys(modules, (8, 8)), 2)
    patterns = {re.escape(module): index for index, module in enumerate(modules)}
    adapter = write_peft(folder / "patterns", factors, alpha_pattern=patterns)

    def match_in_python():
        expressions = [re.compile(rf"(.*\.)?({pattern})$") for pattern in patterns]
        return [next(e for e in expressions if e.match(module)) for module in modules]

    pair = medians(
        3, lambda: seconds(run, "ls", "--lora", adapter, base), lambda: seconds(match_in_python)
    )
    report("1,000 alpha patterns, against Python's re", *pair, "s", most=2)


def adapter_costs():
    """adapters whose cost could outgrow their size: rows of 28672, or 18944 for DoRA"""
    for measure in (large_factors, stacked_doras, many_patterns):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
