"""Checkpoints as mlx-lm converts them: the folder has the original's tensors and outputs."""

import json
import re

import numpy as np
import pytest
import torch
import transformers
from mlx_lm.utils import load_model, quantize_model, save_config, save_model
from safetensors.numpy import load_file, save_file

from real.test_names import distance, outputs, outputs_of_original
from support.pairs import write_pair

# mlx-lm reads configs as they were first published, which transformers now writes otherwise.
OLDER = {"rope_theta": 1e4, "rotary_emb_base": 1e4, "layer_norm_eps": 1e-5, "rope_scaling": None}
LFM2 = {
    "block_dim": 32, "block_ff_dim": 24, "block_multiple_of": 1, "block_ffn_dim_multiplier": 1.0,
    "full_attn_idxs": [1],
}  # fmt: skip
CASES = {
    "cohere2": {}, "deepseek_v2": {"rope_scaling": {"type": "yarn", "factor": 1.0}},
    "deepseek_v3": {}, "falcon_mamba": {}, "gemma2": {}, "gemma3_text": {},
    "gemma4_text-experts": {"global_head_dim": 16, "num_global_key_value_heads": 1},
    "glm4_moe": {}, "gpt2": {}, "granitemoe": {},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "granitemoehybrid-dense": {"layer_types": ["mamba", "attention"]},
    "jamba": {}, "lfm2": LFM2, "lfm2_moe": {}, "llama": {}, "mamba": {}, "mamba2": {},
    "minimax_m2": {"shared_intermediate_size": 0}, "mixtral": {}, "nemotron": {},
    "nemotron_h-experts": {}, "olmoe": {}, "phimoe": {}, "qwen2_moe": {},
    "qwen3_5_moe_text": {}, "qwen3_5_text": {}, "qwen3_moe": {"num_experts": 11},
    "qwen3_next": {"full_attention_interval": 2},
}  # fmt: skip


def as_qwen3_5(tensors, config):
    """The published models have a vision tower around this one, and their experts stacked."""
    tensors = {re.sub("^model", "model.language_model", name): t for name, t in tensors.items()}
    for module in {name.partition(".0.up_proj")[0] for name in tensors if "experts.0.up" in name}:
        gate, up, down = (
            np.stack([tensors.pop(f"{module}.{n}.{kind}_proj.weight") for n in range(3)])
            for kind in ("gate", "up", "down")
        )
        tensors |= {f"{module}.gate_up_proj": np.hstack([gate, up]), f"{module}.down_proj": down}
    text = config | {"full_attention_interval": 2}
    return tensors, {"model_type": config["model_type"].removesuffix("_text"), "text_config": text}


def converted(original, folder, changes=(), bits=None):
    tensors = load_file(original / "model.safetensors")
    config = json.loads((original / "config.json").read_text())
    if config["model_type"].startswith("qwen3_5"):
        tensors, config = as_qwen3_5(tensors, config)
    if config["model_type"] == "gpt2":
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
    published = folder.with_name("published")
    published.mkdir()
    save_file(tensors, published / "model.safetensors")
    (published / "config.json").write_text(json.dumps(config))

    older = OLDER | (config.get("rope_parameters") or {}) | config | dict(changes)
    model, _ = load_model(published, model_config=older)
    if bits:
        model, config = quantize_model(model, config, 32, bits)
    save_model(folder, model)
    save_config(config, folder / "config.json")
    return folder


def assert_same_outputs(folder, original):
    [class_name] = json.loads((original / "config.json").read_text())["architectures"]
    class_name = class_name.replace("PhiMoE", "Phimoe")
    assert distance(outputs(folder, class_name), outputs_of_original(original)) <= 1e-5


@pytest.mark.parametrize("name", CASES)
def test_a_converted_pair_gives_its_original(mount, tmp_path, name):
    original = write_pair(name, tmp_path)[1]
    model = converted(original, tmp_path / "mlx", CASES[name])
    assert_same_outputs(mount(model) / "views/hf.f32", original)


def test_gpt_oss_in_mxfp4(mount, samples, tmp_path):
    original = samples / "pairs/gpt_oss_mxfp4/hf"
    model, config = load_model(original, model_config={"rope_scaling": None})
    save_model(tmp_path, model)
    save_config(config, tmp_path / "config.json")
    ours, theirs = (mount(each) / "views/hf.f32" for each in (tmp_path, original))
    assert distance(outputs(ours), outputs(theirs)) <= 1e-5


@pytest.mark.parametrize("model_type", ["gpt_neox", "gptj"])
def test_the_families_whose_layers_mlx_moves(mount, tmp_path, model_type):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 12}
    more = {"intermediate_size": 128, "rotary_dim": 4, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **sizes, **more)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "hf")
    model = converted(tmp_path / "hf", tmp_path / "mlx", {"rotary_pct": 0.25})
    assert_same_outputs(mount(model) / "views/hf.f32", tmp_path / "hf")


@pytest.mark.parametrize("name", ["mixtral", "mamba2", "deepseek_v3", "gpt2"])
def test_a_quantized_one_is_near_its_original(mount, tmp_path, name):
    original = write_pair(name, tmp_path)[1]
    folder = mount(converted(original, tmp_path / "mlx", CASES[name], bits=8)) / "views/hf.f32"
    ours, theirs = (load_file(each / "model.safetensors") for each in (folder, original))
    assert ours.keys() == theirs.keys()
    for key, tensor in theirs.items():
        np.testing.assert_allclose(ours[key], tensor, rtol=0, atol=2e-3, strict=True)
