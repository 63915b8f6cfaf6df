"""Small seeded GGUFs that between them reach every rule of llama-quantize, and their imatrices."""

import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xxhash

from support.gguf_files import Tensor, Value, write_gguf
from support.libggml import LLAMA_BIN
from support.program import ROOT

RECORD = ROOT / "tests/fixtures/mixes/llama-quantize.json"
MIXES = [
    "BF16",
    "F16",
    "F32",
    "IQ4_NL",
    "IQ4_XS",
    "Q2_K",
    "Q3_K_L",
    "Q3_K_M",
    "Q3_K_S",
    "Q4_0",
    "Q4_1",
    "Q4_K_M",
    "Q4_K_S",
    "Q5_0",
    "Q5_1",
    "Q5_K_M",
    "Q5_K_S",
    "Q6_K",
    "Q8_0",
]

# name: (architecture, layers, heads for K and V of 8, experts, columns, has an output layer)
MODELS = {
    "grouped": ("llama", 17, 2, 0, 256, True),
    "tied": ("qwen2", 9, 8, 0, 512, False),
    "70b": ("llama", 80, 4, 0, 256, True),
    "falcon": ("falcon", 32, 1, 0, 256, True),
    "eight-experts": ("llama", 8, 2, 8, 256, True),
    "three-experts": ("qwen2moe", 8, 4, 3, 256, True),
    "rows-of-96": ("llama", 8, 2, 0, 96, False),
}

# The models, each without and with an imatrix; and one with patterns for --tensor-type.
OVERRIDES = (r"blk\.[13]\.ATTN_V=q8_0", "ffn_down=Q5_K", "attn_q=f16", r"blk\.2\.=iq4_nl")
CASES = [(name, weighted, ()) for name in MODELS for weighted in (False, True)]
CASES += [("grouped", False, OVERRIDES), ("rows-of-96", True, OVERRIDES)]


def case_id(case):
    return case[0] + "-imatrix" * case[1] + "-overrides" * bool(case[2])


def noise(random, shape):
    """Made from integers, so that it is the same with any numpy."""
    return (random.integers(-(2**15), 2**15, (3, *shape)).sum(axis=0) / 2**21).astype(np.float32)


def shapes_of(name):
    architecture, layers, _, experts, columns, has_output = MODELS[name]
    matrix = (2, columns)
    attention = ["attn_qkv"] if architecture == "falcon" else ["attn_q", "attn_k", "attn_v"]
    layer = dict.fromkeys([*attention, "attn_output", "ffn_up"], matrix) | {"attn_norm": (columns,)}
    if experts:
        layer |= {"ffn_down_exps": (experts, *matrix), "ffn_gate_inp": (experts, columns)}
    layer["ffn_down_shexp" if experts else "ffn_down"] = matrix
    shapes = {f"blk.{i}.{kind}.weight": layer[kind] for i in range(layers) for kind in layer}
    shapes |= {"token_embd.weight": (3, columns), "blk.0.attn_q.bias": matrix}
    return shapes | ({"output.weight": matrix} if has_output else {})


def write_model(path: Path, name: str) -> Path:
    architecture, layers, kv_heads, experts, columns, _ = MODELS[name]
    sizes = {"block_count": layers, "context_length": 64, "embedding_length": columns}
    sizes |= {"feed_forward_length": columns, "attention.head_count": 8, "vocab_size": 3}
    sizes |= {"attention.head_count_kv": kv_heads, "expert_count": experts}
    sizes |= {"expert_used_count": min(experts, 2)}
    keys = {f"{architecture}.{key}": Value("u32", size) for key, size in sizes.items()}
    for norm in ("layer_norm_rms_epsilon", "layer_norm_epsilon"):
        keys[f"{architecture}.attention.{norm}"] = Value("f32", 1e-5)
    random = np.random.default_rng(1)
    tensors = [Tensor.of(name, noise(random, shape)) for name, shape in shapes_of(name).items()]
    return write_gguf(path, {"general.architecture": architecture} | keys, tensors)


def importances(name):
    """Sums and counts by weight. Some weights have none, and the second expert was never used."""
    random = np.random.default_rng(2)
    entries = {}
    for weight, shape in shapes_of(name).items():
        if len(shape) > 1 and weight.startswith("blk.") and not weight.startswith("blk.1."):
            experts = shape[0] if len(shape) == 3 else 1
            counts = np.float32([[0 if expert == 1 else 7 + expert] for expert in range(experts)])
            entries[weight] = (noise(random, (experts, shape[-1])) ** 2 * 1e4, counts)
    return entries


def write_imatrix(path: Path, entries) -> Path:
    keys = {"general.type": "imatrix", "imatrix.datasets": Value("string", ["some.txt"])}
    keys |= {"imatrix.chunk_count": Value("u32", 5), "imatrix.chunk_size": Value("u32", 512)}
    tensors = []
    for weight, (sums, counts) in entries.items():
        tensors += [Tensor.of(f"{weight}.in_sum2", sums), Tensor.of(f"{weight}.counts", counts)]
    return write_gguf(path, keys, tensors)


def write_legacy_imatrix(path: Path, entries) -> Path:
    """The same importances, with one call for each entry."""
    with path.open("wb") as file:
        file.write(struct.pack("<i", len(entries)))
        for weight, (sums, counts) in entries.items():
            values = np.where(counts > 0, sums / np.maximum(counts, 1), np.float32(1))
            file.write(struct.pack("<i", len(weight)) + weight.encode())
            file.write(struct.pack("<ii", 2, values.size) + (2 * values).tobytes())
        file.write(struct.pack("<ii", 5, 8) + b"some.txt")
    return path


def write_case(folder: Path, case):
    """Returns the model, and the flags, which are the same for weightfs and llama-quantize."""
    name, is_weighted, overrides = case
    flags = [word for override in overrides for word in ("--tensor-type", override)]
    if is_weighted:
        flags += ["--imatrix", write_imatrix(folder / "imatrix.gguf", importances(name))]
    return write_model(folder / "model.gguf", name), flags


def llama_quantize(model: Path, mix: str, *flags) -> bytes:
    """It runs in the model's folder, because it records the imatrix's path as it is given."""
    words = [flag.name if isinstance(flag, Path) else flag for flag in flags]
    with tempfile.NamedTemporaryFile() as out:
        command = [LLAMA_BIN / "llama-quantize", *words, model, out.name, mix]
        subprocess.run(command, capture_output=True, check=True, cwd=model.parent)
        return out.read()


def digest(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)[:8]
