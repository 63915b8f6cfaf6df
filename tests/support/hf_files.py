"""The smallest GGUF whose architecture weightfs recognizes."""

from support.gguf_files import ramp, write_gguf

WIDTH = 4
SHAPES = {
    "output_norm": (WIDTH,),
    **{f"blk.0.{name}": (WIDTH,) for name in ("attn_norm", "ffn_norm")},
    **{f"blk.0.attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
    **{f"blk.0.ffn_{name}": (WIDTH, WIDTH) for name in ("gate", "up", "down")},
}
KEYS = {
    "general.architecture": "llama",
    "llama.block_count": 1,
    "llama.context_length": 64,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": WIDTH,
    "llama.attention.head_count": 1,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}


def tiny_llama(path, keys=(), more=(), rows=8, **layout):
    """Adds `keys` and the tensors in `more`. The embeddings have `rows` rows."""
    shapes = SHAPES | {"token_embd": (rows, WIDTH)}
    tensors = [ramp(f"{name}.weight", *shape) for name, shape in shapes.items()]
    return write_gguf(path, KEYS | dict(keys), [*tensors, *more], **layout)
