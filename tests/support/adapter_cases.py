"""Tiny cases for each code path of a merge. Each writes `base` and `adapter` in a folder."""

import json
from pathlib import Path

import numpy as np

from support.adapters import random_factors, write_peft
from support.gguf_files import ramp, write_gguf
from support.safetensors_files import write_json, write_weights
from support.torch_files import floats, tensor_of, write_zip

QUERY = "model.layers.0.self_attn.q_proj"
LLAMA = {"general.architecture": "llama", "llama.attention.head_count": 1}


def peft_on_gguf(folder: Path) -> None:
    write_gguf(folder / "base", LLAMA, [ramp("blk.0.attn_q.weight", 4, 3)])
    tensors = random_factors({QUERY: (4, 3)}, 2) | {f"{QUERY}.lora_magnitude_vector": floats(4)}
    write_peft(folder / "adapter", tensors, use_dora=True, alpha_pattern={r"(?:\d|x)\..*j": 3})


def gguf_on_checkpoint(folder: Path) -> None:
    write_weights(folder / "base/model.safetensors", {f"{QUERY}.weight": floats(4, 3)})
    write_json(folder / "base/config.json", {"model_type": "llama", "num_attention_heads": 1})
    keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    factors = [ramp("blk.0.attn_q.weight.lora_a", 2, 3), ramp("blk.0.attn_q.weight.lora_b", 4, 2)]
    write_gguf(folder / "adapter", keys | {"adapter.lora.alpha": 3.0}, factors)


def embeddings_and_head(folder: Path) -> None:
    write_weights(folder / "base", {"wte.weight": floats(3, 2)})
    shapes = {"embedding_A": (1, 3), "embedding_B": (2, 1), "magnitude_vector": (2,)}
    tensors = {f"wte.lora_{name}": floats(*shape) for name, shape in shapes.items()}
    write_peft(folder / "adapter", tensors | {"lm_head.weight": floats(3, 2)}, use_dora=True)


def kohya(folder: Path) -> None:
    write_weights(folder / "base", {"down_blocks.1.resnets.0.conv1.weight": floats(2, 1, 2, 2)})
    name = "lora_unet_input_blocks_4_0_in_layers_2"
    tensors = {"lora_down.weight": floats(1, 1, 2, 2), "lora_up.weight": floats(2, 1, 1, 1)}
    tensors["alpha"] = np.array(2, np.float16)
    write_weights(folder / "adapter", {f"{name}.{part}": t for part, t in tensors.items()})


def diffusers(folder: Path) -> None:
    write_weights(folder / "base", {"a.weight": floats(2, 3), "a.bias": floats(2)})
    tensors = random_factors({"unet.a": (2, 3)}, 1) | {"unet.a.lora_B.bias": floats(2)}
    settings = json.dumps({"unet.lora_alpha": 2, "unet.alpha_pattern": {"a": 3}})
    write_weights(folder / "adapter", tensors, {"lora_adapter_metadata": settings})


def write_tokenizer(folder: Path, eos: str) -> None:
    added = [{"id": 2, "content": eos, "special": True}]
    write_json(
        folder / "tokenizer.json", {"model": {"vocab": {"a": 0, "b": 1}}, "added_tokens": added}
    )
    write_json(folder / "tokenizer_config.json", {"eos_token": eos, "chat_template": eos})


def classifier(folder: Path) -> None:
    weights = {"encoder.layer.0.attention.attention.query.weight": floats(2, 2)}
    write_weights(folder / "base/model.safetensors", weights)
    write_json(folder / "base/config.json", {"model_type": "vit", "architectures": ["ViTModel"]})
    tensors = random_factors({"vit.layers.0.attention.q_proj": (2, 2)}, 1)
    adapter = write_peft(folder / "adapter", tensors, task_type="SEQ_CLS")
    write_zip(adapter / "non_lora_state_dict.bin", {"classifier.weight": tensor_of(floats(3, 2))})
    write_json(adapter / "config.json", {"model_type": "vit", "id2label": {"0": "a"}})


def new_tokens(folder: Path) -> None:
    write_weights(folder / "base/model.safetensors", {"model.embed_tokens.weight": floats(2, 2)})
    write_json(folder / "base/config.json", {"model_type": "llama", "eos_token_id": 1})
    write_json(folder / "base/generation_config.json", {"eos_token_id": [0, 1]})
    parts = {"base_layer.weight": floats(3, 2), "trainable_tokens_delta": floats(1, 2)}
    tensors = {f"model.embed_tokens.token_adapter.{name}": t for name, t in parts.items()}
    adapter = write_peft(folder / "adapter", tensors, trainable_token_indices={"embed_tokens": [2]})
    write_tokenizer(adapter, "end")


def new_tokens_on_gguf(folder: Path) -> None:
    tokenizer = {"tokenizer.ggml.tokens": ["a", "b"], "tokenizer.ggml.token_type": [1, 1]}
    write_gguf(folder / "base", LLAMA | tokenizer, [ramp("token_embd.weight", 2, 2)])
    tensors = random_factors({"lm_head": (3, 2)}, 1) | {"lm_head.base_layer.weight": floats(3, 2)}
    write_tokenizer(write_peft(folder / "adapter", tensors), "end")


def experts(folder: Path) -> None:
    names = [f"block_sparse_moe.experts.{i}.w{j}.weight" for i in (0, 1) for j in (1, 2, 3)]
    write_weights(folder / "base", dict.fromkeys(names, floats(2, 2)))
    tensors = random_factors({"mlp.experts.base_layer": (4, 2), "mlp.experts": (2, 2)}, 2)
    settings = {"target_parameters": ["gate_up_proj", "down_proj"], "rank_pattern": {".*": 1}}
    write_peft(folder / "adapter", tensors, **settings)


def mlx(folder: Path) -> None:
    write_weights(
        folder / "base", {"experts.gate_up_proj": floats(2, 4, 3), "a.weight": floats(2, 3)}
    )
    shapes = {"switch_mlp.up_proj.lora_a": (2, 1, 3), "switch_mlp.up_proj.lora_b": (2, 2, 1)}
    shapes |= {"a.lora_a": (3, 1), "a.lora_b": (1, 2), "a.m": (2,)}
    write_weights(
        folder / "adapter/adapters.safetensors", {n: floats(*s) for n, s in shapes.items()}
    )
    write_json(folder / "adapter/adapter_config.json", {"lora_parameters": {"scale": 2}})


def flux(folder: Path) -> None:
    names = [f"transformer_blocks.0.attn.to_{name}.weight" for name in "qkv"]
    write_weights(folder / "base", dict.fromkeys(names, floats(2, 3)))
    shapes = {"lora_down.weight": (1, 3), "lora_up.weight": (6, 1), "dora_scale": (1, 3)}
    tensors = {f"lora_unet_double_blocks_0_img_attn_qkv.{n}": floats(*s) for n, s in shapes.items()}
    write_weights(folder / "adapter", tensors, {"alpha": "2", "rank": "1"})


CASES = [
    *(peft_on_gguf, gguf_on_checkpoint, embeddings_and_head, kohya, diffusers),
    *(classifier, new_tokens, new_tokens_on_gguf, experts, mlx, flux),
]
