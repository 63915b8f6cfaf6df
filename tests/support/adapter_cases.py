"""Tiny cases for each code path of a merge. Each writes `base` and `adapter` in a folder."""

import json
from pathlib import Path

import numpy as np

from support.adapters import random_factors, write_peft
from support.gguf_files import ramp, write_gguf
from support.safetensors_files import write_json, write_weights
from support.torch_files import floats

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


CASES = [peft_on_gguf, gguf_on_checkpoint, embeddings_and_head, kohya, diffusers]
