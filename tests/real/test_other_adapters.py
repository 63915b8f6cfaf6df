"""Adapters of mlx-lm against its own fusing, and image adapters against diffusers' conversions."""

import copy
import json

import mlx.core as mx
import numpy as np
import pytest
import torch
from diffusers.loaders import lora_conversion_utils as conversions
from mlx.utils import tree_flatten
from mlx_lm.tuner.utils import linear_to_lora_layers
from mlx_lm.utils import load_model
from safetensors.numpy import load_file

from support.adapters import assert_merged, values_of
from support.pairs import write_pair
from support.program import cat
from support.safetensors_files import write_json, write_weights


def logits_of(model):
    return np.array(model(mx.arange(12)[None]))


def as_mlx_reads_it(folder):
    """mlx-lm wants some settings under the names that transformers 4 had for them."""
    weights = load_file(folder / "model.safetensors")  # GPT-2 is published without its prefix
    bare = {name.removeprefix("transformer."): values for name, values in weights.items()}
    write_weights(folder / "model.safetensors", bare)
    config = json.loads((folder / "config.json").read_text())
    older = {"rope_theta": 5e4, "partial_rotary_factor": 0.5, "n_ctx": 64, "rope_scaling": None}
    older["num_experts"] = config.get("num_experts", config.get("num_local_experts"))
    older["full_attention_interval"] = 2
    return load_model(folder, model_config=older)[0]


@pytest.mark.parametrize(
    ("name", "kind", "keys"),
    [
        ("llama", "lora", None),
        ("llama", "dora", None),
        ("llama", "dora", ["model.embed_tokens", "lm_head"]),
        ("gemma", "lora", ["model.embed_tokens", "self_attn.q_proj"]),
        ("gpt2", "lora", None),
        ("gpt2", "dora", None),
        ("mixtral", "lora", None),
        ("qwen3_moe", "lora", None),
        ("granitemoe", "lora", None),
        ("qwen3_next", "lora", None),
    ],
)
@pytest.mark.parametrize(
    ("saved_by", "names"), [("transformers", "hf"), ("mlx", "stored"), ("mlx", "hf")]
)
def test_mlx(name, kind, keys, saved_by, names, tmp_path):
    _, base = write_pair(name, tmp_path)
    model = as_mlx_reads_it(base)
    if saved_by == "mlx":
        own = dict(tree_flatten(model.parameters()))
        mx.eval(own)
        mx.save_safetensors(str(base / "model.safetensors"), own, {"format": "mlx"})
    before = logits_of(model)
    model.freeze()
    parameters = {"rank": 3, "scale": 2.0, "dropout": 0.0} | ({"keys": keys} if keys else {})
    linear_to_lora_layers(model, 2, parameters, use_dora=kind == "dora")
    mx.random.seed(1)
    trained = dict(tree_flatten(model.trainable_parameters()))
    trained = {n: t + 0.1 * mx.random.normal(t.shape) for n, t in trained.items()}
    model.load_weights(list(trained.items()), strict=False)
    expected = logits_of(model)
    assert np.abs(expected - before).max() > 1e-2 * np.abs(expected).max()

    adapter, out = tmp_path / "adapter", tmp_path / "merged"
    write_json(
        adapter / "adapter_config.json", {"fine_tune_type": kind, "lora_parameters": parameters}
    )
    mx.save_safetensors(str(adapter / "adapters.safetensors"), trained)
    out.mkdir()
    for file in ("config.json", "model.safetensors"):
        content = cat(base, f"views/hf.f32/{file}", "--names", names, "--lora", adapter)
        (out / file).write_bytes(content)
    assert np.abs(logits_of(as_mlx_reads_it(out)) - expected).max() < 1e-4 * np.abs(expected).max()


def within(prefix, rows):
    return {f"{prefix}.{name}": count for name, count in rows.items()}


def both_streams(rows):
    return {f"double_blocks.0.{s}_{name}": n for s in ("img", "txt") for name, n in rows.items()}


# diffusers splits linear1 at the rows of the published models.
LINEAR1 = {"linear1": 7 * 3072, "linear2": 4}
EMBEDDERS = {f"{name}_in.{end}_layer": 4 for name in ("time", "guidance") for end in ("in", "out")}
FLUX2 = both_streams({"attn.qkv": 12, "attn.proj": 4, "mlp.0": 8, "mlp.2": 4}) | EMBEDDERS
FLUX2 |= within("single_blocks.0", LINEAR1) | {"img_in": 4, "txt_in": 4}
FLUX = FLUX2 | both_streams({"mod.lin": 6}) | {"single_blocks.0.modulation.lin": 6}
FLUX |= {"vector_in.in_layer": 4, "vector_in.out_layer": 4}
FINAL = {"final_layer.linear": 4, "final_layer.adaLN_modulation.1": 8}
HUNYUAN = both_streams(
    {"attn_qkv": 12, "attn_proj": 4, "mlp.fc1": 8, "mlp.fc2": 4, "mod.linear": 6}
)
HUNYUAN |= within("single_blocks.0", LINEAR1 | {"modulation.linear": 6})
WAN = {f"{kind}_attn.{name}": 4 for kind in ("self", "cross") for name in "qkvo"}
WAN |= {"cross_attn.k_img": 4, "cross_attn.v_img": 4, "ffn.0": 8, "ffn.2": 4}


def kohya(module, rows):
    name = "lora_unet_" + module.replace(".", "_")
    factors = {"lora_down.weight": torch.randn(2, 4), "lora_up.weight": torch.randn(rows, 2)}
    return within(name, factors | {"alpha": torch.tensor(2.0 if "final" in module else 3.0)})


def comfy(module, rows):
    factors = {"lora_A.weight": torch.randn(2, 4), "lora_B.weight": torch.randn(rows, 2)}
    return within(f"diffusion_model.{module}", factors)


@pytest.mark.parametrize(
    ("convert", "spell", "modules"),
    [
        ("_convert_kohya_flux_lora_to_diffusers", kohya, FLUX | FINAL),
        ("_convert_non_diffusers_flux2_lora_to_diffusers", comfy, FLUX2),
        ("_convert_hunyuan_video_lora_to_diffusers", comfy, HUNYUAN),
        ("_convert_musubi_wan_lora_to_diffusers", kohya, within("blocks.0", WAN)),
    ],
)
def test_original_names_on_a_base_of_diffusers(convert, spell, modules, tmp_path):
    torch.manual_seed(1)
    tensors = {n: t for module, rows in modules.items() for n, t in spell(module, rows).items()}
    converted = getattr(conversions, convert)(copy.deepcopy(tensors))
    expected = {
        name.replace(".lora_B", "").removeprefix("transformer."): (
            up @ converted[name.replace("lora_B", "lora_A")]
        ).numpy()
        for name, up in converted.items()
        if ".lora_B" in name
    }
    base = {name: np.zeros_like(values) for name, values in expected.items()}
    adapter = write_weights(tmp_path / "adapter", {n: t.numpy() for n, t in tensors.items()})
    assert_merged(
        values_of(write_weights(tmp_path / "base", base), "--lora", adapter), base, expected
    )
