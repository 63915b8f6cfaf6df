"""torch.distributed checkpoints: exporting, reading and opening them."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.measure import MIB, medians, read_rate, report, seconds, serving, warm
from bench.models import FOLDER
from bench.quantizing import peak_mib_of
from support.dcp_files import Checkpoint, slices_of
from support.libggml import TOOLS
from support.proc import bytes_read
from support.program import PROGRAM, output_of
from support.safetensors_files import write_weights


def with_torch(*arguments):
    command = [TOOLS / "oracles/bin/python", "-m", "bench.training_peer", *map(str, arguments)]
    return output_of(*command)


def dcp_export():
    """500M parameters of 4 ranks with Adam's state, as safetensors, against dcp_to_torch"""
    with tempfile.TemporaryDirectory() as scratch:
        folder, out, peaks = Path(scratch, "step"), Path(scratch, "out"), []
        with_torch("write_step", folder)

        def prepare():
            out.unlink(missing_ok=True)
            warm(*folder.glob("*.distcp"), gib=4)

        def ours(*options):
            prepare()
            copy = [PROGRAM, "cp", *options, "--under", "model.", folder]
            copy += ["views/model.f32.safetensors", out]
            return seconds(lambda: peaks.append(peak_mib_of(copy, os.devnull)))

        def theirs():
            prepare()
            return float(with_torch("convert", folder, out))

        *figures, peer = medians(3, ours, lambda: ours("-o", "threads=16"), theirs)
    for label, figure in zip(("times as fast", "with threads=16"), figures, strict=True):
        report(label, figure, peer, "s", least=3, lower_is_better=True)
    report("peak RSS, against the bound", max(peaks), 128, "MiB", most=1)


def dcp_reading(side=8192, ranks=8):
    """The f32 of a tensor in 8 slices through a mount, against the same tensor stored whole"""
    borders = range(side // ranks, side, side // ranks)
    splits = {"rows": ([borders], 0.9), "columns": ([[], borders], 0.5)}

    def rate(model):
        with serving(model) as daemon:
            return read_rate(daemon.root / "tensors/w/f32")

    for dtype in ("float32", "float16"):
        values = np.random.default_rng(0).standard_normal((side, side), np.float32).astype(dtype)
        with tempfile.TemporaryDirectory() as scratch:
            whole = write_weights(Path(scratch, "whole.safetensors"), {"w": values})
            for label, (cuts, least) in splits.items():
                checkpoint = Checkpoint().add("w", values.shape, slices_of(values, *cuts))
                folder = checkpoint.write(Path(scratch, label))
                warm(whole, *folder.glob("*.distcp"))
                pair = medians(15, lambda f=folder: rate(f), lambda w=whole: rate(w))
                report(f"{dtype}, by {label}", *pair, "GB/s", least=least)


def many_ranks(ranks, tensors):
    folder = FOLDER / f"dcp-{ranks}-{tensors}"
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            with_torch("write_many", f"{scratch}/step", ranks, tensors)
            Path(scratch, "step").rename(folder)
    return folder


def dcp_opening():
    """Opening 512 ranks of 1,000 tensors under `ulimit -n 1024`"""
    large, limit = many_ranks(512, 1000), ["prlimit", "--nofile=1024"]

    def listing(folder):
        command = [*limit, PROGRAM, "ls", folder, "tensors"]
        return seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))

    for label, small in {"tensors": many_ranks(512, 100), "ranks": many_ranks(51, 1000)}.items():
        pair = medians(7, lambda: listing(large), lambda s=small: listing(s))
        report(f"against a tenth of the {label}", *pair, "s", most=12)
    peer = float(with_torch("read_index", large))
    report("against torch's read_metadata", pair[0], peer, "s", lower_is_better=True)
    with serving(large, program=(*limit, PROGRAM, "-f")) as daemon:
        sizes = bytes_read(daemon) / MIB, (large / ".metadata").stat().st_size / MIB
        report("bytes read, against the size of .metadata", *sizes, "MiB", most=1.01)
        assert (daemon.root / "tensors.tsv").read_text().count("\n") == 1001
        assert np.fromfile(next(daemon.root.glob("tensors/*/f32")), "<f4").tolist() == [1] * 4096
