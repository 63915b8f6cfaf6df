"""Adapters on SmolLM2-135M and its Instruct twin, against PEFT."""

import subprocess

import numpy as np
import pytest

from support.adapters import (
    assert_merged,
    peft_merge_command,
    values_of,
    weights_in,
    write_for_linear_layers,
)


@pytest.fixture(scope="module")
def adapter(trained_base, tmp_path_factory):
    settings = {"use_rslora": True, "lora_alpha": 0.5, "alpha_pattern": {r"layers\.1\d\..*": 2}}
    return write_for_linear_layers(tmp_path_factory.mktemp("adapter"), trained_base, 16, **settings)


def merged_by_peft(base, adapter, out):
    command = peft_merge_command(base, adapter, out, "float32")
    result = subprocess.run(command, input=b"\n", capture_output=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    before = weights_in(base)
    return {n: t for n, t in weights_in(out).items() if not np.array_equal(t, before[n])}


@pytest.fixture(scope="module")
def merged(trained_base, adapter, tmp_path_factory):
    return merged_by_peft(trained_base, adapter, tmp_path_factory.mktemp("peft"))


def test_a_checkpoint_merges_as_in_peft(trained_base, adapter, merged):
    assert len(merged) == 30 * 7
    assert_merged(values_of(trained_base, "--lora", adapter), weights_in(trained_base), merged)


def test_a_quantized_gguf_merges_as_in_peft(mount, trained_gguf, adapter, tmp_path):
    """PEFT gets the dequantized folder, and weightfs merges under GGUF's own names."""
    model = trained_gguf["Q4_K_M"]
    plain = mount(model) / "views/hf.f32"
    expected = merged_by_peft(plain, adapter, tmp_path)
    result = weights_in(mount(model, f"lora={adapter}") / "views/hf.f32")
    assert_merged(result, weights_in(plain), expected)
