"""A writer of ggml's containers from before GGUF. It checks nothing."""

import struct
from collections.abc import Sequence

from support.gguf_files import Encoder, Tensor

# Name: the first bytes of the file, and the alignment of tensor data.
CONTAINERS = {
    "ggml": (b"lmgg", 1),
    "ggmf1": (b"fmgg\1\0\0\0", 1),
    "ggjt1": (b"tjgg\1\0\0\0", 32),
    "ggjt2": (b"tjgg\2\0\0\0", 32),
    "ggjt3": (b"tjgg\3\0\0\0", 32),
    "ggla1": (b"algg\1\0\0\0", 32),
}
TOKENS = [b"<s>", b"", b"a b", b"\xff\n", b"the"]


def numbers(*values: float) -> bytes:
    """Packs each number as an i32, or as an f32 if it is a float."""
    return b"".join(struct.pack("<f" if isinstance(v, float) else "<i", v) for v in values)


def vocabulary(tokens: Sequence[bytes] = TOKENS, *, scored: bool) -> bytes:
    """Token N has the score -N."""
    return b"".join(
        numbers(len(token)) + token + (numbers(float(-index)) if scored else b"")
        for index, token in enumerate(tokens)
    )


def legacy_bytes(container: str, fields: bytes, tensors: Sequence[Tensor] = ()) -> bytes:
    start, alignment = CONTAINERS[container]
    out = bytearray(start + fields)
    for tensor in tensors:
        name = tensor.name.encode() if isinstance(tensor.name, str) else tensor.name
        out += numbers(len(tensor.shape), len(name), tensor.type, *reversed(tensor.shape)) + name
        out += bytes(-len(out) % alignment) + Encoder().data(tensor)
    return bytes(out)


def llama_bytes(
    container: str, tensors: Sequence[Tensor] = (), *, n_embd: int = 256, ftype: int = 0
) -> bytes:
    fields = numbers(len(TOKENS), n_embd, 256, 4, 1, n_embd // 4, ftype)
    return legacy_bytes(container, fields + vocabulary(scored=container != "ggml"), tensors)


def family_headers(*, scored: bool = False, ftype: int = 1) -> list[tuple[str, str, dict, bytes]]:
    """For each family: its architecture, a name that its tensors have, its hparams, its header."""
    count = len(TOKENS)
    tokens = vocabulary(scored=scored)
    gpt = {"n_vocab": count, "n_ctx": 2048, "n_embd": 64, "n_head": 4, "n_layer": 2}
    llama = {"n_vocab": count, "n_embd": 64, "n_mult": 256, "n_head": 4, "n_layer": 2}
    mpt = {"d_model": 64, "max_seq_len": 2048, "n_heads": 4, "n_layers": 2, "n_vocab": count}
    falcon = {"n_vocab": count, "n_embd": 64, "n_head": 4, "n_head_kv": 1, "n_layer": 2}
    rows = [
        ("llama", "tok_embeddings.weight", llama | {"n_rot": 16}, tokens),
        ("gpt2", "model/wte", gpt, numbers(count) + tokens),
        ("gptj", "transformer.wte.weight", gpt | {"n_rot": 8}, numbers(count) + tokens),
        ("gptneox", "gpt_neox.embed_in.weight", gpt | {"n_rot": 4, "par_res": 1}, tokens),
        ("gptneox", "gpt_neox.embed_in.weight", gpt | {"n_rot": 4}, tokens),
        ("mpt", "transformer.wte.weight", mpt | {"alibi_bias_max": 8.0, "clip_qkv": 0.5}, tokens),
        ("replit", "transformer.wte.weight", mpt, vocabulary(scored=True)),
        ("bloom", "tok_embeddings.weight", llama, tokens),
        ("falcon", "transformer.word_embeddings.weight", falcon, tokens),
    ]
    return [
        (architecture, name, hparams | {"ftype": ftype}, numbers(*hparams.values(), ftype) + rest)
        for architecture, name, hparams, rest in rows
    ]
