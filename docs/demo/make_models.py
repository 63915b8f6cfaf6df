"""Writes the two models of `make demo`: a tiny llama with random weights, and an edit of it.

Run it with the Python of `make test`, from any folder.
"""

from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import GGUFWriter, quantize
from numpy.typing import NDArray

Tensors = dict[str, tuple[Type, NDArray[np.float32]]]

WIDTH, HIDDEN, BLOCKS = 64, 128, 2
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
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    for name, (dtype, values) in tensors.items():
        writer.add_tensor(f"{name}.weight", quantize(values, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    random = np.random.default_rng(0)
    tensors: Tensors = {
        name: (dtype, noise(random, shape, 0.05) + np.float32(name.endswith("norm")))
        for name, (dtype, shape) in LAYOUT.items()
    }
    write("base.gguf", "Demo base", 2048, tensors)
    for name in "blk.1.attn_q", "blk.1.attn_v":
        dtype, values = tensors[name]
        tensors[name] = dtype, values + noise(random, values.shape, 0.005)
    write("tuned.gguf", "Demo tuned", 4096, tensors)


if __name__ == "__main__":
    main()
