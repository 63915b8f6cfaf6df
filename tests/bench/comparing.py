"""What the parts of `weightfs diff` cost, and what its figures predict."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from bench import models
from bench.measure import medians, report, warm
from support.gguf_files import Tensor, Value, write_gguf
from support.libggml import LLAMA_BIN, TOOLS
from support.program import PROGRAM, output_of, run
from support.safetensors_files import write_json, write_weights

MOST_MIB = 128
TOKENS = 260_000


class Timer:
    """Runs `weightfs diff` under GNU time, and keeps the highest peak of memory."""

    peak_mib = 0

    def __call__(self, *arguments, status=1, clock="%e"):
        timed = ["time", "--quiet", f"--format={clock} %M", PROGRAM, "diff", *arguments]
        result = subprocess.run(
            timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
        )
        assert result.returncode == status, result.stderr
        *times, peak = map(float, result.stderr.splitlines()[-1].split())
        self.peak_mib = max(self.peak_mib, peak / 1024)
        return sum(times)


def grown_vocabulary():
    """Tokens that each join two earlier ones, and every merge that makes one."""
    random = np.random.default_rng(5)
    tokens = list("▁abcdefghijklmnopqrstuvwxyzéж")
    known = set(tokens)
    while len(tokens) < TOKENS:
        for left, right in (random.random((1000, 2)) ** [1.5, 7] * len(tokens)).astype(int):
            token = tokens[left] + tokens[right]
            if (
                token not in known
                and len(token) <= 12
                and token.strip("▁")
                and len(tokens) < TOKENS
            ):
                tokens.append(token)
                known.add(token)
    cuts = ((token[:i], token[i:]) for token in tokens for i in range(1, len(token)))
    return tokens, [[left, right] for left, right in cuts if left in known and right in known]


def write_tokenizers(folder):
    """A checkpoint as tokenizers writes it, and GGUFs with its merges and with scores."""
    tokens, merges = grown_vocabulary()
    weight = np.ones(4, np.float32)
    (folder / "hf").mkdir()
    write_weights(folder / "hf/model.safetensors", {"w": weight})
    write_json(folder / "hf/config.json", {})
    model = {"type": "BPE", "byte_fallback": True}
    model |= {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": merges}
    normalizer = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    text = json.dumps({"normalizer": normalizer, "model": model}, indent=2, ensure_ascii=False)
    (folder / "hf/tokenizer.json").write_text(text)
    kinds = {
        "merges": {"model": "gemma4", "merges": [" ".join(pair) for pair in merges]},
        "scores": {"model": "llama", "scores": Value("f32", [-i for i in range(TOKENS)])},
    }
    for name, own in kinds.items():
        keys = own | {"tokens": tokens, "add_space_prefix": False, "add_bos_token": False}
        keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
        write_gguf(folder / name, keys, [Tensor.of("w", weight)])
    return len(merges)


def settings():
    """what comparing a vocabulary of 260,000 tokens adds to diff --tsv, against 0.3 s"""
    timer = Timer()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        merges = write_tokenizers(folder)
        for label, b in (
            ("another tokenizer.json", "hf"),
            ("a GGUF", "merges"),
            ("a GGUF's scores", "scores"),
        ):
            pair = folder / "hf", folder / b
            whole, bare = medians(
                5,
                lambda pair=pair: timer(*pair, status=0, clock="%U %S"),
                lambda pair=pair: timer("--tsv", *pair, status=0, clock="%U %S"),
            )
            report(f"{merges} merges against {label}", whole - bare, 0.3, "s", most=1)
    report("peak RSS against its bound", timer.peak_mib, MOST_MIB, "MiB", most=1)


def several():
    """diff of the F16 model against four Q4_K_M, against one"""
    a, b, timer = models.f16(), models.q4_k_m(), Timer()
    warm(a, b)
    for label, clock in ("time", "%e"), ("CPU time", "%U %S"):
        pair = medians(
            5, lambda c=clock: timer(a, *[b] * 4, clock=c), lambda c=clock: timer(a, b, clock=c)
        )
        report(label, *pair, "s", most=3)
    report("peak RSS against its bound", timer.peak_mib, MOST_MIB, "MiB", most=1)


def by_content():
    """diff of 200,000 tensors of one shape that only their values pair, against 10 times 20,000"""

    def written(folder, count):
        values = np.arange(count * 8, dtype=np.float32).reshape(count, 8)
        for side, order in ("a", range(count)), ("b", np.random.default_rng(6).permutation(count)):
            tensors = [Tensor.of(f"{side}{place}", values[i]) for place, i in enumerate(order)]
            yield write_gguf(folder / f"{side}{count}", {}, tensors)

    timer = Timer()
    with tempfile.TemporaryDirectory() as name:
        many, few = (list(written(Path(name), count)) for count in (200_000, 20_000))
        assert run("diff", "--tsv", *many, status=1).stdout.count(b"\trenamed\t") == 200_000
        pair = medians(
            3, lambda: timer(*many, clock="%U %S"), lambda: 10 * timer(*few, clock="%U %S")
        )
    report("CPU time", *pair, "s", most=1.5)


def ranking():
    """how rel_l2, weighted_l2 and llama-perplexity's KL divergence rank SmolLM2's quantizations"""
    script = "from real.converted import converted; print(converted('smollm2'))"
    source = output_of(TOOLS / "oracles/bin/python", "-c", script).strip()
    text = "\n".join(topics[name] for name in sorted(topics))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "first").write_text(text[: len(text) // 2])
        (folder / "second").write_text(text[len(text) // 2 :])
        chunks = ["-c", "512", "--chunks", "16"]
        imatrix, logits = folder / "imatrix.gguf", ["--kl-divergence-base", folder / "logits"]
        output_of(
            LLAMA_BIN / "llama-imatrix",
            "-m",
            source,
            "-f",
            folder / "first",
            "-o",
            imatrix,
            *chunks,
        )
        perplexity = [LLAMA_BIN / "llama-perplexity", *chunks, *logits]
        output_of(*perplexity, "-m", source, "-f", folder / "second")
        print(f"  {'':<24}{'bits':>6}{'rel_l2':>9}{'weighted_l2':>13}{'KL':>9}")
        for mix, is_guided in (
            ("Q5_K_M", 0),
            ("Q4_K_M", 1),
            ("Q4_K_M", 0),
            ("IQ4_XS", 1),
            ("Q4_0", 0),
        ):
            flags = ["--imatrix", imatrix] * is_guided
            output_of(LLAMA_BIN / "llama-quantize", *flags, source, folder / "b.gguf", mix)
            measured = output_of(*perplexity, "-m", folder / "b.gguf", "--kl-divergence")
            divergence = float(re.search(r"Mean\s+KLD:\s+(\S+)", measured)[1])
            compared = run(
                "diff", "--json", "--imatrix", imatrix, source, folder / "b.gguf", status=1
            )
            [found] = json.loads(compared.stdout)["comparisons"]
            print(
                f"  {mix + ' with an imatrix' * is_guided:<24}{found['bits_per_weight']:>6.2f}"
                f"{found['overall']['rel_l2']:>9.4f}{found['overall']['weighted_l2']:>13.4f}{divergence:>9.4f}"
            )
