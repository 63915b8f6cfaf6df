"""The recipes about differences and adapters, on a tiny LLaMA."""

import shutil

import pytest
from safetensors.numpy import load_file

from support.change_recipes import ChangeRecipes, laid_out
from support.safetensors_files import write_weights


@pytest.fixture(scope="module")
def merged(samples):
    return load_file(samples / "pairs/llama/merged/lora.safetensors")


@pytest.fixture(scope="module")
def changes(fuse, samples, tmp_path_factory):
    """The tuned model stands in as the original that the GGUF differs from."""
    pair, tuned = samples / "pairs/llama", tmp_path_factory.mktemp("tuned")
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(pair / "hf" / name, tuned / name)
    weights = load_file(pair / "hf/model.safetensors")
    write_weights(tuned / "model.safetensors", {n: t + t * t / 8 for n, t in weights.items()})
    with laid_out(
        tmp_path_factory.mktemp("changes"),
        pair / "model.gguf",
        base=pair / "hf",
        tuned=tuned,
        adapter=pair / "lora",
        original=tuned,
        quantized=pair / "model.gguf",
    ) as folder:
        yield folder


class TestTiny(ChangeRecipes):
    pass
