"""Differences and adapters on SmolLM2-135M and its Instruct twin, against numpy and PEFT."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from support.adapters import (
    assert_merged,
    peft_merge_command,
    values_of,
    write_for_linear_layers,
)
from support.change_recipes import ChangeRecipes, laid_out, weights_in
from support.libggml import TOOLS


@pytest.fixture(scope="module")
def base():
    patterns = ["*.json", "merges.txt", "model.safetensors"]
    cache = TOOLS / "models/hub"
    name = "HuggingFaceTB/SmolLM2-135M"
    return Path(snapshot_download(name, allow_patterns=patterns, cache_dir=cache))


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    settings = {"use_rslora": True, "lora_alpha": 0.5, "alpha_pattern": {r"layers\.1\d\..*": 2}}
    return write_for_linear_layers(tmp_path_factory.mktemp("adapter"), base, 16, **settings)


def merged_by_peft(base, adapter, out):
    command = peft_merge_command(base, adapter, out, "float32")
    result = subprocess.run(command, input=b"\n", capture_output=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    before = weights_in(base)
    return {n: t for n, t in weights_in(out).items() if not np.array_equal(t, before[n])}


@pytest.fixture(scope="module")
def merged(base, adapter, tmp_path_factory):
    return merged_by_peft(base, adapter, tmp_path_factory.mktemp("peft"))


@pytest.fixture(scope="module")
def changes(fuse, base, adapter, trained_model, trained_gguf, tmp_path_factory):
    with laid_out(
        tmp_path_factory.mktemp("changes"),
        trained_gguf["F16"],
        base=base,
        tuned=trained_model,
        adapter=adapter,
        original=trained_model,
        quantized=trained_gguf["Q4_K_M"],
    ) as folder:
        yield folder


class TestTrained(ChangeRecipes):
    pass


def test_a_checkpoint_merges_as_in_peft(base, adapter, merged):
    assert len(merged) == 30 * 7
    assert_merged(values_of(base, "--lora", adapter), weights_in(base), merged)


def test_a_quantized_gguf_merges_as_in_peft(mount, trained_gguf, adapter, tmp_path):
    """PEFT gets the dequantized folder, and weightfs merges under GGUF's own names."""
    model = trained_gguf["Q4_K_M"]
    plain = mount(model) / "views/hf.f32"
    expected = merged_by_peft(plain, adapter, tmp_path)
    result = weights_in(mount(model, f"lora={adapter}") / "views/hf.f32")
    assert_merged(result, weights_in(plain), expected)
