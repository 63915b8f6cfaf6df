"""Small tokenizers of each kind as transformers saves them, and a checkpoint to put them in."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

WIDTH = 4
MARK = "▁"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
GPT4_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
Json = dict[str, Any]


def write_checkpoint(folder: Path, files: dict[str, Any], rows: int = 300, **config: Any) -> Path:
    """A Llama of one layer with these side files. Contents that are not bytes become JSON."""
    config = {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": rows,
        "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1,
        "num_attention_heads": 1, "max_position_embeddings": 64, "rope_theta": 10000.0,
        "tie_word_embeddings": True,
    } | config  # fmt: skip
    matrices = [f"self_attn.{name}" for name in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    shapes = {f"layers.0.{name}_proj": (WIDTH, WIDTH) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    shapes |= {"norm": (WIDTH,), "embed_tokens": (rows, WIDTH)}
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {f"model.{name}.weight": np.ones(shape, "f4") for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    for name, content in ({"config.json": config} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        encoded = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(encoded)
    return folder


def added(number: int, text: str, **flags: bool) -> Json:
    usual = dict.fromkeys(("special", "normalized", "single_word", "lstrip", "rstrip"), False)
    return {"id": number, "content": text} | usual | flags


def template(single: str, **ids: int) -> Json:
    """A post-processor from a form such as "first $A", and the id of each name in it."""
    items = [
        {"Sequence": {"id": "A", "type_id": 0}}
        if name == "$A"
        else {"SpecialToken": {"id": name, "type_id": 0}}
        for name in single.split()
    ]
    tokens = {name: {"id": name, "ids": [number], "tokens": [name]} for name, number in ids.items()}
    pair = [*items, {"Sequence": {"id": "B", "type_id": 1}}]
    return {"type": "TemplateProcessing", "single": items, "pair": pair, "special_tokens": tokens}


def splitting(*patterns: str) -> Json:
    steps: list[Json] = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in patterns
    ]
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {"type": "Sequence", "pretokenizers": [*steps, last | {"use_regex": not patterns}]}


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def byte_level(*more: str, **model: Any) -> Json:
    tokens = ["<|end|>", "a", "b", "c", "Ġ", "ab", "Ġab", *more]
    merges = [["a", "b"], ["Ġ", "ab"]]
    return {
        "added_tokens": [added(0, "<|end|>", special=True)],
        "pre_tokenizer": splitting(),
        "model": {"type": "BPE", "vocab": numbered(tokens), "merges": merges} | model,
    }


PIECES = ["<unk>", "<s>", "</s>", *BYTES, "a", "b", "c", MARK, "bc", "ab", "abc"]


def over_characters(*more: str, **model: Any) -> Json:
    usual = {"type": "BPE", "byte_fallback": True, "vocab": numbered([*PIECES, *more])}
    metaspace = {"replacement": MARK, "prepend_scheme": "first", "split": False}
    return {
        "added_tokens": [added(number, PIECES[number], special=True) for number in range(3)],
        "pre_tokenizer": {"type": "Metaspace"} | metaspace,
        "post_processor": template("first $A", first=1),
        "model": usual | {"merges": ["a b", "b c", "ab c"]} | model,
    }


def unigram(*more: str, **model: Any) -> Json:
    tokens = ["<unk>", "</s>", MARK, "a", f"{MARK}a", *more]
    scored = [[token, -0.5 * number] for number, token in enumerate(tokens)]
    metaspace = {"type": "Metaspace", "replacement": MARK, "add_prefix_space": True}
    steps = [{"type": "WhitespaceSplit"}, metaspace]
    return {
        "added_tokens": [added(number, tokens[number], special=True) for number in range(2)],
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAP/+/fxhAA=="},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": template("$A last", last=1),
        "model": {"type": "Unigram", "unk_id": 0, "vocab": scored} | model,
    }


WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "##b"]


def wordpiece(*more: str, **model: Any) -> Json:
    normalizer = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    usual = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    usual |= {"max_input_chars_per_word": 100, "vocab": numbered([*WORDS, *more])}
    return {
        "added_tokens": [added(number, WORDS[number], special=True) for number in range(4)],
        "normalizer": {"type": "BertNormalizer"} | normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": usual | model,
    }


def sentencepiece(
    pieces: list[str] = PIECES, *, algorithm: int = 2, merges_spaces: bool = False
) -> bytes:
    """A tokenizer.model whose scores fall by a half with each id. Algorithm 2 is BPE."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    def piece(number: int, text: str) -> bytes:
        kind = {"<unk>": 2, "<s>": 3, "</s>": 3}.get(text, 6 if text in BYTES else 1)
        return field(1, field(1, text.encode()) + struct.pack("<BfBB", 21, -number / 2, 24, kind))

    specs = field(2, bytes([24, algorithm])) + field(3, bytes([32, merges_spaces]))
    return b"".join(piece(number, text) for number, text in enumerate(pieces)) + specs
