"""A DeepSpeed checkpoint as safetensors, against its zero_to_fp32.py.

Run as a program in the oracles' Python, this writes the checkpoint and then times the script.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.measure import medians, report, seconds, warm
from support import zero_files
from support.program import PROGRAM

RANKS = 4


def llama_groups():
    """501M parameters, in a Trainer's two groups. The values of a size are the same."""
    width, hidden = 1536, 4096
    layer = dict.fromkeys(["q", "k", "v", "o"], (width, width))
    layer |= {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    matrices = {f"layers.{i}.{name}.weight": layer[name] for i in range(14) for name in layer}
    matrices |= dict.fromkeys(["embed_tokens.weight", "lm_head.weight"], (34_000, width))
    norms = {f"norms.{i}.weight": (width,) for i in range(29)}
    values = np.random.default_rng(0).standard_normal(34_000 * width, np.float32)
    return [
        {name: values[: np.prod(shape)].reshape(shape) for name, shape in group.items()}
        for group in (matrices, norms)
    ]


def serve_as_peer(stage, folder, out):
    """Converts once for each line of its input, and answers with the seconds."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # DeepSpeed prints its progress.
    os.environ["DS_ACCELERATOR"] = "cpu"
    import torch
    from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict as convert

    def save(path, content):
        torch.save(content, path)

    objects = zero_files.saved_objects(llama_groups(), int(stage), RANKS)
    zero_files.write_step(Path(folder), objects, save, tensor=torch.tensor, size=torch.Size)
    os.sync()
    print("written", file=answers)
    for _ in sys.stdin:
        print(seconds(lambda: convert(folder, out, safe_serialization=True)), file=answers)


def race(stage, scratch):
    """Returns the seconds of our export on all cores and on 16 threads, the peer's, and our MiB."""
    from bench.quantizing import peak_mib_of  # These need libraries that the peer's Python lacks.
    from support.libggml import TOOLS

    folder, out, peaks = scratch / "run", scratch / "out", []
    command = [TOOLS / "oracles/bin/python", "-m", "bench.zero", str(stage), folder, out]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def prepare():
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        warm(*folder.rglob("*.pt"), gib=8)

    def ours(*options):
        prepare()
        copy = [PROGRAM, "cp", *options, folder, "views/model.f32.safetensors", out / "m"]
        return seconds(lambda: peaks.append(peak_mib_of(copy, os.devnull)))

    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as peer:

        def theirs():
            prepare()
            peer.stdin.write("\n")
            return float(peer.stdout.readline())

        assert peer.stdout.readline() == "written\n", f"{command} failed"
        return *medians(3, ours, lambda: ours("-o", "threads=16"), theirs), max(peaks)


def zero():
    """500M parameters of 4 ranks with Adam's state, as safetensors, against zero_to_fp32.py"""
    for stage in (2, 3):
        with tempfile.TemporaryDirectory() as scratch:
            ours, on_many_threads, peer, peak = race(stage, Path(scratch))
        for label, figure in {"": ours, ", threads=16": on_many_threads}.items():
            report(f"stage {stage}{label}", figure, peer, "s", least=3, lower_is_better=True)
        report(f"stage {stage}, peak RSS, against the bound", peak, 128, "MiB", most=1)


if __name__ == "__main__":
    serve_as_peer(*sys.argv[1:])
