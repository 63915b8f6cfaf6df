"""Writing GGUFs, against libggml, llama-quantize and llama.cpp's converter."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench import models
from bench.measure import PEERS, medians, report, seconds, serving, warm
from support import libggml
from support.gguf_files import Value
from support.hf_files import tiny_llama
from support.program import PROGRAM, cat, run

CONVERTER = libggml.TOOLS / "converter"
MOST_MIB = 192
THREADS = len(os.sched_getaffinity(0))


def encoders():
    """Each searching encoder, one thread, against libggml's ggml_quantize_chunk"""
    table = subprocess.check_output([PEERS / "encoders", libggml.LIBRARY, "3"], text=True)
    searching = []
    for name, weighted, ours, peer, _ in (line.split("\t") for line in table.splitlines()[1:]):
        label, pair = name + " with an imatrix" * (weighted == "yes"), (float(ours), float(peer))
        if name.startswith("IQ4"):  # Later versions of libggml are ten times as fast at these.
            report(label + ", apart", *pair, "M/s", least=3)
        elif name.endswith("_K") or (name.startswith("Q") and weighted == "yes" and name != "Q8_0"):
            report(label, *pair, "M/s", least=3)
            searching.append(pair)
    means = map(statistics.geometric_mean, zip(*searching, strict=True))
    report("geometric mean, without IQ4", *means, "M/s", least=6)


def peak_mib_of(command, out):
    """Runs a command to its end. `time` stands between, or Python's own memory would count."""
    with tempfile.NamedTemporaryFile("r") as figure, Path(out).open("wb") as output:
        timed = ["time", "-f", "%M", "-o", figure.name, *map(str, command)]
        subprocess.run(timed, stdout=output, stderr=subprocess.DEVNULL, check=True)
        return int(figure.read()) / 1024


def writing(model, mix, threads=THREADS):
    return [PROGRAM, "cat", "-o", f"threads={threads}", model, f"views/gguf/{mix}.gguf"]


def race(rounds, source, out, ours, *theirs):
    """The seconds of our command and of theirs, each writing `out`; then the peaks of memory."""
    peaks = ([], [])

    def once(side, commands, stdout):
        out.unlink(missing_ok=True)
        warm(source)
        return sum(
            seconds(lambda c=c: peaks[side].append(peak_mib_of(c, stdout))) for c in commands
        )

    times = medians(rounds, lambda: once(0, [ours], out), lambda: once(1, theirs, os.devnull))
    return times, list(map(max, peaks))


def quantizing():
    """The F16 model of 506M parameters into a file, against llama-quantize on as many threads"""
    model = models.f16()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.gguf")
        for mix, threads, least in ("Q4_K_M", THREADS, 5), ("Q4_K_M", 16, 5), ("Q8_0", THREADS, 4):
            theirs = [libggml.LLAMA_BIN / "llama-quantize", model, out, mix, threads]
            times, peaks = race(3, model, out, writing(model, mix, threads), theirs)
            report(f"{mix}, {threads} threads", *times, "s", least=least, lower_is_better=True)
            report("  peak RSS", *peaks, "MiB")
            report("  peak RSS, against the bound", peaks[0], MOST_MIB, "MiB", most=1)
    peak = peak_mib_of(writing(models.tenfold(), "Q5_K_M", 16), os.devnull)
    report("peak RSS, ten times as large, 16 threads", peak, MOST_MIB, "MiB", most=1)


def checkpoint():
    """The F16 model as a folder in BF16, with Llama 3's tokenizer, which the converter knows."""
    folder = models.FOLDER / "checkpoint"
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        run("cp", models.f16(), f"views/hf.bf16/{name}", partial / name)
    keys = json.loads(cat(CONVERTER / "models/ggml-vocab-llama-bpe.gguf", "metadata.json"))
    keys = {name: value for name, value in keys.items() if name.startswith("tokenizer.")}
    keys["tokenizer.ggml.token_type"] = Value("i32", keys["tokenizer.ggml.token_type"])
    with tempfile.NamedTemporaryFile() as file:
        holder = tiny_llama(Path(file.name), keys)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            run("cp", holder, f"views/hf.bf16/{name}", partial / name)
    return partial.rename(folder)


def converting():
    """A Hugging Face folder of 506M parameters to Q4_K_M, against converter and llama-quantize"""
    model = checkpoint()
    with tempfile.TemporaryDirectory() as folder:
        between, out = Path(folder, "between.gguf"), Path(folder, "out.gguf")
        python = libggml.TOOLS / "oracles/bin/python"
        convert = [python, CONVERTER / "convert_hf_to_gguf.py", model, "--outfile", between]
        quantize = [libggml.LLAMA_BIN / "llama-quantize", between, out, "Q4_K_M", THREADS]
        weights = model / "model.safetensors"
        times, peaks = race(3, weights, out, writing(model, "Q4_K_M"), convert, quantize)
    report(f"Q4_K_M, {THREADS} threads", *times, "s", least=6, lower_is_better=True)
    report("  peak RSS", *peaks, "MiB")
    peak = max(peaks[0], peak_mib_of(writing(model, "Q4_K_M", 16), os.devnull))
    report("  peak RSS, also with 16 threads", peak, MOST_MIB, "MiB", most=1)


def listing_mixes():
    """`ls -l views/gguf` on a fresh mount of a model with 128,256 tokens, against 1 s"""

    def once(model):
        with serving(model) as daemon:
            return seconds(subprocess.check_output, ["ls", "-l", daemon.root / "views/gguf"])

    for label, model in {"a GGUF": models.f16(), "a checkpoint": checkpoint()}.items():
        report(label, *medians(5, lambda model=model: once(model)), 1, "s", most=1)


def first_token():
    """llama.cpp's first token from views/gguf/Q8_0.gguf on a fresh mount, against a copy"""

    def generate(path):
        command = [libggml.LLAMA_BIN / "llama-completion", "-m", path, "-p", "Hi", "-n", "1"]
        command += ["-c", "256", "-no-cnv", "--no-warmup", "-t", str(THREADS)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    def from_mount():
        warm(checkpoint() / "model.safetensors")
        with serving(checkpoint()) as daemon:
            return seconds(generate, daemon.root / "views/gguf/Q8_0.gguf")

    with tempfile.NamedTemporaryFile() as file:
        peak_mib_of(writing(checkpoint(), "Q8_0"), file.name)
        pair = medians(5, from_mount, lambda: warm(file.name) or seconds(generate, file.name))
    report("a checkpoint of 506M parameters", *pair, "s", most=3)
