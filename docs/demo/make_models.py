"""Writes the models of `make demo`: a tiny llama of random weights, its GGUF, and an edit of that.

Run it with the Python of `make test`, from any folder.
"""

import json
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import GGUFWriter, quantize
from numpy.typing import NDArray
from safetensors.numpy import save_file

Tensors = dict[str, tuple[Type, NDArray[np.float32]]]

WIDTH, HIDDEN, BLOCKS, HEADS = 64, 128, 2, 4
TOKENS = ["<unk>", "<s>", "</s>", *(chr(code) for code in range(ord("!"), ord("~")))]
BLOCK = {
    "attn_norm": (Type.F32, (WIDTH,)),
    "attn_q": (Type.Q4_0, (WIDTH, WIDTH)),
    "attn_k": (Type.Q4_0, (WIDTH, WIDTH)),
    "attn_v": (Type.Q8_0, (WIDTH, WIDTH)),
    "attn_output": (Type.Q4_0, (WIDTH, WIDTH)),
    "ffn_norm": (Type.F32, (WIDTH,)),
    "ffn_gate": (Type.Q4_0, (HIDDEN, WIDTH)),
    "ffn_up": (Type.Q4_0, (HIDDEN, WIDTH)),
    "ffn_down": (Type.Q5_0, (WIDTH, HIDDEN)),
}
LAYOUT = {
    "token_embd": (Type.Q8_0, (len(TOKENS), WIDTH)),
    **{f"blk.{i}.{name}": entry for i in range(BLOCKS) for name, entry in BLOCK.items()},
    "output_norm": (Type.F32, (WIDTH,)),
}
ORIGINAL_NAMES = {
    "blk": "model.layers",
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    **{f"attn_{name}": f"self_attn.{name}_proj" for name in "qkv"},
    **{f"ffn_{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
}


def noise(
    random: np.random.Generator, shape: tuple[int, ...], spread: float
) -> NDArray[np.float32]:
    return random.normal(0, spread, shape).astype(np.float32)


def write(file_name: str, title: str, context_length: int, tensors: Tensors) -> None:
    writer = GGUFWriter(Path(__file__).with_name(file_name), "llama")
    writer.add_name(title)
    writer.add_block_count(BLOCKS)
    writer.add_context_length(context_length)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    for name, (dtype, values) in tensors.items():
        writer.add_tensor(f"{name}.weight", quantize(values, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_original(tensors: Tensors) -> None:
    """As Hugging Face has it, where a head's rows of Q and K lie in two halves and not in pairs."""
    weights = {}
    for name, (_, values) in tensors.items():
        is_rotary = name.endswith(("attn_q", "attn_k"))
        rows = values.reshape(HEADS, -1, 2, WIDTH).swapaxes(1, 2) if is_rotary else values
        steps = [ORIGINAL_NAMES.get(step, step) for step in name.split(".")]
        weights[".".join([*steps, "weight"])] = rows.reshape(values.shape).astype(np.float16)
    config = {
        "model_type": "llama",
        "vocab_size": len(TOKENS),
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": BLOCKS,
        "num_attention_heads": HEADS,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    folder = Path(__file__).with_name("original")
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    random = np.random.default_rng(0)
    tensors: Tensors = {
        name: (dtype, noise(random, shape, 0.05) + np.float32(name.endswith("norm")))
        for name, (dtype, shape) in LAYOUT.items()
    }
    write_original(tensors)
    write("base.gguf", "Demo base", 2048, tensors)
    for name in "blk.1.attn_q", "blk.1.attn_v":
        dtype, values = tensors[name]
        tensors[name] = dtype, values + noise(random, values.shape, 0.005)
    write("tuned.gguf", "Demo tuned", 4096, tensors)


if __name__ == "__main__":
    main()
