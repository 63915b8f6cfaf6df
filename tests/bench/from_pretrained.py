"""The half of the benchmark `from_pretrained` that needs torch. It prints its figures as JSON."""

import json
import statistics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.measure import seconds, serving, warm
from bench.memory import peak_mib
from real.converted import original, quantized


def use(folder, **options):
    """Weights may be mapped and not yet read, so the model runs once."""
    tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)
    with torch.no_grad():
        model(**tokenizer("Hello", return_tensors="pt"))


def from_mount(path):
    warm(path)
    with serving(path) as daemon:
        return seconds(use, daemon.root / "views/hf.f32"), peak_mib(daemon)


def main():
    path = quantized("smollm2", "Q4_K_M")
    use(original("smollm2"))  # transformers imports most of itself on first use
    times, peaks = zip(*(from_mount(path) for _ in range(3)), strict=True)
    warm(path)
    peer = seconds(lambda: use(path.parent, gguf_file=path.name))
    print(json.dumps({"mount": statistics.median(times), "gguf_file": peer, "daemon": max(peaks)}))


main()
