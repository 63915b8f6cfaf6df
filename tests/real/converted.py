"""Published models, and what llama.cpp's own converter and quantizer make of them."""

import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file

from real.conftest import MODELS, kept
from support.libggml import LLAMA_BIN, TOOLS
from support.program import ROOT, output_of

CONVERTER = TOOLS / "converter"
REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}


def original(name):
    patterns = ["*.json", "merges.txt", "vocab.txt", "model.safetensors"]
    folder = snapshot_download(
        REPOSITORIES[name], allow_patterns=patterns, cache_dir=MODELS / "hub"
    )
    return Path(folder)


def without_masks(folder, copy):
    """The converter fails on the attention masks that the published GPT-2 has among its weights."""
    for path in folder.glob("*.*"):
        if path.name != "model.safetensors":
            (copy / path.name).symlink_to(path)
    weights = load_file(folder / "model.safetensors")
    weights = {name: array for name, array in weights.items() if not name.endswith(".attn.bias")}
    save_file(weights, copy / "model.safetensors")
    return copy


def converted(name):
    """Converts the model to an F32 GGUF."""
    folder = original(name)

    def write(path):
        with tempfile.TemporaryDirectory() as copy:
            source = without_masks(folder, Path(copy)) if name == "gpt2" else folder
            script = CONVERTER / "convert_hf_to_gguf.py"
            output_of(sys.executable, script, source, "--outtype", "f32", "--outfile", path)

    return kept(MODELS / f"{name}-converted.gguf", write)


def imatrix(name, form="gguf"):
    """What llama-imatrix measures on a few pages of the manual."""
    command = [
        LLAMA_BIN / "llama-imatrix",
        "-m",
        converted(name),
        "-f",
        ROOT / "docs/architecture.md",
    ]
    command += ["-c", "256", "--chunks", "4", "--output-format", form]
    return kept(MODELS / f"{name}-imatrix.{form}", lambda path: output_of(*command, "-o", path))


def quantized(name, kind):
    source = converted(name)
    return kept(
        MODELS / f"{name}-converted-{kind}.gguf",
        lambda path: output_of(LLAMA_BIN / "llama-quantize", source, path, kind),
    )
