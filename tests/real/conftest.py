"""A trained model, and its conversions. They are made once and kept in the folder of tools."""

import fcntl
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from real.convert import write_gguf
from support.libggml import LLAMA_BIN, TOOLS
from support.program import ROOT

MODELS = TOOLS / "models"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def kept(path, write):
    """Calls write(path) unless an earlier run did. An interrupted run leaves no such file."""
    with (MODELS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_suffix(".partial")
            write(partial)
            partial.rename(path)
    return path


@pytest.fixture(scope="session")
def llama_bin():
    """The folder of llama.cpp's programs. Its libraries are in ../lib."""
    return LLAMA_BIN


def snapshot(repository):
    patterns = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns, cache_dir=MODELS / "hub"))


@pytest.fixture(scope="session")
def trained_model():
    """The snapshot folder, with config.json, model.safetensors and the tokenizer."""
    return snapshot(REPOSITORY)


@pytest.fixture(scope="session")
def trained_base():
    """The model from which `trained_model` was tuned."""
    return snapshot(REPOSITORY.removesuffix("-Instruct"))


@pytest.fixture(scope="session")
def trained_gguf(trained_model, llama_bin):
    """The same model as GGUF, by the name of its quantization."""
    original = kept(MODELS / "smollm2-F16.gguf", lambda path: write_gguf(trained_model, path))

    def quantized(kind):
        def write(path):
            command = [llama_bin / "llama-quantize", original, path, kind]
            result = subprocess.run(command, capture_output=True, check=False)
            assert result.returncode == 0, result.stderr[-2000:]

        return kept(MODELS / f"smollm2-{kind}.gguf", write)

    return {"F16": original} | {kind: quantized(kind) for kind in ("Q8_0", "Q4_K_M", "IQ4_XS")}


@pytest.fixture(scope="session")
def variants(tmp_path_factory):
    """The folder that write_variants.py fills."""
    folder = tmp_path_factory.mktemp("variants")
    command = [sys.executable, ROOT / "tests/fixtures/names/write_variants.py", TOOLS / "converter"]
    subprocess.run([*command, folder], check=True, capture_output=True)
    return folder
